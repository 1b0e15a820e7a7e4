"""A tag for each token."""

from collections import Counter
from collections.abc import Sequence
from string import Template
from typing import override

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError
from allentrain.common.tag_schemes import are_span_tags, mostly_span_tags
from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Comparison, Starter, Task
from allentrain.tasks.tagging.comparison import compare_tags

_MODEL = Template("""\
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
_INDEXERS = "{ tokens: { type: 'single_id', lowercase_tokens: true }, characters: { type: 'characters' } }"
_CONLLU_WIDTH = 10
_CONLLU_PARTS_OF_SPEECH = 3


@Task.register("tagging")
class Tagging(Task):
    """A tag for each token, such as its part of speech or its place in an entity."""

    # A sentence of SNIPS has a `label` too: its intent.
    gold_roles = gold_fields = ("tags", "label")
    every_label_is_gold = True  # A file may have a column of tags for each of several heads.
    predictor = "sentence_tagger"
    column_options = ("text_column", "label_column")
    input_is_words = True
    compares_raw_outputs = True

    @override
    def recognizes(self, sample: FileSample) -> bool:
        return sample.format == "conll"

    @override
    def starter(self, sample: FileSample) -> Starter:
        if not all(choice is None or choice.isdecimal() for choice in (sample.text_column, sample.label_column)):
            raise ConfigurationError("A CoNLL file's columns are given by number, from 0.")
        rows = [cells for sentence in sample.sentences for _, cells in sentence]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        columns = list(map(Counter, zip(*(cells for cells in rows if len(cells) == width), strict=True)))
        tokens = int(sample.text_column) if sample.text_column else _first_with_words(columns)
        with_spans = [place for place, values in enumerate(columns) if place != tokens and mostly_span_tags(values)]
        tags = int(sample.label_column) if sample.label_column else _likeliest_tags(columns, tokens, with_spans)
        reader = {"type": "conll", "token_column": tokens, "tag_column": tags}
        if tags not in with_spans:
            return Starter(reader, _MODEL.substitute(encoding=""), "+accuracy", _INDEXERS)
        model = _MODEL.substitute(encoding="\n    label_encoding: 'BIO',")
        return Starter(reader | {"convert_to_coding_scheme": "BIO"}, model, "+f1-measure-overall", _INDEXERS)

    @override
    def compare(self, example: JsonDict, labels: Sequence[str]) -> Comparison | None:
        gold = example["gold"]
        if isinstance(gold, dict):  # Other columns of tags stand beside it.
            gold = gold.get("tags")
        # A user's own model may give other outputs.
        if not isinstance(gold, list) or not {"tags", "words", "logits"} <= example.keys():
            return None
        return compare_tags(gold, example, are_span_tags(labels))


def _first_with_words(columns: list[Counter[str]]) -> int:
    return next((number for number, values in enumerate(columns) if not all(map(str.isdecimal, values))), 0)


def _likeliest_tags(columns: list[Counter[str]], tokens: int, with_spans: list[int]) -> int:
    if len(columns) == _CONLLU_WIDTH:
        return _CONLLU_PARTS_OF_SPEECH
    if with_spans:
        # Entities come after chunks. But where two columns have the same labels, the later one holds nested entities.
        last = _labels(columns[with_spans[-1]])
        return next((place for place in with_spans if last & _labels(columns[place])), with_spans[-1])
    varied = [number for number, values in enumerate(columns) if number > tokens and len(values) > 1]
    return varied[-1] if varied else len(columns) - 1


def _labels(tags: Counter[str]) -> set[str]:
    return {tag[2:] for tag in tags} - {""}
