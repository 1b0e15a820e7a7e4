import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from transformers import Adafactor

from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.models import Model
from allentrain.testing import assert_resumes_exactly
from allentrain.training import GradientDescentTrainer
from allentrain.training.optimizers import Optimizer
from tests import samples
from tests.training.recording import Layers, build, record

TORCH = [
    ("adadelta", torch.optim.Adadelta, {"lr": 0.5, "rho": 0.8, "eps": 1e-3, "weight_decay": 0.1}),
    ("adagrad", torch.optim.Adagrad, {"lr": 0.1, "lr_decay": 0.2, "weight_decay": 0.1, "eps": 0.01}),
    ("adam", torch.optim.Adam, {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True}),
    ("adamax", torch.optim.Adamax, {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.1}),
    ("adamw", torch.optim.AdamW, {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.2, "amsgrad": True}),
    ("averaged_sgd", torch.optim.ASGD, {"lr": 0.1, "lambd": 0.3, "alpha": 0.5, "t0": 2, "weight_decay": 0.1}),
    ("dense_sparse_adam", torch.optim.Adam, {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01}),
    ("huggingface_adafactor", Adafactor, {"clip_threshold": 0.5, "decay_rate": -0.3}),
    ("huggingface_adamw", torch.optim.AdamW, {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.2}),
    ("rmsprop", torch.optim.RMSprop, {"lr": 0.1, "alpha": 0.6, "eps": 0.01, "momentum": 0.3, "centered": True}),
    ("sgd", torch.optim.SGD, {"lr": 0.1, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
]


@pytest.mark.parametrize(("name", "oracle", "settings"), TORCH, ids=[row[0] for row in TORCH])
def test_steps_match_torch_when_parameters_join_late_or_sit_out(name, oracle, settings):
    torch.manual_seed(0)
    ours = torch.nn.Linear(37, 3)
    theirs = deepcopy(ours)
    optimizer = Optimizer.from_params({"type": name, **settings}, model_parameters=list(ours.named_parameters()))
    reference = oracle(theirs.parameters(), **({} if oracle is Adafactor else {"foreach": False}), **settings)
    for step in range(6):
        gradients = torch.randn(3, 37), None if step in (0, 1, 4) else torch.randn(3)
        for module, each in ((ours, optimizer), (theirs, reference)):
            module.weight.grad, module.bias.grad = deepcopy(gradients)
            each.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    if name == "averaged_sgd":  # `t0` shows only in the average.
        torch.testing.assert_close(optimizer.state[ours.weight]["ax"], reference.state[theirs.weight]["ax"])


class Lookup(Model):
    """Looks up the rows in `x`. The gradient of the table is sparse."""

    def __init__(self, sparse=True):
        super().__init__(Vocabulary())
        self.table = torch.nn.Embedding.from_pretrained(torch.linspace(-1, 1, 8).view(4, 2), False, sparse=sparse)
        self.head = torch.nn.Parameter(torch.tensor([0.5, -2.0]))

    def forward(self, x):
        return {"loss": (self.table(x.long()) @ self.head - 1).square().mean()}


ROWS = [[0, 1, 1], [2, 1, 2], [0, 0, 0], [1, 2, 0]]
MULTI = {
    "type": "multi",
    "optimizers": {"default": {"type": "adam", "lr": 0.1}, "rows": {"type": "sparse_adam", "lr": 0.1}},
    "parameter_groups": [[["table"], {"optimizer_name": "rows"}]],
}


@pytest.mark.parametrize("optimizer", [{"type": "sgd", "lr": 0.1, "momentum": 0.5}, {"type": "adagrad", "lr": 0.1}])
@pytest.mark.parametrize("accumulation", [1, 2])
def test_sparse_gradients_are_clipped_and_applied_like_dense_ones(optimizer, accumulation):
    settings = {"grad_norm": 2.0, "grad_clipping": 1.0, "num_gradient_accumulation_steps": accumulation}
    sparse, dense = (record(ROWS, Lookup(each), optimizer=optimizer, **settings) for each in (True, False))
    torch.testing.assert_close(sparse.weights, dense.weights, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("optimizer", [{"type": "dense_sparse_adam", "lr": 0.1}, MULTI])
def test_mixed_gradients_go_to_adam_and_sparse_adam(optimizer):
    model = Lookup()
    oracles = [torch.optim.SparseAdam([model.table.weight], 0.1), torch.optim.Adam([model.head], 0.1)]
    for epoch in range(2):
        for rows in ROWS:
            model.zero_grad()
            model(torch.tensor([rows]))["loss"].backward()
            for oracle in oracles:
                oracle.param_groups[0]["lr"] = 0.1 * 0.5**epoch
                oracle.step()
    halving = {"type": "exponential", "gamma": 0.5}
    run = record(ROWS, Lookup(), optimizer=optimizer, learning_rate_scheduler=halving, num_epochs=2)
    torch.testing.assert_close(run.trainer.model.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("optimizer", "complaint"),
    [
        ("adam", "table.weight has a sparse gradient"),
        ({"type": "sgd", "lr": 1, "weight_decay": 0.1}, "table.weight has a sparse gradient"),
        ("sparse_adam", "head has a dense gradient"),
    ],
)
def test_a_gradient_of_the_wrong_layout_names_the_parameter_and_the_remedy(optimizer, complaint):
    with pytest.raises(ConfigurationError, match=f"(?s){complaint}.*dense_sparse_adam"):
        record(ROWS, Lookup(), optimizer=optimizer)


DENSE = [{"type": name, **settings} for name, _, settings in TORCH] + [
    {"type": "huggingface_adamw", "lr": 0.1, "correct_bias": False},
    {"type": "huggingface_adafactor", "beta1": 0.5},
]
SPARSE = [MULTI, {"type": "dense_sparse_adam"}, {"type": "adagrad"}, {"type": "sgd", "lr": 0.1, "momentum": 0.5}]


@pytest.mark.parametrize(("optimizer", "sparse"), [(each, False) for each in DENSE] + [(each, True) for each in SPARSE])
def test_every_optimizer_resumes_exactly(optimizer, sparse, tmp_path):
    def trainer(run):
        return build(ROWS, Lookup(sparse), optimizer=optimizer, serialization_dir=run)

    assert assert_resumes_exactly(trainer, tmp_path) == 4


def grouped(*groups):
    return {"type": "sgd", "lr": 1.0, "parameter_groups": list(groups)}


def test_groups_have_their_own_options_and_can_be_frozen():
    optimizer = grouped([["^bottom$"], {"requires_grad": False}], [["mid"], {"lr": 0.25}])
    assert record([[1, 1, 1]], Layers(), optimizer=optimizer).weights == [[0, -0.25, -1]]


@pytest.mark.parametrize(
    ("groups", "complaint"),
    [
        ([[["botom"], {}]], "(?s)matches no parameter.*Did you mean bottom"),
        ([[["top"], {}], [["o"], {}]], r"top matches both \['top'\] and \['o'\]"),
        ([[["("], {}]], "not a regular expression"),
        ([[["top"], {"weight_decy": 0}]], "Did you mean weight_decay"),
        ([[["top"], {"lr": "0.1"}]], "cannot set lr to '0.1'"),
        ([[["top"], {"lr": -1}]], "cannot set lr to -1"),
        ([[["top"], {"requires_grad": "false"}]], "cannot set requires_grad"),
    ],
)
def test_a_mistake_in_a_group_is_refused(groups, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        build([[1, 1, 1]], Layers(), optimizer=grouped(*groups))


def test_one_idle_regex_among_several_is_logged(caplog):
    run = record([[1, 1, 1]], Layers(), optimizer=grouped([["top", "LayerNorm"], {"lr": 2}]))
    assert run.weights == [[-1, -1, -2]]
    assert "No parameter matches 'LayerNorm'" in caplog.text


def test_a_group_may_match_only_frozen_parameters(caplog):
    run = record([[1, 1, 1]], Layers(), optimizer=grouped([["bottom"], {"lr": 2}]), no_grad=["bottom"])
    assert run.weights == [[0, -1, -1]]
    assert "No parameter matches" not in caplog.text


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"optimizers": {"rows": "sparse_adam"}}, "head needs an optimizer named 'default'"),
        ({"optimizers": MULTI["optimizers"] | {"spare": "adam"}}, "No parameter group has the optimizer_name 'spare'"),
        ({"parameter_groups": [[["table"], {"optimizer_name": "rows", "momentum": 1}]]}, "this optimizer lacks"),
    ],
)
def test_multi_refuses_groups_and_optimizers_that_do_not_pair_up(changes, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        build(ROWS, Lookup(), optimizer=MULTI | changes)


def test_adafactor_takes_either_a_rate_or_relative_steps():
    with pytest.raises(ConfigurationError, match="relative_step to false"):
        build([[1]], optimizer={"type": "huggingface_adafactor", "lr": 0.1})
    with pytest.raises(ConfigurationError, match="sets its own rate"):
        build([[1]], optimizer="huggingface_adafactor", learning_rate_scheduler="constant")


def test_a_ready_made_torch_optimizer_is_used_as_it_is():
    model = Layers()
    run = record([[1, 1, 1]], model, optimizer=torch.optim.SGD([model.top, model.middle], lr=0.5))
    assert run.weights == [[0, -0.5, -0.5]]


def test_an_optimizer_of_another_model_is_refused():
    with pytest.raises(ConfigurationError, match="not the model's"):
        GradientDescentTrainer(Layers(), torch.optim.SGD(Layers().parameters(), lr=1), cuda_device=-1)


def test_training_and_resuming_do_not_import_the_compiler(tmp_path):
    program = (
        "import sys; from tests.samples import line_trainer\n"
        "for epochs in (1, 2):\n"
        "    line_trainer([[1]], optimizer='adamw', learning_rate_scheduler='exponential', num_epochs=epochs,\n"
        "                 serialization_dir=sys.argv[1]).train()\n"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=samples.ROOT, check=True)
