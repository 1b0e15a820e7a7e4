from allentrain.tasks import Comparison, Starter, Task


@Task.register("spelling")
class Spelling(Task):
    """Which of two spellings is right."""

    gold_roles = ("right",)
    gold_fields = ("first_is_right",)
    predictor = "spelling"

    def recognizes(self, sample):
        return all("/" in line and "=>" in line for line in sample.lines)

    def starter(self, sample):
        return Starter({"type": "spelling"}, {"type": "spelling", "size": 8}, "+accuracy")

    def gold_of(self, instance):
        return "first" if instance["first_is_right"].tensor else "second"

    def compare(self, example, labels):
        text = " or ".join(example["input"].values())
        return Comparison.of_labels(text, example["gold"], example["choice"], example["confidence"])
