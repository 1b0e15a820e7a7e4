"""The next token of a text."""

from typing import override

from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task

_MODEL = """\
  // An LSTM over the text's characters.
  model: {
    type: 'language_model',
    embedding_dim: 48,
    encoder: { type: 'lstm', hidden_size: 320 },
    dropout: 0.1,
  },"""


@Task.register("language_modeling")
class LanguageModeling(Task):
    """Each token of a text, from those before it. The text is its own answer."""

    gold_roles = gold_fields = ()
    predictor = "language_model"

    @override
    def recognizes(self, sample: FileSample) -> bool:
        return sample.is_running_text

    @override
    def starter(self, sample: FileSample) -> Starter:
        reader = {"type": "language_modeling", "block_size": 128}
        trainer = {"num_epochs": 10, "patience": 2, "grad_norm": 1.0}
        return Starter(reader, _MODEL, "-perplexity", data_loader={"batch_size": 16}, trainer=trainer)
