"""The sharding options give the answer of one process, as they would if they did nothing. These count what is held."""

import pytest

from allentrain.training import TrainerCallback
from tests import samples
from tests.distributed.test_same_answer import needs_deepspeed
from tests.ranks import on_ranks


def numbers_in(tensor):
    local = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    return local.numel() if local.untyped_storage().nbytes() else 0


class Holdings(TrainerCallback):
    """The share of the model's size that this process holds, of each kind of thing."""

    def on_start(self, trainer, **kwargs):
        self.size, self.shares = sum(weight.numel() for weight in trainer.model.parameters()), {}

        def note(*_):
            if trainer.model.training:
                self.shares["in_a_pass"] = self.share_of(trainer.model.parameters())

        trainer.model._classification_layer.register_forward_hook(note)

    def on_batch_end(self, trainer, *args, **kwargs):
        zero = getattr(trainer.engine, "_zero", None)  # DeepSpeed steps an optimizer of its own.
        optimizer = trainer.optimizer if zero is None else zero.optimizer
        moments = [state["exp_avg"] for state in optimizer.state.values() if "exp_avg" in state]
        self.shares |= {"moments": self.share_of(moments), "weights": self.share_of(trainer.model.parameters())}

    def share_of(self, tensors):
        return sum(map(numbers_in, tensors)) / self.size


def holdings(params):
    trainer = samples.build_trainer(params)
    trainer.callbacks.append(counted := Holdings())
    trainer.train()
    return counted.shares


UNITS = {"type": "fsdp", "units": ["encoder$", "embedder$"]}


@pytest.mark.parametrize(
    ("engine", "moments", "weights", "in_a_pass"),
    [
        ({"type": "ddp"}, 1, 1, 1),
        ({"type": "ddp", "shard_optimizer": True}, 0.5, 1, 1),
        ({"type": "fsdp"}, 0.5, 0.5, 1),
        (UNITS, 0.5, 0.5, 0),
        (UNITS | {"reshard_after_forward": False}, 0.5, 0.5, 1),
        pytest.param({"type": "deepspeed"}, 0.5, 1, 1, marks=needs_deepspeed),
    ],
)
def test_each_of_two_processes_holds_its_share(data, engine, moments, weights, in_a_pass):
    params = samples.config(data, overrides={"trainer.engine": engine, "trainer.max_steps": 1})
    for shares in on_ranks(2, holdings, params):
        assert shares == pytest.approx({"moments": moments, "weights": weights, "in_a_pass": in_a_pass}, abs=0.1)
