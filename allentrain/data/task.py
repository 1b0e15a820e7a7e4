"""What a kind of problem tells the commands, so that none of them has to guess."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from allentrain.common import JsonDict, Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.data import fields
from allentrain.data.examples import gold_of, input_of, metadata_of, origin_of
from allentrain.data.fields import Field
from allentrain.data.formats.sample import FileSample
from allentrain.data.instance import Instance

DEFAULT_TASK = "default"
Marked = list[tuple[str, str | None]]
"""A sentence's stretches, each with its label if it has one."""


class Starter(NamedTuple):
    """A task's part of the config that `init` writes."""

    reader: JsonDict
    model: JsonDict | str
    """The model's config or, to have comments and other top-level keys too, lines of Jsonnet."""
    validation_metric: str = "-loss"
    token_indexers: str | None = None
    """The reader's, in Jsonnet."""
    data_loader: JsonDict | None = None
    """Keys that add to or replace the usual ones: shuffled batches, of a size that suits the file's."""
    trainer: JsonDict | None = None
    """The same, for Adam and early stopping. A key whose value is `None` is left out."""


class Mistake(NamedTuple):
    confidence: float
    text: str
    gold: str | Marked
    predicted: str | Marked


class Comparison(NamedTuple):
    """One prediction beside its gold answer. Each item of those is a label, with its place in the input."""

    gold: Collection[tuple[str, Hashable]]
    predicted: Collection[tuple[str, Hashable]]
    confusions: Sequence[tuple[str, str]]
    """Pairs of a gold label and the predicted one, right or wrong."""
    mistake: Mistake | None

    @classmethod
    def of_labels(cls, text: str, gold: str, predicted: str, confidence: float) -> "Comparison":
        """For a task with one label for each input."""
        mistake = None if predicted == gold else Mistake(confidence, text, gold, predicted)
        return cls([(gold, None)], [(predicted, None)], [(gold, predicted)], mistake)


class Task(Registrable):
    """A kind of problem. A subclass sets the attributes, and writes the methods, that differ for it."""

    default_implementation = DEFAULT_TASK

    gold_roles: Collection[str] = ("label", "labels", "tags", "target", "dependencies")
    """A record's roles are the arguments of its reader's `text_to_instance`. These hold the answer."""
    gold_fields: Collection[str] = ("label", "labels", "tags", "target_tokens", "answer_span")
    """The fields of an instance that hold the answer."""
    every_label_is_gold = False
    """Whether every field of labels or tags counts as gold too, whatever its name."""
    gold_metadata: Collection[str] = ("answers", "target")
    """Keys of an instance's `metadata` that hold the answer as a person would write it."""
    predictor: str | None = None
    """The name of its models' predictor."""
    input_is_words = False
    """Whether the first role is a list of tokens, where its annotation does not say."""
    compares_raw_outputs = False
    """Whether `compare` needs logits, masks and ids."""
    column_options: Collection[str] = ()
    """The user's choices in a `FileSample` that `starter` reads. `init` refuses the others."""

    @staticmethod
    def of(*components: object) -> "Task":
        """That of the first model or reader that names one."""
        names = (getattr(component, "for_task", None) for component in components)
        return Task.by_name(next(filter(None, names), DEFAULT_TASK))()

    def recognizes(self, sample: FileSample) -> bool:
        """Whether `init` should take a file for this task's data without being told."""
        return False

    def rules_out_others(self, sample: FileSample) -> bool:
        """Whether a file that it recognizes is its own, though others recognize it too. It may raise, to ask."""
        return False

    def starter(self, sample: FileSample) -> Starter:
        raise ConfigurationError("This task has no starter config. Begin with one of those in training_config/.")

    def input_of(self, instance: Instance) -> Any:
        """What `evaluate` shows as the `input`."""
        return input_of(instance, self._is_gold)

    def gold_of(self, instance: Instance) -> Any:
        """What `evaluate` shows as the `gold` answer."""
        written = (metadata_of(instance).get(key) for key in self.gold_metadata)
        return next(filter(None, written), None) or gold_of(instance, self._is_gold)

    def origin_of(self, instance: Instance) -> str:
        """The same for instances that must not be on both sides of a split."""
        return origin_of(instance, self._is_gold)

    def compare(self, example: JsonDict, labels: Sequence[str]) -> Comparison | None:
        """For `report`. `example` is a line that `evaluate` writes, and `labels` are all that the model knows."""
        return None

    def _is_gold(self, name: str, field: Field[Any]) -> bool:
        return name in self.gold_fields or (self.every_label_is_gold and _is_label(field))


def _is_label(field: Field[Any]) -> bool:
    return isinstance(field, fields.LabelField | fields.MultiLabelField | fields.SequenceLabelField)


@Task.register(DEFAULT_TASK)
class UnnamedTask(Task):
    """The task of a reader or a model that names none in `for_task`. It goes by AllenNLP's usual names."""

    every_label_is_gold = True
