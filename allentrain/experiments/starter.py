"""Writes a first config for a user's own file."""

import json
import logging
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from string import Template
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.credentials import without_credentials
from allentrain.common.downloads import one_version_of_each_url
from allentrain.common.file_utils import PathOrUrl, numbered_lines, suffixes_of, write_atomically
from allentrain.common.tag_schemes import are_span_tags
from allentrain.data.dataset_readers.classification import read_number
from allentrain.data.dataset_readers.conll import read_sentences
from allentrain.data.dataset_readers.json_lines import parse_json_object
from allentrain.data.dataset_readers.table import guess_header, read_columns
from allentrain.experiments.inspection import count_instances
from allentrain.experiments.outputs import check_outputs

logger = logging.getLogger(__name__)

SAMPLE_SIZE = 5000
URL_VARIABLE = "TRAIN_DATA_URL"
_LABEL_NAMES = ("label", "labels", "category", "class", "intent", "target", "sentiment", "topic", "tag", "score")
_CONLL_SUFFIXES = {".conll", ".conllu", ".iob", ".iob2", ".bio"}
_TABLE_SUFFIXES = {".csv", ".tsv"}

_CONFIG = Template("""\
// Train it with: allentrain train CONFIG -s run
// `allentrain describe` lists what else each part can be.
{
  dataset_reader: {
$reader
    token_indexers: $indexers,
  },
  train_data_path: $path,
  // The held-out share picks the best weights. With a file for that, give validation_data_path instead.
  validation_split: 0.1,
$model
  data_loader: { batch_size: $batch_size, shuffle: true },
  trainer: {
    optimizer: { type: 'adam', lr: 0.005 },
    num_epochs: 30,
    // Stops after this many epochs with no better score.
    patience: 5,
    validation_metric: '$metric',
  },
}
""")
_WORDS = "tokens: { type: 'single_id', lowercase_tokens: true }"
_CLASSIFIER = Template("""\
  // The mean of the words' vectors: quick, and a fair baseline. Try seq2vec_encoder: { type: 'cnn', num_filters: 64 }.
  model: {
    type: '$kind',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 128 } } },
    seq2vec_encoder: { type: 'bag_of_embeddings', averaged: true },
    dropout: 0.3,
  },""")
_TAGGER = Template("""\
  // Words that occur once train the unknown word.
  vocabulary: { min_count: { tokens: 2 } },
  // Words and their characters go into a BiLSTM with a CRF.
  model: {
    type: 'crf_tagger',$encoding
    text_field_embedder: { token_embedders: {
      tokens: { type: 'embedding', embedding_dim: 50 },
      characters: {
        type: 'character_encoding',
        embedding: { embedding_dim: 16 },
        encoder: { type: 'cnn', num_filters: 48, ngram_filter_sizes: [1, 3] },
      },
    } },
    encoder: { type: 'lstm', hidden_size: 100, bidirectional: true },
    dropout: 0.3,
  },""")

Columns = Mapping[str, Sequence[Any]]


class _Task(NamedTuple):
    reader: JsonDict
    model: str
    metric: str
    size: int
    indexers: str = f"{{ {_WORDS} }}"


@one_version_of_each_url()
def write_starter_config(
    data_file: PathOrUrl,
    output_file: PathOrUrl = "config.jsonnet",
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    force: bool = False,
) -> None:
    """For a table or JSON lines, a classifier or a regressor; for CoNLL, a tagger. The file is read once to be sure."""
    path, target = str(data_file), Path(output_file)
    check_outputs([target], [path])
    if target.exists() and not force:
        raise ConfigurationError(f"{target} already exists. Replace it with --force, or give --output-file.")
    try:
        task = _task(path, text_column, label_column, encoding)
    except DataError as error:
        raise error.at(path) from None
    reader = task.reader | ({} if encoding == "utf-8" else {"encoding": encoding})
    has_credential = without_credentials(path) != path
    text = _CONFIG.substitute(
        task._asdict(),
        reader="\n".join(f"    {key}: {json.dumps(value, ensure_ascii=False)}," for key, value in reader.items()),
        path=f"std.extVar('{URL_VARIABLE}')" if has_credential else json.dumps(path, ensure_ascii=False),
        batch_size=32 if task.size > 1000 else 8,
    )
    with TemporaryDirectory() as folder:
        (trial := Path(folder) / "config.jsonnet").write_text(text, encoding="utf-8")
        count_instances(Params.from_file(trial, ext_vars={URL_VARIABLE: path}))
    with write_atomically(target) as temporary:
        temporary.write_text(text, encoding="utf-8")
    logger.info("Wrote %s, with the reader %s.", target, json.dumps(reader, ensure_ascii=False))
    if has_credential:
        logger.warning("The URL has a credential, so the config does not hold it. Set %s to it.", URL_VARIABLE)


def _task(path: str, text: str | None, label: str | None, encoding: str) -> _Task:
    top, suffixes = list(islice(numbered_lines(path, encoding), SAMPLE_SIZE)), suffixes_of(path)
    if not (lines := [(number, line) for number, line in top if line.strip()]):
        raise DataError("the file is empty.")
    if lines[0][1].lstrip().startswith("{"):
        rows = [_json_object(*each) for each in lines]
        columns = {key: [row.get(key) for row in rows] for key in rows[0]}
        return _classification("text_classification_json", "key", columns, text, label)
    has_sentences = len(top) - len(lines) > len(lines) / 200 and fmean(len(line.split()) for _, line in lines) < 11
    if suffixes & _CONLL_SUFFIXES or (has_sentences and not suffixes & _TABLE_SUFFIXES):
        return _tagging(path, text, label, encoding)
    names = guess_header(path, encoding)
    table = [row for _, row in islice(read_columns(path, names, encoding), SAMPLE_SIZE) if isinstance(row, list)]
    return _classification("csv", "column", dict(zip(names, zip(*table, strict=True), strict=False)), text, label)


def _json_object(number: int, line: str) -> JsonDict:
    try:
        return parse_json_object(line)
    except DataError as error:
        raise error.at(None, number) from None


def _classification(reader: str, noun: str, columns: Columns, text: str | None, label: str | None) -> _Task:
    if len(columns) < 2:
        raise DataError("a header and rows are needed, with a column of texts and a column of labels.")
    for name in {text, label} - {None, *columns}:
        raise DataError(f"there is no {noun} named {name!r}.\n{suggest(str(name), columns, f'{noun}s')}")
    words = {
        name: fmean(len(str(each).split()) + len(str(each)) / 100 for each in values)
        for name, values in columns.items()
    }
    usual = [name for name in columns if name.casefold() in _LABEL_NAMES]
    text = text or max((name for name in columns if name != label), key=lambda name: (name not in usual, words[name]))
    others = [name for name in columns if name != text]
    repeated = [name for name in others if len(set(map(str, columns[name]))) <= len(columns[name]) / 2]
    candidates = [label] if label else [name for name in usual if name != text] or repeated or others
    if len(candidates) > 1:
        raise DataError(f"the label could be {' or '.join(map(repr, candidates))}. Choose with --label-column.")
    values = columns[candidates[0]]
    keys = {"type": reader, f"text_{noun}": text, f"label_{noun}": candidates[0]}
    if isinstance(values[0], list):
        model = _CLASSIFIER.substitute(kind="multi_label_classifier")
        return _Task(keys | {"label_type": "multiple"}, model, "-loss", len(values))
    if _are_measurements(values):
        return _Task(keys | {"label_type": "number"}, _CLASSIFIER.substitute(kind="regressor"), "-loss", len(values))
    return _Task(keys, _CLASSIFIER.substitute(kind="basic_classifier"), "+accuracy", len(values))


def _are_measurements(values: Sequence[Any]) -> bool:
    """Whole numbers are taken for classes."""
    try:
        return not all([read_number(str(each)).is_integer() for each in values])  # noqa: C419
    except DataError:
        return False


def _tagging(path: str, token: str | None, tag: str | None, encoding: str) -> _Task:
    if not all(each is None or each.isdecimal() for each in (token, tag)):
        raise ConfigurationError("A CoNLL file's columns are given by number, from 0.")
    sentences = list(islice(read_sentences(path, encoding), SAMPLE_SIZE))
    columns = [set(each) for each in zip(*(cells for rows in sentences for _, cells in rows), strict=False)]
    numbers = [number for number, values in enumerate(columns) if not all(map(str.isdecimal, values))]
    token_column = int(token) if token else next(iter(numbers), 0)
    others = [number for number in range(len(columns)) if number > token_column and len(columns[number]) > 1]
    spans = [number for number in range(len(columns)) if number != token_column and are_span_tags(columns[number])]
    # CoNLL-U's fourth column has the universal parts of speech.
    tag_column = int(tag) if tag else 3 if len(columns) == 10 else (spans or others or [len(columns) - 1])[-1]
    reader = {"type": "conll", "token_column": token_column, "tag_column": tag_column}
    indexers = f"{{ {_WORDS}, characters: {{ type: 'characters' }} }}"
    if tag_column not in spans:
        return _Task(reader, _TAGGER.substitute(encoding=""), "+accuracy", len(sentences), indexers)
    model = _TAGGER.substitute(encoding="\n    label_encoding: 'BIO',")
    return _Task(reader | {"convert_to_coding_scheme": "BIO"}, model, "+f1-measure-overall", len(sentences), indexers)
