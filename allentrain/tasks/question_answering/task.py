"""The span of a text that answers a question."""

from allentrain.data.task import Task


@Task.register("question_answering")
class QuestionAnswering(Task):
    """The span of a context that answers a question."""

    gold_roles = ("labels",)
    gold_fields = ("answer_span",)
    gold_metadata = ("answers",)
    predictor = "transformer_qa"
