"""Whole models: their outputs, losses and metrics."""

from functools import partial

import torch

from .harness import CASES, ints, mask, text

EMBEDDER = {"token_embedders": {"tokens": {"embedding_dim": 2}}}
LSTM = {"type": "lstm", "input_size": 2, "hidden_size": 1, "bidirectional": True}
TAGGER = {"text_field_embedder": EMBEDDER, "encoder": LSTM, "label_encoding": "BIO"}
CRF = {"type": "crf_tagger", **TAGGER}
PARSER = {
    "type": "biaffine_parser",
    "text_field_embedder": EMBEDDER,
    "encoder": LSTM,
    "tag_representation_dim": 2,
    "arc_representation_dim": 2,
    "use_mst_decoding_for_validation": False,
}
SEQ2SEQ = {
    "type": "simple_seq2seq",
    "source_embedder": EMBEDDER,
    "encoder": LSTM,
    "beam_search": {"beam_size": 2, "max_steps": 3},
}


def layer(input_dim, output_dim):
    return {"input_dim": input_dim, "num_layers": 1, "hidden_dims": output_dim, "activations": "tanh"}


def tagged():
    return {"tokens": text(), "tags": ints(3, 3, 4) * mask()}


def pairs():
    return {
        "premise": text(),
        "hypothesis": {"tokens": {"tokens": text()["tokens"]["tokens"].flip(0)}},
        "label": ints(3, 3),
    }


def trees():
    metadata = [{"words": ["a"] * size, "pos": ["X"] * size} for size in mask().sum(1).tolist()]
    heads = torch.tensor([[2, 0, 2, 3], [0, 1, 0, 0], [3, 3, 0, 0]])
    return {
        "words": text(),
        "pos_tags": mask() * 2,
        "metadata": metadata,
        "head_tags": ints(2, 3, 4) * mask(),
        "head_indices": heads,
    }


def translations():
    targets = torch.tensor([[6, 2, 3, 7], [6, 4, 4, 7], [6, 5, 2, 7]])
    return {"source_tokens": text(), "target_tokens": {"tokens": {"tokens": targets}}}


def run(config, batch, keys, names):
    words = [*"abcd", "@start@", "@end@"]
    vocab = names.vocabulary(tokens=words, labels=["O", "B-X", "I-X"], head_tags="xy", pos="X")
    model = names.build("Model", config, vocab=vocab)
    outputs = model(**batch())
    results = {key: outputs[key] for key in keys if key != "metrics"}
    results |= {key: each[mask()] for key, each in results.items() if each.dim() == 3}
    return results | (model.get_metrics() if "metrics" in keys else {})


TAGS, LABELS = ("loss", "logits", "metrics"), ("loss", "label_logits", "metrics")
MODELS = {
    "basic_classifier": (
        {
            "type": "basic_classifier",
            "text_field_embedder": EMBEDDER,
            "seq2seq_encoder": LSTM,
            "seq2vec_encoder": LSTM,
            "feedforward": layer(2, 2),
        },
        lambda: {"tokens": text(), "label": ints(3, 3)},
        ("loss", "logits", "probs", "metrics"),
    ),
    "simple_tagger": ({"type": "simple_tagger", **TAGGER, "calculate_span_f1": True}, tagged, TAGS),
    "crf_tagger": ({**CRF, "feedforward": layer(2, 2)}, tagged, TAGS),
    **{
        f"crf_tagger {each}": ({**CRF, "label_weights": {"O": 0.5}, "weight_strategy": each}, tagged, ["loss"])
        for each in ("emission", "emission_transition", "lannoy")
    },
    "crf_tagger ignore_loss_on_o_tags": ({**CRF, "ignore_loss_on_o_tags": True}, tagged, ["loss"]),
    "decomposable_attention": (
        {
            "type": "decomposable_attention",
            "text_field_embedder": EMBEDDER,
            "premise_encoder": LSTM,
            "attend_feedforward": layer(2, 2),
            "matrix_attention": {"type": "dot_product"},
            "compare_feedforward": layer(4, 2),
            "aggregate_feedforward": layer(4, 3),
        },
        pairs,
        LABELS,
    ),
    "esim": (
        {
            "type": "esim",
            "text_field_embedder": EMBEDDER,
            "encoder": LSTM,
            "matrix_attention": {"type": "dot_product"},
            "projection_feedforward": layer(8, 2),
            "inference_encoder": LSTM,
            "output_feedforward": layer(8, 2),
            "output_logit": layer(2, 3),
        },
        pairs,
        LABELS,
    ),
    "biaffine_parser": (PARSER, trees, ["tag_loss", "metrics"]),
    "biaffine_parser arc_loss": (PARSER, trees, ["arc_loss"]),
    "simple_seq2seq": (SEQ2SEQ, translations, ["loss"]),
    "simple_seq2seq with attention": ({**SEQ2SEQ, "attention": {"type": "dot_product"}}, translations, ["loss"]),
    "simple_seq2seq with two layers": ({**SEQ2SEQ, "target_decoder_layers": 2}, translations, ["loss"]),
}
CASES.update({f"Model {name}": partial(run, *each) for name, each in MODELS.items()})
