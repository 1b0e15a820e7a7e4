"""The span of a text that answers a question."""

from typing import override

from allentrain.data.formats.sample import FileSample
from allentrain.data.task import Starter, Task

PRETRAINED_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
"""Small, and already trained on SQuAD's English questions."""
_TRAINER = {
    "optimizer": {"type": "adamw", "lr": 3e-5, "weight_decay": 0.01},
    "num_epochs": 2,
    "patience": None,
    "learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 0.1},
    "grad_norm": 1.0,
}


@Task.register("question_answering")
class QuestionAnswering(Task):
    """The span of a context that answers a question."""

    gold_roles = ("labels",)
    gold_fields = ("answer_span",)
    gold_metadata = ("answers",)
    predictor = "transformer_qa"

    @override
    def starter(self, sample: FileSample) -> Starter:
        from allentrain.tasks.question_answering.readers import read_questions

        questions = read_questions(sample.path, sample.encoding)
        reader = {"type": "transformer_squad", "transformer_model_name": PRETRAINED_MODEL}
        model = {
            "type": "transformer_qa",
            "transformer_model_name": PRETRAINED_MODEL,
            "allow_no_answer": not all(question.get("answers") for question in questions),
        }
        return Starter(reader, model, "+per_instance_f1", data_loader={"batch_size": 8}, trainer=_TRAINER)
