"""What the models that generate sequences have in common."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from allentrain.metrics import BLEU, ROUGE, Average
from allentrain.models.shown import shown


def until_end(predictions: Tensor, scores: Tensor, end_index: int) -> list[list[list[int]]]:
    """Each input's sequences from a beam search, without their end tokens and without runners-up that are missing."""
    counts = (scores > -torch.inf).sum(1).clamp(min=1).tolist()
    beams = zip(predictions.tolist(), counts, strict=True)
    return [[list(takewhile(end_index.__ne__, ids)) for ids in beam[:count]] for beam, count in beams]


def readable_beams(best_key: str, beams: list[list[Any]], scores: Tensor) -> dict[str, Any]:
    """Each input's best sequence under `best_key`, and the sequences that are shown with their scores."""
    beams = [beam[: shown().top_k] for beam in beams]
    own_scores = [row[: len(beam)] for row, beam in zip(scores.tolist(), beams, strict=True)]
    return {best_key: [beam[0] for beam in beams], "beams": beams, "scores": own_scores}


class GenerationScores(torch.nn.Module):
    """BLEU, ROUGE and exact match, of texts or of lists of tokens. A module, so that its metrics are found."""

    def __init__(self, bleu_ngram_weights: Sequence[float] | None = (0.25,) * 4) -> None:
        super().__init__()
        self._overlaps: list[ROUGE | BLEU] = [ROUGE()]
        if bleu_ngram_weights:
            self._overlaps.append(BLEU(bleu_ngram_weights))
        self._exact_match = Average()

    def forward(self, predictions: Sequence[Any], targets: Sequence[Any]) -> None:
        for metric in self._overlaps:
            metric(predictions, targets)
        for predicted, target in zip(predictions, targets, strict=True):
            self._exact_match(float(predicted == target))

    def get_metrics(self, reset: bool) -> dict[str, float]:
        overlaps = {name: value for metric in self._overlaps for name, value in metric.get_metric(reset).items()}
        return {"exact_match": self._exact_match.get_metric(reset), **overlaps}
