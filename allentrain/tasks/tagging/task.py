"""A tag for each token."""

from collections.abc import Sequence
from string import Template
from typing import override

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.tag_schemes import are_span_tags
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
        from allentrain.tasks.tagging.starter import holds_tagged_sentences  # Only `init` needs it.

        return holds_tagged_sentences(sample)

    @override
    def rules_out_others(self, sample: FileSample) -> bool:
        from allentrain.tasks.tagging.starter import labels_whole_sentences

        if labels_whole_sentences(sample):
            raise DataError(
                "each sentence has a label besides its tags, so this could be data for classification or tagging. "
                "Choose with --task."
            )
        return True

    @override
    def starter(self, sample: FileSample) -> Starter:
        from allentrain.tasks.tagging.starter import reader_for

        reader = reader_for(sample)
        if "convert_to_coding_scheme" not in reader:
            return Starter(reader, _MODEL.substitute(encoding=""), "+accuracy", _INDEXERS)
        model = _MODEL.substitute(encoding="\n    label_encoding: 'BIO',")
        return Starter(reader, model, "+f1-measure-overall", _INDEXERS)

    @override
    def compare(self, example: JsonDict, labels: Sequence[str]) -> Comparison | None:
        gold = example["gold"]
        if isinstance(gold, dict):  # Other columns of tags stand beside it.
            gold = gold.get("tags")
        # A user's own model may give other outputs.
        if not isinstance(gold, list) or not {"tags", "words", "logits"} <= example.keys():
            return None
        return compare_tags(gold, example, are_span_tags(labels))
