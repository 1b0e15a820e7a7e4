"""Encoders, attention, span extractors, embedders, layers, initializers and the CRFs."""

from functools import partial

import torch

from .harness import CASES, cases, floats, ints, mask, text, title, with_weights

SIZES = {"input_size": 2, "hidden_size": 2}
FEEDFORWARD = {"input_dim": 2, "num_layers": 2, "hidden_dims": [3, 2], "activations": ["tanh", "linear"]}
RECURRENT = [
    *({"type": kind, **SIZES, "num_layers": 2, "bidirectional": True} for kind in ("lstm", "gru", "rnn")),
    {"type": "rnn", **SIZES, "nonlinearity": "relu", "bias": False},
    {"type": "augmented_lstm", **SIZES},
    {"type": "augmented_lstm", **SIZES, "go_forward": False, "use_input_projection_bias": False},
    {"type": "augmented_lstm", **SIZES, "use_highway": False},
    {"type": "alternating_lstm", **SIZES, "num_layers": 2},
    {"type": "alternating_lstm", **SIZES, "num_layers": 3, "use_highway": False},
    {"type": "stacked_bidirectional_lstm", **SIZES, "num_layers": 2},
    {"type": "stacked_bidirectional_lstm", **SIZES, "num_layers": 1, "use_highway": False},
]
TRANSFORMER = {"type": "pytorch_transformer", "input_dim": 4, "num_layers": 1, "num_attention_heads": 2}
WIDTHS = {"num_width_embeddings": 5, "span_width_embedding_dim": 1}


def register(base, run, configs):
    CASES.update({f"{base} {title(each)}": partial(run, base, each) for each in configs})


def encode(base, config, names):
    encoder = names.build(base, config)
    outputs = encoder(floats(3, 4, config.get("input_dim", 2)), mask())
    # AllenNLP's augmented LSTM cannot tell its sizes.
    sizes = [] if config["type"] == "augmented_lstm" else [encoder.get_input_dim(), encoder.get_output_dim()]
    return [outputs[mask()], encoder.is_bidirectional(), sizes] if outputs.dim() == 3 else [outputs, sizes]


def encode_thrice(base, config, names):
    encoder = names.build(base, config)
    return [encoder(floats(len(each), max(each), 2), mask(each)) for each in ([2, 3], [3, 0, 1], [1, 2])]


def attend(base, config, names):
    attention, first = names.build(base, config), floats(3, 2) if base == "Attention" else floats(3, 2, 2)
    return attention(first, floats(3, 4, 2), *[mask()] * (base == "Attention"))


def extract(base, config, names):
    extractor, spans = names.build(base, config), torch.tensor([[[0, 0], [1, 3]], [[0, 1], [1, 1]], [[1, 2], [0, 0]]])
    return extractor(floats(3, 4, 2), spans, mask(), mask([2, 2, 1])), extractor.get_output_dim()


def embed(base, config, names):
    embedder = names.build(base, config, vocab=names.vocabulary(tokens="abcdef", token_characters="abcdef"))
    inputs = ints(8, 3, 4, 3, low=1) * mask().unsqueeze(2) if "encoder" in config else ints(8, 3, 4, low=1) * mask()
    return embedder(inputs), embedder.get_output_dim()


def initialize(base, config, names):
    """Random ones cannot draw the same numbers in two versions of torch, so their moments are compared."""
    tensor = torch.ones(400, 200, 3) if config["type"] == "dirac" else torch.ones(800, 400)
    torch.manual_seed(0)
    names.build(base, config)(tensor)
    return [round(float(tensor.mean()), 2), float(f"{tensor.std():.2g}"), round(float((tensor == 0).float().mean()), 2)]


register(
    "Seq2SeqEncoder",
    encode,
    [
        *RECURRENT,
        {"type": "pass_through", "input_dim": 2},
        {"type": "feedforward", "feedforward": FEEDFORWARD},
        {
            "type": "compose",
            "encoders": [{"type": "gru", **SIZES}, {"type": "feedforward", "feedforward": FEEDFORWARD}],
        },
        {"type": "gated-cnn-encoder", "input_dim": 2, "layers": [[[3, 2]], [[2, 2, 2]]]},
        {"type": "gated-cnn-encoder", "input_dim": 2, "layers": [[[2, 3], [2, 2]]]},
        *(
            {**TRANSFORMER, "feedforward_hidden_dim": 3, "positional_encoding": each}
            for each in (None, "sinusoidal", "embedding")
        ),
    ],
)
register("Seq2SeqEncoder", encode_thrice, [{"stateful": True, **RECURRENT[each]} for each in (0, 1)])
register(
    "Seq2VecEncoder",
    encode,
    [
        *RECURRENT,
        *({"type": "bag_of_embeddings", "embedding_dim": 2, "averaged": each} for each in (False, True)),
        *({"type": "cls_pooler", "embedding_dim": 2, "cls_is_last_token": each} for each in (False, True)),
        {"type": "cnn", "embedding_dim": 2, "num_filters": 2, "ngram_filter_sizes": [1, 3]},
        {"type": "cnn", "embedding_dim": 2, "num_filters": 2, "ngram_filter_sizes": [2], "output_dim": 3},
        {
            "type": "cnn",
            "embedding_dim": 2,
            "num_filters": 3,
            "ngram_filter_sizes": [2],
            "conv_layer_activation": "gelu",
        },
    ],
)
SCORERS = [
    *({"type": each} for each in ("dot_product", "cosine", "scaled_dot_product")),
    {"type": "linear", "combination": "x,y", "tensor_1_dim": 2, "tensor_2_dim": 2, "activation": "tanh"},
    {"type": "linear", "combination": "x,y,x*y,x-y", "tensor_1_dim": 2, "tensor_2_dim": 2},
]
VECTORS, MATRICES = {"vector_dim": 2, "matrix_dim": 2}, {"matrix_1_dim": 2, "matrix_2_dim": 2}
register(
    "Attention",
    attend,
    [
        *SCORERS,
        {"type": "scaled_dot_product", "scaling_factor": 5, "normalize": False},
        *({"type": each, **VECTORS} for each in ("additive", "bilinear")),
    ],
)
register(
    "MatrixAttention",
    attend,
    [
        *SCORERS,
        {"type": "bilinear", **MATRICES},
        {"type": "bilinear", **MATRICES, "use_input_biases": True, "label_dim": 2},
    ],
)
register(
    "SpanExtractor",
    extract,
    [
        *(
            {"type": kind, "input_dim": 2, **widths}
            for kind in ("endpoint", "bidirectional_endpoint", "max_pooling", "self_attentive")
            for widths in ({}, WIDTHS)
        ),
        {"type": "endpoint", "input_dim": 2, "combination": "x*y", "use_exclusive_start_indices": True},
        {"type": "endpoint", "input_dim": 2, **WIDTHS, "bucket_widths": True},
    ],
)
register(
    "TokenEmbedder",
    embed,
    [
        {"type": "embedding", "embedding_dim": 2},
        {"type": "embedding", "embedding_dim": 3, "projection_dim": 2, "max_norm": 0.5},
        {"type": "pass_through", "hidden_dim": 2},
        {"type": "bag_of_word_counts"},
        {"type": "bag_of_word_counts", "projection_dim": 2, "ignore_oov": True},
        {"type": "empty"},
        {
            "type": "character_encoding",
            "embedding": {"embedding_dim": 2, "vocab_namespace": "token_characters"},
            "encoder": {"type": "cnn", "embedding_dim": 2, "num_filters": 2, "ngram_filter_sizes": [2]},
        },
    ],
)
ACTIVATIONS = """elu gelu gelu_fast gelu_new hardtanh leaky_relu linear log_sigmoid mish prelu relu relu6 selu sigmoid
softplus softshrink softsign swish tanh tanhshrink"""
register(
    "Activation",
    lambda base, config, names: names.build(base, config)(3 * floats(5)),
    [*({"type": each} for each in ACTIVATIONS.split()), {"type": "threshold", "threshold": 0.1, "value": 2}],
)
INITIALIZERS = """dirac eye kaiming_normal kaiming_uniform lstm_hidden_bias normal orthogonal uniform
uniform_unit_scaling xavier_normal xavier_uniform zero"""
register(
    "Initializer",
    initialize,
    [
        *({"type": each} for each in INITIALIZERS.split()),
        {"type": "constant", "val": 2},
        {"type": "sparse", "sparsity": 0.3},
        {"type": "block_orthogonal", "split_sizes": [100, 100]},
    ],
)
register(
    "Regularizer", lambda base, config, names: names.build(base, config)(floats(5)), [{"type": "l1"}, {"type": "l2"}]
)


def crf(kind, weights, names):
    module, logits = with_weights(getattr(names, kind)(3, *weights)), floats(3, 4, 3)
    return (
        module(logits, ints(3, 3, 4), mask()),
        module.viterbi_tags(logits, mask()),
        module.viterbi_tags(logits, mask(), 2),
    )


def transitions(scheme, names):
    prefixes = {"BIO": "BI", "IOB1": "BI", "BIOUL": "BILU", "BMES": "BMES"}[scheme]
    tags = [f"{prefix}-{label}" for label in "XY" for prefix in prefixes] + ["O"] * (scheme != "BMES")
    return sorted(names.allowed_transitions(scheme, dict(enumerate(tags))))


def search(config, names):
    table = floats(5, 5).log_softmax(1)
    beam = names.build("BeamSearch", {"beam_size": 2, "max_steps": 5, **config}, end_index=4)
    return beam.search(torch.tensor([0, 1]), {}, lambda last, state: (table[last], state))


cases(
    "crf",
    plain=partial(crf, "ConditionalRandomField", []),
    **{
        kind: partial(crf, f"ConditionalRandomFieldWeight{kind}", [[0.5, 1, 2]])
        for kind in ("Emission", "Trans", "Lannoy")
    },
    **{scheme: partial(transitions, scheme) for scheme in ("BIO", "IOB1", "BIOUL", "BMES")},
)
cases(
    "beam search",
    plain=partial(search, {}),
    min_steps=partial(search, {"min_steps": 3}),
    scorer=partial(search, {"final_sequence_scorer": {"type": "length-normalized-sequence-log-prob"}}),
    blocking=partial(search, {"min_steps": 3, "constraints": [{"type": "repeated-ngram-blocking", "ngram_size": 2}]}),
)
cases(
    "layer",
    FeedForward=lambda n: n.build("FeedForward", FEEDFORWARD)(floats(3, 2)),
    Highway=lambda n: with_weights(n.Highway(2, 2))(floats(3, 2)),
    Maxout=lambda n: with_weights(n.Maxout(2, 2, [3, 2], 2))(floats(3, 2)),
    GatedSum=lambda n: with_weights(n.GatedSum(2))(floats(3, 2), floats(3, 2)),
    LayerNorm=lambda n: with_weights(n.LayerNorm(3))(floats(2, 3)),
    ScalarMix=lambda n: with_weights(n.ScalarMix(2, True))([floats(3, 4, 2), floats(3, 4, 2)], mask()),
    TimeDistributed=lambda n: with_weights(n.TimeDistributed(torch.nn.Linear(2, 1)))(floats(3, 4, 2)),
    BasicTextFieldEmbedder=lambda n: n.build(
        "TextFieldEmbedder", {"token_embedders": {"tokens": {"embedding_dim": 2, "num_embeddings": 8}}}
    )(text()),
)
