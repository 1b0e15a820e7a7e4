"""Each encoder, on a padded batch, against torch's own module on each sequence alone."""

import pytest
import torch
from torch import nn

from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.modules import Embedding, FeedForward, Seq2SeqEncoder, Seq2VecEncoder, TextFieldEmbedder, TokenEmbedder

SHAPES = {"one": [1], "equal": [3, 3], "one long": [2, 40, 1], "empty": [0, 3], "many": [1 + i % 7 for i in range(50)]}
awkward_lengths = pytest.mark.parametrize("lengths", SHAPES.values(), ids=SHAPES)


def assert_agrees(module, alone, lengths):
    torch.manual_seed(0)
    inputs = torch.randn(len(lengths), max(lengths) + 1, 3, requires_grad=True)
    actual = module(inputs, torch.arange(inputs.size(1)) < torch.tensor(lengths).unsqueeze(1))
    expected = torch.zeros_like(actual)
    for row, length in enumerate(lengths):
        if length:
            expected[(row, slice(length))[: actual.dim() - 1]] = alone(inputs[row, :length])
    torch.testing.assert_close(actual, expected)
    direction, leaves = torch.randn_like(actual), [inputs, *module.parameters()]
    gradients = [torch.autograd.grad(each, leaves, direction, materialize_grads=True) for each in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@awkward_lengths
@pytest.mark.parametrize("settings", [{}, {"bidirectional": True, "num_layers": 2}, {"bias": False}], ids=str)
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_recurrent_encoders(kind, settings, lengths):
    config = {"type": kind, "input_size": 3, "hidden_size": 4, **settings}
    encoder = Seq2SeqEncoder.from_params(config)
    own = {"lstm": nn.LSTM, "gru": nn.GRU}[kind](3, 4, batch_first=True, **settings)
    assert repr(encoder._module) == repr(own)
    assert_agrees(encoder, lambda tokens: encoder._module(tokens)[0], lengths)

    def final_states(tokens):
        states = pooler._module(tokens)[1]
        return (states[0] if kind == "lstm" else states)[-1 - pooler.is_bidirectional() :].flatten()

    pooler = Seq2VecEncoder.from_params(config)
    assert repr(pooler._module) == repr(own)
    assert_agrees(pooler, final_states, lengths)


@awkward_lengths
@pytest.mark.parametrize("activation", ["relu", "tanh", "mish"])
def test_cnn(activation, lengths):
    config = {"embedding_dim": 3, "num_filters": 4, "ngram_filter_sizes": [1, 3], "conv_layer_activation": activation}
    cnn = Seq2VecEncoder.from_params({"type": "cnn", **config})

    def pooled(layer, tokens):
        is_short = len(tokens) < layer.kernel_size[0]
        return torch.zeros(4) if is_short else getattr(nn.functional, activation)(layer(tokens.T)).amax(1)

    assert_agrees(
        cnn, lambda tokens: torch.cat([pooled(cnn.conv_layer_0, tokens), pooled(cnn.conv_layer_1, tokens)]), lengths
    )


@awkward_lengths
@pytest.mark.parametrize("averaged", [True, False])
def test_bag(averaged, lengths):
    bag = Seq2VecEncoder.from_params({"type": "boe", "embedding_dim": 3, "averaged": averaged})
    assert_agrees(bag, lambda tokens: tokens.mean(0) if averaged else tokens.sum(0), lengths)


def test_a_repeated_word_gets_the_vector_and_the_gradient_of_each_occurrence():
    encoder = {"type": "cnn", "embedding_dim": 3, "num_filters": 4, "ngram_filter_sizes": [2]}
    config = {"type": "character_encoding", "embedding": {"embedding_dim": 3, "num_embeddings": 5}, "encoder": encoder}
    embedder = TokenEmbedder.from_params(config)
    words = torch.tensor([[[1, 2, 3], [4, 1, 0], [1, 2, 3]], [[4, 1, 0], [2, 0, 0], [0, 0, 0]]])
    together = embedder(words)
    apart = torch.cat([embedder(word.view(1, 1, 3)) for word in words.flatten(0, 1)]).view_as(together)
    torch.testing.assert_close(together, apart)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), embedder.parameters()) for each in (together, apart)))


def test_feedforward_takes_one_setting_or_one_for_each_layer():
    config = {"input_dim": 3, "num_layers": 2, "hidden_dims": [5, 2], "activations": ["tanh", "linear"]}
    network, inputs = FeedForward.from_params(config), torch.randn(4, 3)
    first, second = (each for each in network.modules() if isinstance(each, nn.Linear))
    torch.testing.assert_close(network(inputs), second(first(inputs).tanh()))
    with pytest.raises(ConfigurationError, match="hidden_dims has 2 items, but num_layers is 3"):
        FeedForward.from_params(config | {"num_layers": 3})


def test_pretrained_vectors_fill_their_words_rows(tmp_path):
    (tmp_path / "glove.txt").write_text("b 1 2\nunused 5 5\na 3 4\n")
    vocab, path = Vocabulary(tokens_to_add={"tokens": ["a", "b", "c"]}), str(tmp_path / "glove.txt")
    embedding = Embedding(2, pretrained_file=path, vocab=vocab, trainable=False)
    assert embedding(torch.tensor([2, 3])).tolist() == [[3, 4], [1, 2]]
    assert not embedding.weight.requires_grad
    with pytest.raises(ConfigurationError, match="embedding_dim is 3 but the size of the vectors"):
        Embedding(3, pretrained_file=path, vocab=vocab)


def test_max_norm_limits_the_output_and_leaves_the_weights():
    embedding = Embedding(2, weight=torch.tensor([[3.0, 4.0]]), max_norm=1.0)
    torch.testing.assert_close(embedding(torch.tensor([0])), torch.tensor([[0.6, 0.8]]))
    assert embedding.weight.tolist() == [[3, 4]]


@awkward_lengths
@pytest.mark.parametrize("averaged", [False, True])
def test_pooling_in_the_embedder_equals_embedding_and_then_pooling(averaged, lengths):
    embedder = TextFieldEmbedder.from_params({"token_embedders": {"words": {"embedding_dim": 3, "num_embeddings": 9}}})
    encoder = Seq2VecEncoder.from_params({"type": "boe", "embedding_dim": 3, "averaged": averaged})
    mask = torch.arange(max(lengths) + 1) < torch.tensor(lengths).unsqueeze(1)
    text = {"words": {"tokens": torch.randint(1, 9, mask.shape) * mask}}
    results = embedder.pooled(text, encoder, mask), encoder(embedder(text), mask)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), list(embedder.parameters())) for each in results)
    )
    seen = []
    encoder.register_forward_hook(lambda *_: seen.append(1))
    embedder.pooled(text, encoder, mask)
    assert seen


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_reset_row_of_a_stateful_encoder_starts_afresh_and_the_others_go_on(kind):
    encoder = Seq2SeqEncoder.from_params({"type": kind, "input_size": 2, "hidden_size": 3, "stateful": True})
    first, second = torch.randn(2, 2, 3, 2)
    afresh, _ = encoder._module(second)
    whole, _ = encoder._module(torch.cat([first, second], dim=1))
    encoder(first, None)
    encoder.reset_states(torch.tensor([True, False]))
    torch.testing.assert_close(encoder(second, None), torch.stack([afresh[0], whole[1, 3:]]))
    encoder.reset_states()
    torch.testing.assert_close(encoder(second, None), afresh)
