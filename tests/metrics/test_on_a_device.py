"""A metric waits for a device only when it is read."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common.config.built_in import BUILT_IN
from allentrain.common.tag_schemes import PREFIXES, tags_to_spans
from allentrain.data import Vocabulary
from allentrain.metrics import Metric, SpanBasedF1Measure
from allentrain.metrics import metric as base
from allentrain.nn.host import to_device
from allentrain.nn.waits import refusing_waits
from tests.metrics import batches

OF_TEXTS = {"bleu", "rouge", "squad"}


def test_every_metric_of_tensors_has_a_batch():
    built_in = {name for names in BUILT_IN["Metric"].values() for name in names.split()}
    assert built_in - OF_TEXTS == batches.ARGUMENTS.keys()


@pytest.mark.parametrize("name", batches.ARGUMENTS)
def test_counting_waits_for_nothing_even_after_a_resume(name):
    metric = batches.new_metric(name)
    metric(*batches.ARGUMENTS[name])
    metric.load_state_dict(metric.state_dict())
    sent = [tensor.to("meta") for tensor in batches.ARGUMENTS[name]]
    with refusing_waits():
        metric(*sent)
        metric(*sent)
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        metric.get_metric()


class Total(Metric):
    def __init__(self):
        self.add_state("seen", [])

    def __call__(self, number):
        self.defer(self.count, to_device(torch.tensor(number), torch.device("meta")))

    def count(self, tensor):
        self.seen.append(int(tensor))

    def compute(self):
        return list(self.seen)


def test_few_batches_are_deferred_and_none_is_lost_or_counted_twice():
    metric = Total()
    for number in range(20):
        metric(number)
    assert metric.seen == list(range(20 - base.MAX_DEFERRED))
    saved = metric.state_dict()
    metric(20)
    assert metric.get_metric() == list(range(21))
    metric(21)
    metric.load_state_dict(saved)
    assert metric.get_metric() == list(range(20))
    metric(22)
    metric.reset()
    assert metric.get_metric() == []


@given(st.sampled_from(sorted(PREFIXES)), st.integers(0, 2**32), st.sampled_from([None, ["A"]]))
def test_a_batchs_spans_are_those_of_each_sentence(scheme, seed, ignored):
    tags = ["O", *(f"{prefix}-{label}" for prefix in dict.fromkeys(PREFIXES[scheme]) for label in "AB")]
    vocab = Vocabulary()
    vocab.add_tokens_to_namespace(tags, "tags")
    generator = torch.Generator().manual_seed(seed)
    gold, noise = torch.randint(len(tags), (2, 6, 5), generator=generator)
    predicted = gold.where(torch.rand(6, 5, generator=generator) < 0.8, noise)
    mask = torch.arange(5) < torch.randint(6, (6, 1), generator=generator)
    whole = SpanBasedF1Measure(vocab, "tags", ignored, scheme)
    by_sentence = SpanBasedF1Measure(vocab, "tags", ignored, None, lambda own, _: tags_to_spans(own, scheme, ignored))
    for metric in (whole, by_sentence):
        metric.count(predicted, gold.where(mask, -100), mask)
    assert whole.state_dict() == by_sentence.state_dict()
