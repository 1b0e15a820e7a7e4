"""New vectors like those of the data."""

from allentrain.data.task import Task


@Task.register("vector_generation")
class VectorGeneration(Task):
    """Vectors that cannot be told from the data's. No input has one right answer."""

    gold_roles = gold_fields = ()
