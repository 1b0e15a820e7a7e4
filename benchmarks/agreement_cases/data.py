"""Tokenizers, indexers, fields and readers."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .harness import CASES, cases, title

SENTENCE = "Don't e-mail Ms. O'Neil, 3rd, at 9.30!"
WORDS = {"type": "whitespace"}


def batched(names, instances):
    batch = names.Batch(instances)
    batch.index_instances(names.Vocabulary.from_instances(instances))
    return {name: each for name, each in batch.as_tensor_dict().items() if name != "metadata"}


def tokenize(config, names):
    tokens = names.build("Tokenizer", config).tokenize(SENTENCE)
    return [each.text_id if each.text is None else each.text for each in tokens]


def field(make, names, indexer="single_id"):
    """`make` is given a text field, and its number of tokens."""
    indexers = {"tokens": names.build("TokenIndexer", indexer if isinstance(indexer, dict) else {"type": indexer})}
    texts = [names.TextField(list(map(names.Token, each.split())), indexers) for each in ("b Bee b", "a b")]
    return batched(names, [names.Instance({"text": each, "field": make(names, each, len(each))}) for each in texts])


def read(config, content, names):
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "data.txt").write_text(content)
        paths = json.dumps(dict.fromkeys(config["readers"], str(path))) if "readers" in config else str(path)
        return batched(names, list(names.build("DatasetReader", config).read(paths)))


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


TOKENIZERS = [
    *({"type": each} for each in ("whitespace", "just_spaces", "letters_digits")),
    {"type": "character", "lowercase_characters": True, "start_tokens": ["<"], "end_tokens": [">", "/"]},
    {"type": "character", "byte_encoding": "utf-8"},
]
CASES.update({f"Tokenizer {title(each)}": partial(tokenize, each) for each in TOKENIZERS})
INDEXERS = [
    {"type": "single_id", "lowercase_tokens": True, "start_tokens": ["<"], "token_min_padding_length": 5},
    {"type": "characters", "min_padding_length": 4},
]
CASES.update(
    {f"TokenIndexer {title(each)}": partial(field, lambda n, text, size: text, indexer=each) for each in INDEXERS}
)
FIELDS = {
    "Adjacency": lambda n, text, size: n.AdjacencyField([(0, 1), (size - 1, 0)], text, ["x", "y"]),
    "Flag": lambda n, text, size: n.FlagField("x"),
    "Index": lambda n, text, size: n.ListField([n.IndexField(each, text) for each in range(size)]),
    "Label": lambda n, text, size: n.ListField([n.LabelField(each.text) for each in text]),
    "List": lambda n, text, size: n.ListField([text] * size),
    "Metadata": lambda n, text, size: n.MetadataField({"size": size}),
    "MultiLabel": lambda n, text, size: n.MultiLabelField(sorted({each.text for each in text})),
    "NamespaceSwapping": lambda n, text, size: n.NamespaceSwappingField(text.tokens[::-1], "tokens"),
    "SequenceLabel": lambda n, text, size: n.SequenceLabelField([each.text for each in text], text),
    "Span": lambda n, text, size: n.ListField([n.SpanField(0, each, text) for each in range(size)]),
    "Tensor": lambda n, text, size: n.TensorField(np.ones((size, 5 - size)), padding_value=-2),
    "TransformerText": lambda n, text, size: n.TransformerTextField([5] * size, [1] * size, padding_token_id=9),
}
cases("Field", **{name: partial(field, make) for name, make in FIELDS.items()})
LABELLED = {"type": "text_classification_json", "tokenizer": WORDS}
TEXTS = json_lines({"text": "a b c", "label": "x"}, {"text": "b", "label": "y"})
READERS = [
    ({**LABELLED, "max_sequence_length": 2}, TEXTS),
    ({"type": "interleaving", "readers": {"one": LABELLED, "two": {**LABELLED, "max_instances": 1}}}, TEXTS),
    ({"type": "conll2000", "feature_labels": ["pos"]}, "a D B-NP\nb N I-NP\n\nb V B-VP\n"),
    (
        {"type": "conll2003", "convert_to_coding_scheme": "BIOUL"},
        "-DOCSTART- -X- O O\n\na D O I-X\nb N O I-X\n\nb V O O\n",
    ),
    ({"type": "sequence_tagging"}, "a###X b###Y\nb###Y\n"),
    ({"type": "seq2seq", "source_tokenizer": WORDS, "target_max_tokens": 1}, "a b\tc d\nb\ta\n"),
    (
        {"type": "snli", "tokenizer": WORDS},
        json_lines(
            *({"sentence1": "a b", "sentence2": "b", "gold_label": each} for each in ("neutral", "-", "entailment"))
        ),
    ),
    ({"type": "sst_tokens", "use_subtrees": True, "granularity": "3-class"}, "(3 (2 a) (4 (0 b) (2 c)))\n"),
    ({"type": "universal_dependencies"}, "1\ta\t_\tX\t_\t_\t2\tdep\t_\t_\n2\tb\t_\tY\t_\t_\t0\troot\t_\t_\n"),
]
CASES.update({f"DatasetReader {title(config)}": partial(read, config, content) for config, content in READERS})
