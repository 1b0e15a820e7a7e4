"""A dependency tree for a sentence."""

from typing import override

from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task

_MODEL = """\
  // Words that occur once train the unknown word.
  vocabulary: { min_count: { tokens: 2 } },
  // Words and their characters go into a BiLSTM, and each word then chooses its head.
  model: {
    type: 'biaffine_parser',
    text_field_embedder: { token_embedders: {
      tokens: { type: 'embedding', embedding_dim: 64 },
      characters: {
        type: 'character_encoding',
        embedding: { embedding_dim: 16 },
        encoder: { type: 'cnn', num_filters: 48, ngram_filter_sizes: [3] },
      },
    } },
    encoder: { type: 'lstm', hidden_size: 128, num_layers: 2, dropout: 0.3, bidirectional: true },
    arc_representation_dim: 128,
    tag_representation_dim: 48,
    dropout: 0.3,
    input_dropout: 0.3,
  },"""
_INDEXERS = "{ tokens: { type: 'single_id', lowercase_tokens: true }, characters: { type: 'characters' } }"


@Task.register("parsing")
class Parsing(Task):
    """A head and a relation for each word."""

    gold_roles = ("dependencies",)
    gold_fields = ("head_tags", "head_indices")
    every_label_is_gold = True
    predictor = "biaffine_dependency_parser"
    input_is_words = True

    @override
    def starter(self, sample: FileSample) -> Starter:
        trainer = {"optimizer": {"type": "adam", "lr": 0.004, "betas": [0.9, 0.9]}, "grad_norm": 5.0}
        return Starter({"type": "universal_dependencies"}, _MODEL, "+LAS", _INDEXERS, trainer=trainer)
