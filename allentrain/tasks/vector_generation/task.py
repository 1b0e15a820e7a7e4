"""New vectors like those of the data."""

from collections.abc import Sequence
from statistics import fmean
from string import Template
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.data.formats.column_kinds import is_id, is_number
from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task

_MODEL = Template("""\
  // It learns best from columns whose numbers are of a size near 1.
  model: {
    type: 'vector_gan',
    // The last size is the number of columns.
    generator: { input_dim: $noise, num_layers: 2, hidden_dims: [$hidden, $size], activations: ['tanh', 'linear'] },
    discriminator: { input_dim: $size, num_layers: 2, hidden_dims: $hidden, activations: 'leaky_relu' },
  },""")
_ADAM = {"type": "adam", "lr": 0.005, "betas": [0.5, 0.999]}
_TRAINER = {
    "type": "gan",
    "turns": ["discriminator", "discriminator", "generator"],
    "optimizers": {"discriminator": {"optimizer": _ADAM}, "generator": {"optimizer": _ADAM}},
    "optimizer": None,
    "num_epochs": 50,
    "patience": None,  # A GAN's scores swing for long before they settle.
}


@Task.register("vector_generation")
class VectorGeneration(Task):
    """Vectors that cannot be told from the data's. No input has one right answer."""

    gold_roles = gold_fields = ()
    every_label_is_gold = True  # The seed is kept as a label, and is no part of the input.

    @override
    def starter(self, sample: FileSample) -> Starter:
        columns = [name for name, values in sample.columns.items() if not is_id(name) and _holds_numbers(values)]
        if sample.format != "table" or not columns or all(map(is_number, sample.columns)):
            raise DataError("a table is needed, with a header of names and at least one column of numbers.")
        size = len(columns)
        model = _MODEL.substitute(size=size, noise=max(4, size), hidden=max(32, 4 * size))
        return Starter({"type": "vectors", "columns": columns}, model, "-moment_distance", trainer=_TRAINER)


def _holds_numbers(values: Sequence[Any]) -> bool:
    """A column with gaps or a few bad cells is kept, so that the reader names their lines."""
    filled = [value for value in values if str(value).strip()]
    return bool(filled) and fmean(map(is_number, filled)) > 0.5
