"""One long word or sentence costs what it needs, and past its limit is refused by its line."""

import json

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from allentrain.commands.cli import main
from allentrain.common import Params
from allentrain.common.checks import DataError
from allentrain.data import Batch, Instance, Vocabulary
from allentrain.data.dataset import Dataset
from allentrain.data.fields import ListField, TextField
from allentrain.data.token_indexers import TokenCharactersIndexer
from allentrain.modules import Embedding, Seq2VecEncoder, TokenEmbedder
from allentrain.modules.text_field_embedders import BasicTextFieldEmbedder
from allentrain.modules.token_embedders import TokenCharactersEncoder
from allentrain.nn import trees
from allentrain.nn.util import get_text_field_mask
from allentrain.predictors import Predictor
from allentrain.tasks.parsing import models as biaffine_parser
from tests import samples

VOCAB = Vocabulary(tokens_to_add={"token_characters": list("abcdefgh")})
ENCODERS = {
    "cnn": {"type": "cnn", "embedding_dim": 4, "num_filters": 3},
    "lstm": {"type": "lstm", "input_size": 4, "hidden_size": 3, "bidirectional": True},
    "bag": {"type": "boe", "embedding_dim": 4, "averaged": True},
}


class Largest(TorchDispatchMode):
    """The most numbers that any tensor made inside it stores."""

    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and not result.is_sparse:
            self.size = max(self.size, result.untyped_storage().nbytes() // result.itemsize)
        return result


def spelled(length):
    return "".join(np.random.default_rng(length).choice(list("abcdefgh"), length))


def batch_of(texts, **options):
    indexers = {"characters": TokenCharactersIndexer(**options)}
    dataset = Dataset(lambda: [Instance({"text": TextField(words, indexers)}) for words in texts])
    dataset.index_with(VOCAB)
    return dataset.gather(range(len(texts)))["text"]


def character_embedder(kind):
    torch.manual_seed(0)
    encoder = TokenCharactersEncoder(Embedding(4, 10), Seq2VecEncoder.from_params(dict(ENCODERS[kind])))
    return BasicTextFieldEmbedder({"characters": encoder})


@pytest.mark.parametrize("options", [{}, {"start_tokens": ["a"]}], ids=["by_word", "by_instance"])
@pytest.mark.parametrize("kind", ENCODERS)
def test_a_long_word_does_not_widen_the_others(kind, options):
    texts = [[spelled(3 + row + column) for column in range(20)] for row in range(20)]
    texts[3][5] = spelled(2_000)
    with Largest() as largest:
        batch = batch_of(texts, **options)
        assert get_text_field_mask(batch).all()
        character_embedder(kind)(batch).sum().backward()
    assert largest.size < 40 * sum(len(word) for words in texts for word in words)


@pytest.mark.parametrize("longest", [129, 600])
@pytest.mark.parametrize("kind", ENCODERS)
def test_long_words_get_the_vectors_and_gradients_of_a_padded_batch(kind, longest):
    texts = [["ab", spelled(longest), "ab", spelled(33)], [], [spelled(100), "", spelled(longest - 1)]]
    ids = torch.zeros(3, 4, longest, dtype=torch.long)
    for row, words in enumerate(texts):
        for column, word in enumerate(words):
            ids[row, column, : len(word)] = torch.tensor([VOCAB.get_token_index(c, "token_characters") for c in word])
    embedder, batch = character_embedder(kind), batch_of(texts)
    assert torch.equal(batch["characters"]["token_characters"].to_dense(), ids)
    assert torch.equal(get_text_field_mask(batch), ids.any(2))
    parts = embedder.token_embedder_characters
    results = []
    for vectors in (embedder(batch), parts._encoder(parts._embedding(ids), ids != 0)):
        results.append((vectors, torch.autograd.grad(vectors.square().sum(), list(embedder.parameters()))))
    torch.testing.assert_close(*results)


def test_long_words_work_in_a_list_of_texts_and_with_an_embedder_of_ones_own():
    class Lengths(TokenEmbedder):
        def forward(self, characters):
            return (characters != 0).sum(-1, keepdim=True)

    indexers, texts = {"characters": TokenCharactersIndexer()}, [["a", spelled(600)], ["abc"]]
    batch = Batch(
        [Instance({"texts": ListField([TextField(words, indexers) for words in own])}) for own in (texts, texts[1:])]
    )
    batch.index_instances(VOCAB)
    tensors = batch.as_tensor_dict()["texts"]
    lengths = BasicTextFieldEmbedder({"characters": Lengths()})(tensors, num_wrapping_dims=1).squeeze(3)
    assert lengths.tolist() == [[[1, 600], [3, 0]], [[3, 0], [0, 0]]]
    assert torch.equal(get_text_field_mask(tensors, num_wrapping_dims=1), lengths > 0)
    embedder = character_embedder("cnn")
    torch.testing.assert_close(embedder(tensors, num_wrapping_dims=1)[0], embedder(batch_of(texts)))


def assert_refused(capsys, arguments, message):
    with pytest.raises(SystemExit) as stop:
        main(argv=list(map(str, arguments)))
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


def test_a_word_past_the_limit_is_refused_by_its_line(data, archives, tmp_path, capsys):
    file, archive = tmp_path / "long.jsonl", archives["basic_classifier"]
    texts = ["we saw Ada", "a" * 100_001, "a" * 100_000]
    file.write_text("".join(json.dumps({"text": text, "label": "PER"}) + "\n" for text in texts))
    message = "line 2: a word may have at most 100,000 characters, not 100,001."
    with pytest.raises(DataError, match=message):
        samples.train(samples.config(data, overrides={"train_data_path": str(file)}), tmp_path / "run")
    assert_refused(capsys, ["evaluate", archive, file], message)
    predictor = Predictor.from_path(archive)
    with pytest.raises(DataError, match="at most 100,000 characters"):
        predictor.predict(texts[1])
    assert predictor.predict(texts[2])["label"] in samples.NAMES


def treebank(file, lengths):
    lines = [f"{i + 1}\tw{i % 7}\t_\tX\t_\t_\t{i}\t{'dep' if i else 'root'}\t_\t_\n" for i in range(max(lengths))]
    file.write_text("\n".join("".join(lines[:length]) for length in lengths))
    return str(file)


def parser_config(path):
    model = {
        "type": "biaffine_parser",
        "text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 4}}},
        "encoder": {"type": "pass_through", "input_dim": 4},
        "tag_representation_dim": 3,
        "arc_representation_dim": 5,
    }
    trainer = {"optimizer": {"type": "sgd", "lr": 0.1}, "num_epochs": 1, "cuda_device": -1}
    rest = {"dataset_reader": "universal_dependencies", "data_loader": {"batch_size": 64}}
    return Params({"train_data_path": path, "model": model, "trainer": trainer, **rest})


def parser_and_batch(file, lengths):
    trainer = samples.build_trainer(parser_config(treebank(file, lengths)))
    return trainer.model, next(iter(trainer.data_loader))


def test_a_long_sentence_does_not_make_its_batch_quadratic(tmp_path):
    model, batch = parser_and_batch(tmp_path / "trees.conllu", [3] * 40 + [400])
    with Largest() as largest:
        model(**batch)["loss"].backward()
    assert largest.size < 2 * 400**2


@pytest.mark.parametrize("is_training", [True, False])
def test_scoring_sentence_by_sentence_changes_nothing(tmp_path, monkeypatch, is_training):
    model, batch = parser_and_batch(tmp_path / "trees.conllu", [1, 7, 3, 6])
    results = []
    for most in (10**6, 0):
        monkeypatch.setattr(biaffine_parser, "MAX_PADDED_ARCS", most)
        outputs = model.train(is_training)(**batch)
        gradients = torch.autograd.grad(outputs["loss"], list(model.parameters()))
        maps = [found.weights for found in model.attention_maps(batch, outputs)]
        results.append([outputs["loss"], outputs["heads"], outputs["head_tags"], gradients, maps])
    torch.testing.assert_close(*results)


def test_a_module_in_place_of_the_parsers_bilinear_product_is_called(tmp_path):
    model, batch = parser_and_batch(tmp_path / "trees.conllu", [4, 2])
    expected, calls = model(**batch)["loss"], []
    model.tag_bilinear.register_forward_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(model(**batch)["loss"], expected)
    assert calls


def test_a_sentence_past_the_limit_is_refused_by_its_line(tmp_path, capsys):
    long = treebank(tmp_path / "long.conllu", [2, 5_001])
    message = "line 4: a sentence to parse may have at most 5,000 words, not 5,001."
    with pytest.raises(DataError, match=message):
        samples.build_trainer(parser_config(long))
    model, _ = samples.train(parser_config(treebank(tmp_path / "short.conllu", [2, 3])), tmp_path / "run")
    assert_refused(capsys, ["evaluate", tmp_path / "run/model.tar.gz", long], message)
    with pytest.raises(DataError, match="at most 5,000 words"):
        Predictor.from_path(tmp_path / "run").predict("w1 " * 5_001)
    with pytest.raises(DataError, match="at most 5,000 words"):  # From a reader of one's own.
        model({"tokens": {"tokens": torch.ones(1, 5_001, dtype=torch.long)}}, [{}])


def best_total(arcs):
    """The best score of a tree under node 0, by Edmonds's recurrence on a dict from (head, dependent)."""
    best = {}
    for (head, dependent), score in arcs.items():
        best[dependent] = max(best.get(dependent, (-np.inf, 0)), (score, head))
    for node in best:
        walk = []
        while node != 0 and node not in walk:
            walk.append(node)
            node = best[node][1]
        if node != 0:
            cycle, merged = walk[walk.index(node) :], {}
            for (head, dependent), score in arcs.items():
                ends = tuple(node if end in cycle else end for end in (head, dependent))
                gain = score - best[dependent][0] if dependent in cycle else score
                if ends[0] != ends[1]:
                    merged[ends] = max(merged.get(ends, -np.inf), gain)
            return sum(best[member][0] for member in cycle) + best_total(merged)
    return sum(score for score, _ in best.values())


def assert_is_tree(heads):
    for node in range(1, len(heads)):
        for _ in heads:
            node = node and heads[node]
        assert node == 0


@pytest.mark.parametrize("seed", range(30))
def test_the_decoded_trees_are_the_best_ones(seed):
    random, size = np.random.default_rng(seed), 2 + seed % 17
    scores = random.normal(size=(size, size))
    scores = [scores, scores + scores.T, scores.round()][seed % 3]  # The second has many cycles, and the third ties.
    words = range(1, size)
    arcs = {(head, word): scores[word, head] for head in range(size) for word in words if head != word}
    between_words = {ends: score for ends, score in arcs.items() if ends[0] != 0}
    with_one_root = max(best_total(between_words | {(0, root): arcs[0, root]}) for root in words)
    free, single = trees.decode_mst(scores.T, size, has_labels=False)[0], trees.best_tree(scores)
    for heads, expected in ((free, best_total(arcs)), (single, with_one_root)):
        assert_is_tree(heads)
        assert scores[words, heads[1:]].sum() == pytest.approx(expected)
    assert np.count_nonzero(single[1:] == 0) == 1


def test_decoding_reads_each_score_a_bounded_number_of_times():
    class Counted(np.ndarray):
        reads = 0

        def __getitem__(self, index):
            found = super().__getitem__(index)
            Counted.reads += np.size(found)
            return found

        def __array_function__(self, function, types, args, kwargs):  # So that copies are counted too.
            made = super().__array_function__(function, types, args, kwargs)
            return made.view(Counted) if isinstance(made, np.ndarray) else made

    places = np.arange(300)
    scores = -np.abs(places[:, None] - places) + np.random.default_rng(0).random((300, 300)) / 10
    assert_is_tree(trees.best_tree(scores.view(Counted)).tolist())
    assert Counted.reads < 10 * scores.size
