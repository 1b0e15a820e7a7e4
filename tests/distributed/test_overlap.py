"""`ddp` sends gradients during the backward pass where it can, and after it otherwise, with the same answer."""

import time
import weakref
from functools import partial
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

from allentrain import distributed
from allentrain.data import Vocabulary
from allentrain.distributed import DistributedError, Processes, run_on_processes
from allentrain.models import Model
from allentrain.testing import assert_resumes_exactly
from allentrain.training import GradientDescentTrainer, TrainerCallback
from allentrain.training.engines import overlap
from allentrain.training.engines.backward_graph import look_ahead
from tests import pretrained
from tests.ranks import assert_close, on_ranks, trained

WORDS = 20_000
WIDTH = 16


class Network(Model):
    """A batch's `way` says what is odd about its pass. The table is large enough to be sent by rows."""

    def __init__(self, inner=WIDTH):
        super().__init__(Vocabulary())
        torch.manual_seed(0)
        # Not in the order of their use, so that buckets sorted by the first pass would differ.
        self.last = nn.Linear(inner, 1)
        self.table = nn.Embedding(WORDS, WIDTH)
        self.first = nn.Linear(WIDTH, inner)
        self.layers = nn.Sequential(*(nn.Linear(inner, inner) for _ in range(4)))
        self.rare = nn.Parameter(torch.ones(4, inner))
        self.idle = nn.Parameter(torch.ones(3))

    def forward(self, ids, way):
        (way,) = set(way)
        hidden = self.table(ids)
        if way == "table_only":
            return {"loss": hidden.square().mean()}
        if way == "tied":
            hidden = hidden + (hidden @ self.table.weight.T).logsumexp(1, keepdim=True) / 10
        hidden = self.first(hidden).tanh()
        if way == "reentrant":
            hidden = checkpoint(self.layers, hidden, use_reentrant=True)
        if way == "checkpointed":
            hidden = checkpoint(self.layers, hidden, use_reentrant=False)
        if way in ("rare", "sparse"):
            hidden = hidden * nn.functional.embedding(ids % 4, self.rare, sparse=way == "sparse")
        if way == "dead_end":
            hidden = DeadEnd.apply(hidden, self.idle)
        if way != "shallow":
            hidden = self.layers(hidden)
        loss = (self.last(hidden) - 1).square().mean()
        return {
            "loss": loss * torch.inf if way == "infinite" else loss,
            "loss_weight": len(ids) * (way != "weightless"),
        }


class DeadEnd(torch.autograd.Function):
    """Stands for a function of ours that gives one of its inputs no gradient."""

    __module__ = "allentrain.modules"
    forward = staticmethod(lambda context, hidden, other: hidden.clone())
    backward = staticmethod(lambda context, gradient: (gradient, None))


class Thawing(TrainerCallback):
    def on_batch_start(self, trainer, group):
        trainer.model.first.requires_grad_(trainer.progress.step % 2 == 1)


class FreezingWhereThereIsData(TrainerCallback):
    def on_batch_start(self, trainer, group):
        trainer.model.first.requires_grad_(not group)


class OwnBackward(TrainerCallback):
    def on_backward(self, trainer, batch_outputs, backward_called, **kwargs):
        batch_outputs["loss"].backward()
        return True


class Probing(TrainerCallback):
    """Makes a backward pass between updates, as a plot of saliency does."""

    def on_batch_end(self, trainer, group, updates):
        if distributed.is_primary():
            trainer.model(torch.tensor([1]), ["rare"])["loss"].backward()
            trainer.model.zero_grad()


class Converting(TrainerCallback):
    def on_batch_end(self, trainer, group, updates):
        trainer.model.double().float()


class Recording(TrainerCallback):
    """For each update, the names of the parameters with a gradient, and whether any bucket was sent by the wrapper."""

    def __init__(self):
        super().__init__()
        self.names, self.routes, self.buckets = [], "", 0

    def on_update(self, trainer, update):
        self.names.append([name for name, weight in trainer.model.named_parameters() if weight.grad is not None])
        self.routes += "D" if self.buckets else "a"
        self.buckets = 0


def build(ways, run=None, inner=WIDTH, **settings):
    generator = torch.Generator().manual_seed(0)
    sizes = [2 + index % 3 for index in range(len(ways))]
    batches = [
        {"ids": torch.randint(WORDS, (size,), generator=generator), "way": [way] * size}
        for size, way in zip(sizes, ways, strict=True)
    ]
    # With these, a gradient of zeros moves a parameter, and none does not.
    optimizer = {"type": "sgd", "lr": 0.02, "momentum": 0.9, "weight_decay": 0.1}
    config = {"optimizer": optimizer, "num_epochs": 2, "cuda_device": -1, "seed": 1} | settings
    objects = {"callbacks": config.pop("callbacks", []), "serialization_dir": run}
    return GradientDescentTrainer.from_params(config, model=Network(inner), data_loader=batches, **objects)


def train(ways, callback=TrainerCallback, accumulation=1, **settings):
    """Two processes' work, on however many there are."""
    record = Recording()
    send = overlap._sum_bucket

    def counting(state, bucket):
        record.buckets += 1
        return send(state, bucket)

    steps = accumulation * 2 // distributed.world_size()
    trainer = build(ways.split(), callbacks=[callback(), record], num_gradient_accumulation_steps=steps, **settings)
    with patch.object(overlap, "_sum_bucket", counting):
        trainer.train()
    return dict(trainer.model.state_dict()), record.names, record.routes


SEVERAL = {"a": {"parameters": ["^last"]}, "b": {"parameters": ["^(?!last)"]}}
FIVE = "plain plain plain plain plain"
# Each update of an epoch is sent During the pass or after it. Batches go to the two processes in turn.
CASES = {
    "a process without a batch": ("DDD", FIVE, {}),
    "accumulation": ("DD", "rare plain plain plain plain plain plain", {"accumulation": 2}),
    "a weightless last batch": (
        "Da",
        "rare plain weightless plain plain plain weightless weightless",
        {"accumulation": 2},
    ),
    "weightless batches": ("DaD", "weightless plain weightless weightless plain weightless", {}),
    "a parameter that one process uses": ("DDD", "rare plain plain plain plain rare", {}),
    "a pass that reaches only the table": ("DaD", "table_only plain table_only table_only plain", {}),
    "a table that is also the output layer": ("DD", "tied plain tied tied", {}),
    "most parameters idle": ("aD", "shallow shallow shallow plain", {}),
    "a gradient that never comes": ("DD", "dead_end plain dead_end dead_end", {}),
    "a sparse gradient": ("DaD", "plain plain rare sparse plain", {}),
    "a sparse gradient from an earlier batch": ("aD", "sparse rare plain plain plain", {"accumulation": 2}),
    "checkpointing": ("DaD", "checkpointed plain plain reentrant plain", {}),
    "a skipped update": ("DDD", "plain plain plain infinite plain", {}),
    "freezing that changes": ("DDD", FIVE, {"callback": Thawing}),
    "freezing that differs": ("DDa", FIVE, {"callback": FreezingWhereThereIsData}),
    "a callback's own backward pass": ("aaa", FIVE, {"callback": OwnBackward}),
    "a backward pass between updates": ("DDD", FIVE, {"callback": Probing}),
    "a model that is converted": ("DDD", FIVE, {"callback": Converting}),
    "several optimizers": ("aaa", FIVE, {"optimizers": SEVERAL}),
    "a sharded optimizer": ("DDD", FIVE, {"engine": {"type": "ddp", "shard_optimizer": True}}),
    "a loss scale that overflows": ("DDD", FIVE, {"precision": "fp16"}),
}


def train_every_case():
    return {name: train(ways, **settings) for name, (_, ways, settings) in CASES.items()}


@pytest.fixture(scope="module")
def on_two():
    return on_ranks(2, train_every_case)


@pytest.mark.parametrize("case", CASES)
def test_either_way_two_processes_equal_one(on_two, case):
    routes, ways, settings = CASES[case]
    weights, names, _ = train(ways, **settings)
    first, second = (results[case] for results in on_two)
    torch.testing.assert_close(first[0], second[0], rtol=0, atol=0)
    torch.testing.assert_close(first[0], weights, rtol=0, atol=1e-6)
    assert first[1:] == second[1:] == (names, routes * 2)
    assert torch.equal(weights["idle"], torch.ones(3))
    assert not torch.equal(weights["last.weight"], Network().last.weight)


def events_of_an_update():
    """In order: the bytes of each all-reduce of gradients, and "done" when the first layer has its own."""
    trainer = build(["plain"] * 2, inner=512, num_epochs=1)
    events = []
    all_reduce = dist.all_reduce

    def noting(tensor, *arguments, **options):
        if tensor.dtype == torch.float32:
            events.append(tensor.nbytes)
        return all_reduce(tensor, *arguments, **options)

    trainer.model.first.weight.register_hook(lambda gradient: events.append("done"))
    with patch.object(dist, "all_reduce", noting):
        trainer.train()
    return events


def test_gradients_leave_before_the_pass_is_over_and_a_table_sends_only_its_used_rows():
    events = on_ranks(2, events_of_an_update)[0]
    assert sum(events[: events.index("done")]) > 2 * 2**20
    assert events[-1] == 5 * WIDTH * 4


def test_a_resume_on_three_processes_is_exact(tmp_path):
    """The sum of three numbers depends on their order, and that on their place in a bucket."""
    on_ranks(3, assert_resumes_exactly, partial(build, ["plain"] * 5, inner=512), tmp_path)


def wrappers_alive():
    """After each update in which freezing changes, and at the end."""
    wrappers = weakref.WeakSet()
    counts = []
    wrap = overlap.DistributedDataParallel

    def noting(*arguments, **options):
        wrappers.add(wrapper := wrap(*arguments, **options))
        return wrapper

    class Counting(Thawing):
        def on_update(self, trainer, update):
            counts.append(len(wrappers))

    trainer = build(["plain"] * 4, callbacks=[Counting()])
    with patch.object(overlap, "DistributedDataParallel", noting):
        trainer.train()
    return [*counts, len(wrappers)]


def test_buckets_are_freed_when_freezing_changes_and_when_training_ends():
    assert on_ranks(2, wrappers_alive)[0] == [1, 1, 1, 1, 0]


def stall_inside_the_backward_pass():
    trainer = build(["plain"] * 2)
    if not distributed.is_primary():
        trainer.model.first.weight.register_hook(lambda gradient: time.sleep(600))
    trainer.train()


def test_a_process_that_stalls_inside_the_exchange_ends_the_job():
    with pytest.raises(DistributedError, match="Rank 0 waited 10 seconds"):
        run_on_processes(stall_inside_the_backward_pass, 2, Processes([-1, -1], timeout_seconds=10))


def trained_with_overlap(params, run):
    with patch.object(overlap, "DistributedDataParallel", wraps=overlap.DistributedDataParallel) as wrap:
        return trained(params, run), wrap.call_count


def test_bert_overlaps_and_its_unused_pooler_is_not_decayed(data, tiny, tmp_path):
    optimizer = {"type": "sgd", "lr": 0.05, "weight_decay": 0.1}
    params = pretrained.classifier(data, tiny("bert"), {"trainer.optimizer": optimizer})
    expected = trained(params.with_overrides({"trainer.num_gradient_accumulation_steps": 2}), tmp_path / "one")
    result, wrappers = on_ranks(2, trained_with_overlap, params, tmp_path / "two")[1]
    assert_close(result, expected)
    assert wrappers == 1


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "look_up",
    [
        lambda weight, ids, sparse: nn.functional.embedding(ids, weight, sparse=sparse),
        lambda weight, ids, sparse: nn.functional.embedding_bag(ids, weight, sparse=sparse),
        lambda weight, ids, sparse: weight.gather(0, ids, sparse_grad=sparse),
    ],
)
def test_the_graph_tells_of_each_kind_of_sparse_gradient(look_up, sparse):
    weight = nn.Parameter(torch.ones(3, 2))
    value = look_up(weight, torch.tensor([[0, 1]]), sparse).sum()
    assert look_ahead(value) == ({weight}, not sparse)
    value.backward()
    assert weight.grad.is_sparse == sparse


def test_the_graph_of_a_compiled_model_is_plain():
    layer = nn.Linear(2, 1)
    value = torch.compile(layer, backend="aot_eager")(torch.ones(2)).sum()
    assert look_ahead(value) == (set(layer.parameters()), True)
