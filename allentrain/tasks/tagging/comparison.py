"""A sentence's predicted tags beside its gold ones."""

from collections.abc import Iterable

import torch

from allentrain.common import JsonDict
from allentrain.common.tag_schemes import OUTSIDE, as_meant, split_tag, tags_to_spans
from allentrain.data.task import Comparison, Marked, Mistake

Span = tuple[str, tuple[int, int]]


def compare_tags(gold: list[str], prediction: JsonDict, are_spans: bool) -> Comparison:
    """Scores are of whole spans, and confusions of tokens."""
    predicted = prediction["tags"]
    gold_spans = _spans(gold, are_spans)
    predicted_spans = _spans(predicted, are_spans)
    confusions = list(zip(_kinds(gold, are_spans), _kinds(predicted, are_spans), strict=True))
    wrong = set(gold_spans) ^ set(predicted_spans)
    if not wrong:
        return Comparison(gold_spans, predicted_spans, confusions, None)

    def marked(spans: list[Span]) -> Marked:
        return _marked(prediction["words"], [span for span in spans if are_spans or span in wrong])

    mistake = Mistake(_confidence(gold, prediction), "", marked(gold_spans), marked(predicted_spans))
    return Comparison(gold_spans, predicted_spans, confusions, mistake)


def _spans(tags: list[str], are_spans: bool) -> list[Span]:
    return tags_to_spans(as_meant(tags)) if are_spans else [(tag, (place, place)) for place, tag in enumerate(tags)]


def _kinds(tags: list[str], are_spans: bool) -> list[str]:
    if not are_spans:
        return tags
    return list(map(_kind, as_meant(tags)))


def _kind(tag: str) -> str:
    """Its label or, in a scheme without labels, its prefix."""
    if tag == OUTSIDE:
        return tag
    _, label = split_tag(tag)
    return label or tag[0]


def _confidence(gold: list[str], prediction: JsonDict) -> float:
    """How sure the network was of its likeliest tag, at the wrong token where it was the least sure."""
    wrong = [place for place, tag in enumerate(prediction["tags"]) if tag != gold[place]]
    probabilities = torch.tensor(prediction["logits"])[wrong].softmax(1)
    return float(probabilities.amax(1).min())


def _marked(words: list[str], spans: Iterable[Span]) -> Marked:
    stretches: Marked = []
    done = 0
    for label, (first, last) in spans:
        stretches.append((" ".join(words[done:first]), None))
        done = last + 1
        stretches.append((" ".join(words[first:done]), label))
    return [*stretches, (" ".join(words[done:]), None)]
