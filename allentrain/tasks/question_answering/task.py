"""The span of a text that answers a question."""

from typing import override

from allentrain.common import JsonDict
from allentrain.data.formats.opening import open_source
from allentrain.data.formats.sample import SAMPLE_SIZE, FileSample
from allentrain.data.formats.source import Layout
from allentrain.data.task import Starter, Task

PRETRAINED_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
"""Small, and already trained on SQuAD's English questions."""
MULTILINGUAL_MODEL = "google-bert/bert-base-multilingual-cased"
"""For other scripts, most of whose characters are unknown to the English model."""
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
    def recognizes(self, sample: FileSample) -> bool:
        from allentrain.tasks.question_answering.questions import holds_questions

        return holds_questions(sample)

    @override
    def rules_out_others(self, sample: FileSample) -> bool:
        return sample.label_column is None

    @override
    def starter(self, sample: FileSample) -> Starter:
        from allentrain.tasks.question_answering.questions import has_no_answer, read_questions

        source = open_source(sample.path, Layout(sample.encoding, sheet=sample.sheet))
        questions = [question for _, question in read_questions(source, labelled=True) if isinstance(question, dict)]
        name = PRETRAINED_MODEL if _are_in_latin_script(questions) else MULTILINGUAL_MODEL
        reader: JsonDict = {"type": "transformer_squad", "transformer_model_name": name}
        if sample.sheet is not None:
            reader["sheet"] = sample.sheet
        model = {
            "type": "transformer_qa",
            "transformer_model_name": name,
            "allow_no_answer": any(map(has_no_answer, questions)),
        }
        return Starter(reader, model, "+per_instance_f1", data_loader={"batch_size": 8}, trainer=_TRAINER)


def _are_in_latin_script(questions: list[JsonDict]) -> bool:
    text = "".join(str(question.get("question")) for question in questions[:SAMPLE_SIZE])
    letters = list(filter(str.isalpha, text))
    return 2 * sum(map(str.isascii, letters)) >= len(letters)
