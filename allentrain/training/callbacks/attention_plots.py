"""Pictures of what a model attends to."""

import warnings
from pathlib import Path
from typing import Any, override

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.runtime.extras import import_extra
from allentrain.data import TensorDict
from allentrain.evaluation import Loss
from allentrain.models.model import AttentionMap, to_numpy
from allentrain.nn.util import move_to_device
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.callbacks.entries import Picture

_INCHES_PER_TOKEN = 0.24
_LONGEST_LABEL = 20


@TrainerCallback.register("attention_plots")
class AttentionPlotsCallback(TrainerCallback):
    """At each validation, draws what the model attends to in a few examples.

    The pictures go to `attention/` in the run directory, and to each log that shows pictures.

    Args:
        num_examples: How many pictures are drawn: one example from each of the first so many validation batches.
        max_tokens: A picture shows at most this many tokens along each side, and leaves out the rest.
    """

    only_reports = True

    def __init__(self, serialization_dir: str | None = None, num_examples: int = 3, max_tokens: int = 50) -> None:
        super().__init__(serialization_dir)
        check_positive(num_examples=num_examples, max_tokens=max_tokens)
        self._figure = import_extra("matplotlib.figure", "plots").Figure
        self._num_examples = num_examples
        self._max_tokens = max_tokens
        self._drawn = num_examples

    @override
    def on_prepare(self, trainer: Trainer) -> None:
        if not trainer.validator.loaders:
            raise ConfigurationError("attention_plots draws validation examples, but there is no validation data.")

    @override
    def on_validation_start(self, trainer: Trainer) -> None:
        self._drawn = 0 if distributed.is_primary() else self._num_examples

    @override
    def on_validation_batch_end(self, trainer: Trainer, batch: TensorDict, loss: Loss) -> None:
        if self._drawn == self._num_examples:
            return
        maps = trainer.model.attention_maps(move_to_device(batch, trainer.engine.device), loss.outputs)
        if not maps:
            raise ConfigurationError(f"{type(trainer.model).__name__} has no attention. Remove attention_plots.")
        progress = trainer.progress
        name = f"example_{self._drawn}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            picture = Picture.of(self._draw(maps[-1], f"Epoch {progress.epoch}, step {progress.step}"))
        trainer.callbacks.log({f"attention/{name}": picture}, "validation")
        if folder := self.serialization_dir or trainer.serialization_dir:
            path = Path(folder) / "attention" / f"{name}_epoch_{progress.epoch}_step_{progress.step}.png"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(picture.png)
        self._drawn += 1

    def _draw(self, attention: AttentionMap, title: str) -> Any:
        rows = [_label(token) for token in attention.rows[: self._max_tokens]]
        columns = [_label(token) for token in attention.columns[: self._max_tokens]]
        size = [2.2 + _INCHES_PER_TOKEN * max(4, len(side)) for side in (columns, rows)]
        figure = self._figure(figsize=size, layout="compressed")
        axes = figure.subplots()
        image = axes.imshow(to_numpy(attention.weights)[: len(rows), : len(columns)], cmap="Blues", vmin=0)
        rotation = 90 if max(map(len, columns)) > 1 else 0
        # Otherwise matplotlib would read the text between two dollar signs as a formula.
        axes.set_xticks(range(len(columns)), columns, rotation=rotation, parse_math=False)
        axes.set_yticks(range(len(rows)), rows, parse_math=False)
        axes.set(title=title, xlabel="attended to", ylabel="attending")
        figure.colorbar(image)
        return figure


def _label(token: str) -> str:
    printable = token if token.isprintable() else ascii(token)[1:-1]
    return printable[:_LONGEST_LABEL]
