"""The right candidate for a query."""

from allentrain.data.task import Task


@Task.register("retrieval")
class Retrieval(Task):
    """The right candidate for each query. A candidate is an input too, as it can be encoded alone."""

    gold_roles = gold_fields = ()
    predictor = "retrieval"
