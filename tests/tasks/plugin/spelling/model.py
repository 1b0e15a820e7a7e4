import torch

from allentrain.metrics import BooleanAccuracy
from allentrain.models import Model


@Model.register("spelling")
class SpellingModel(Model):
    """Scores a spelling by its letters.

    Args:
        size: The length of a letter's vector.
    """

    for_task = "spelling"

    def __init__(self, vocab, size: int):
        super().__init__(vocab)
        self.letters = torch.nn.EmbeddingBag(vocab.get_vocab_size(), size, mode="sum", padding_idx=0)
        torch.nn.init.zeros_(self.letters.weight)
        self.accuracy = BooleanAccuracy()

    def forward(self, first, second, first_is_right=None):
        lead = (self.letters(first["tokens"]["tokens"]) - self.letters(second["tokens"]["tokens"])).sum(1)
        outputs = {"choice": ["first" if ahead else "second" for ahead in lead > 0], "confidence": lead.abs().sigmoid()}
        if first_is_right is not None:
            self.accuracy(lead > 0, first_is_right.bool())
            outputs["loss"] = torch.nn.functional.binary_cross_entropy_with_logits(lead, first_is_right)
        return outputs

    def get_metrics(self, reset=False):
        return {"accuracy": self.accuracy.get_metric(reset)}
