"""Learning from unlabelled data: the parts of the `semi_supervised` trainer."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.unlabelled.constraints import Constraints
    from allentrain.training.unlabelled.distributions import Distribution, read_distributions
    from allentrain.training.unlabelled.objective import UnlabelledObjective
    from allentrain.training.unlabelled.rules import Rule
    from allentrain.training.unlabelled.streams import Mixer, Mixing, Stream, StreamGroup
    from allentrain.training.unlabelled.teachers import MeanTeacher, PseudoLabels, TeacherObjective
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "Constraints",
    "Distribution",
    "MeanTeacher",
    "Mixer",
    "Mixing",
    "PseudoLabels",
    "Rule",
    "Stream",
    "StreamGroup",
    "TeacherObjective",
    "UnlabelledObjective",
    "read_distributions",
]
