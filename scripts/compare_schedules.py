"""Compares schedules, optimizers and the moving average with AllenNLP's, each run by its own package's trainer.

    python scripts/compare_schedules.py PATH/TO/ALLENNLP/bin/python [--save FILE]

AllenNLP is a black box here: its Python runs this same file, whose recording part must therefore keep to
Python 3.8. The exit status is 1 if a case differs without a known reason, or has one and does not differ.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import MethodType

import torch

EPOCHS, STEPS = 8, 5
TOLERANCE = 1e-9
# A score for each epoch, which improves, stalls, improves again and stalls.
SCORES = [0.5, 0.6, 0.6, 0.55, 0.7, 0.7, 0.7, 0.7]
LAYERS = [[["^bottom"], {}], [["^middle"], {"lr": 0.05}], [["^top"], {}]]


def schedule(kind, **settings):
    return {"learning_rate_scheduler": {"type": kind, **settings}}


def optimizer(kind, **settings):
    return {"optimizer": {"type": kind, **settings}, "num_epochs": 2}


def momentum(**settings):
    return {"momentum_scheduler": {"type": "inverted_triangular", **settings}}


# With one update in each epoch, it makes no difference whether a schedule moves by the update or by the epoch.
ONE_STEP = {"steps": 1, "num_epochs": 16}
WARMUP = {"num_warmup_steps": 3, "num_training_steps": 16}
PLATEAU = {"factor": 0.5, "patience": 1}

CASES = {
    "constant": schedule("constant"),
    "step": schedule("step", step_size=3, gamma=0.5),
    "multi_step": schedule("multi_step", milestones=[1, 4, 5]),
    "exponential": schedule("exponential", gamma=0.7),
    "cosine": schedule("cosine", t_initial=3),
    "cosine, growing": schedule("cosine", t_initial=2, t_mul=1.5, eta_min=0.001, eta_mul=0.8),
    "reduce_on_plateau": schedule("reduce_on_plateau", mode="max", **PLATEAU),
    "reduce_on_plateau, limits": schedule(
        "reduce_on_plateau", mode="max", patience=0, cooldown=1, min_lr=0.002, threshold=0.15, threshold_mode="abs"
    ),
    "reduce_on_plateau, min": {**schedule("reduce_on_plateau", mode="min", **PLATEAU), "validation_metric": "-error"},
    "reduce_on_plateau, below 0": {
        **schedule("reduce_on_plateau", mode="max", **PLATEAU),
        "validation_metric": "-error",
    },
    "noam": schedule("noam", model_size=16, warmup_steps=7, factor=2),
    "linear_with_warmup": schedule("linear_with_warmup", warmup_steps=7),
    "linear_with_warmup, unfinished": schedule("linear_with_warmup"),
    "polynomial_decay": schedule("polynomial_decay"),
    "polynomial_decay, short": schedule(
        "polynomial_decay", num_epochs=6, power=2, warmup_steps=4, end_learning_rate=0.01
    ),
    "slanted_triangular": schedule("slanted_triangular"),
    "slanted_triangular, discriminative": schedule(
        "slanted_triangular", cut_frac=0.3, ratio=8, discriminative_fine_tuning=True
    ),
    "slanted_triangular, unfreezing": schedule("slanted_triangular", cut_frac=0.4, gradual_unfreezing=True),
    "slanted_triangular, short": schedule("slanted_triangular", num_epochs=6),
    "slanted_triangular, long guess": schedule("slanted_triangular", num_steps_per_epoch=9),
    "slanted_triangular, short guess": schedule(
        "slanted_triangular", num_steps_per_epoch=3, cut_frac=0.4, gradual_unfreezing=True
    ),
    "slanted_triangular, accumulating": {**schedule("slanted_triangular"), "num_gradient_accumulation_steps": 2},
    "constant_with_warmup": {**schedule("constant_with_warmup", num_warmup_steps=3), **ONE_STEP},
    "cosine_with_warmup": {**schedule("cosine_with_warmup", **WARMUP), **ONE_STEP},
    "cosine_with_warmup, short": {
        **schedule("cosine_with_warmup", num_warmup_steps=2, num_training_steps=8),
        **ONE_STEP,
    },
    "cosine_hard_restarts_with_warmup": {
        **schedule("cosine_hard_restarts_with_warmup", num_cycles=2, **WARMUP),
        **ONE_STEP,
    },
    "constant_with_warmup, 5 updates an epoch": schedule("constant_with_warmup", num_warmup_steps=3),
    "combined, warm-up and hold": schedule(
        "combined", schedulers=[[2, {"type": "linear_with_warmup", "warmup_steps": 20}], [3, {"type": "constant"}]]
    ),
    "combined, then plateau": schedule(
        "combined",
        schedulers=[
            [2, {"type": "polynomial_decay", "end_learning_rate": 0.02}],
            [6, {"type": "reduce_on_plateau", "mode": "max", **PLATEAU}],
        ],
    ),
    "combined, after 0": schedule(
        "combined", schedulers=[[2, {"type": "polynomial_decay"}], [3, {"type": "constant"}]]
    ),
    "combined, ending early": schedule("combined", schedulers=[[3, {"type": "exponential", "gamma": 0.5}]]),
    "combined, by update": schedule(
        "combined",
        schedulers=[
            [2, {"type": "polynomial_decay", "warmup_steps": 3, "end_learning_rate": 0.02}],
            [3, {"type": "polynomial_decay", "power": 2, "end_learning_rate": 0.01}],
        ],
    ),
    "combined, by validation": schedule(
        "combined", schedulers=[[3, {"type": "exponential", "gamma": 0.5}], [5, {"type": "cosine", "t_initial": 5}]]
    ),
    "inverted_triangular": momentum(cool_down=2, warm_up=3),
    "inverted_triangular, with cosine": {
        **momentum(cool_down=4, warm_up=2, ratio=3),
        **schedule("cosine", t_initial=8),
    },
    "adadelta": optimizer("adadelta", weight_decay=0.1),
    "adagrad": optimizer("adagrad", lr_decay=0.1, initial_accumulator_value=0.5),
    "adam": optimizer("adam"),
    "adam, amsgrad": optimizer("adam", amsgrad=True, weight_decay=0.1, parameter_groups=LAYERS),
    "adamax": optimizer("adamax"),
    "adamw": optimizer("adamw"),
    "averaged_sgd": optimizer("averaged_sgd"),
    "rmsprop": optimizer("rmsprop", momentum=0.5, centered=True),
    "sgd": optimizer("sgd", lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
    "sparse_adam": {**optimizer("sparse_adam"), "no_grad": ["middle", "top"], "sparse": True},
    "dense_sparse_adam": {**optimizer("dense_sparse_adam"), "sparse": True},
    "huggingface_adamw": optimizer("huggingface_adamw", lr=0.01, weight_decay=0.01),
    "huggingface_adamw, uncorrected": optimizer("huggingface_adamw", lr=0.01, correct_bias=False),
    "huggingface_adafactor": optimizer("huggingface_adafactor"),
    "huggingface_adafactor, warm": optimizer("huggingface_adafactor", warmup_init=True, weight_decay=0.1),
    "huggingface_adafactor, given rate": optimizer(
        "huggingface_adafactor", lr=0.01, relative_step=False, scale_parameter=False, beta1=0.9
    ),
    "multi": optimizer(
        "multi",
        optimizers={"default": {"type": "adam"}, "plain": {"type": "sgd", "lr": 0.1}},
        parameter_groups=[[["^middle"], {"optimizer_name": "plain", "momentum": 0.5}]],
    ),
    "clipping": {**optimizer("sgd", lr=0.1), "grad_norm": 1.0, "grad_clipping": 0.3},
    "moving average": {**optimizer("sgd", lr=0.1), "moving_average": {"type": "exponential", "decay": 0.5}},
}

KNOWN_DIFFERENCES = {
    "reduce_on_plateau, min": "AllenNLP cuts the rate while the metric improves",
    "reduce_on_plateau, below 0": "AllenNLP takes an equal or slightly worse negative score for an improvement",
    "constant_with_warmup, 5 updates an epoch": "AllenNLP counts these warm-up steps in epochs",
    "cosine_with_warmup, short": "AllenNLP's rate rises again after num_training_steps",
    "combined, after 0": "AllenNLP's rate stays at 0 in every later phase",
    "combined, then plateau": "AllenNLP gives a phase's last validation to the next phase",
    "combined, by update": "AllenNLP counts a later phase's updates from the start of the run",
    "combined, by validation": "AllenNLP gives a phase's last validation to the next phase",
    "dense_sparse_adam": "torch adds eps after the bias correction",
    "huggingface_adamw": "torch adds eps after the bias correction, and decays the weights before the step",
}


def build_model(package, sparse):
    class Layers(importlib.import_module(f"{package}.models").Model):
        def __init__(self):
            super().__init__(importlib.import_module(f"{package}.data").Vocabulary())
            self.bottom = torch.nn.Parameter(torch.linspace(-1, 0.9, 6, dtype=torch.float64).view(3, 2))
            self.middle = torch.nn.Parameter(torch.linspace(0.2, 0.7, 4, dtype=torch.float64).view(2, 2))
            self.top = torch.nn.Parameter(torch.tensor([0.4, -0.8], dtype=torch.float64))
            self.epoch = 0

        def forward(self, rows):
            embedded = torch.nn.functional.embedding(rows, self.bottom, sparse=sparse)
            cost = ((embedded @ self.middle).tanh() @ self.top - 1).square().mean()
            # A level validation loss breaks no tie between scores, so both packages keep the same epoch.
            return {"loss": cost if self.training else cost * 0, "cost": cost}

        def get_metrics(self, reset=False):
            score = SCORES[self.epoch % len(SCORES)]
            return {"score": score, "error": 1 - score}

    return Layers()


class Batches(list):
    def set_target_device(self, device):
        pass


def run_case(package, case):
    """Trains, and notes what each update was made with and what came of it all."""
    training = importlib.import_module(f"{package}.training")
    config = {
        "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9, "parameter_groups": LAYERS},
        "num_epochs": EPOCHS,
        "validation_metric": "+score",
        "cuda_device": -1,
        "enable_default_callbacks": False,
        "checkpointer": None,
        **case,
    }
    steps, model = config.pop("steps", STEPS), build_model(package, config.pop("sparse", False))
    batches = Batches({"rows": torch.tensor([step % 3, step % 2])} for step in range(steps))
    notes = {"rates": [], "momenta": [], "validated": []}

    def note_update(optimizer):
        groups = [group for group in optimizer.param_groups if group["params"]]
        if "optimizer" not in case:
            notes["rates"] += [group["lr"] * group["params"][0].requires_grad for group in groups]
            notes["momenta"].append(groups[0]["momentum"])
        model.epoch = (len(notes["momenta"]) - 1) // steps
        return step()

    def note_validation(module, inputs, outputs):
        if not module.training and "moving_average" in case:
            notes["validated"].append(outputs["cost"].item())

    with tempfile.TemporaryDirectory() as folder:
        params = importlib.import_module(f"{package}.common").Params(json.loads(json.dumps(config)))
        loaders = {"data_loader": batches, "validation_data_loader": Batches(batches[:1])}
        trainer = training.Trainer.from_params(params, model=model, serialization_dir=folder, **loaders)
        step, trainer.optimizer.step = trainer.optimizer.step, MethodType(note_update, trainer.optimizer)
        model.register_forward_hook(note_validation)
        if package == "allentrain":  # Which otherwise refuses a warm-up that does not finish.
            trainer.limits.is_for_debugging = True
        trainer.train()
    notes["validated"] = notes["validated"][-2:]
    notes["weights"] = torch.cat([each.detach().flatten() for each in model.parameters()]).tolist()
    return notes


def largest_gap(ours, theirs):
    if any(len(ours[name]) != len(theirs[name]) for name in theirs):
        return float("inf")
    gaps = [mine - other for name in theirs for mine, other in zip(ours[name], theirs[name], strict=True)]
    return torch.tensor(gaps).abs().max().item()


def ask_allennlp(python):
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "WANDB_MODE": "disabled"}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "notes.json"
        run = subprocess.run([python, __file__, "--record", file], env=environment, capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"AllenNLP failed:\n{run.stderr[-2000:]}")
        return json.loads(file.read_text())


def write_notes(notes, file):
    """One line for each case, with all the digits that the comparison needs."""
    rounded = json.loads(json.dumps(notes), parse_float=lambda number: round(float(number), 12))
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in rounded.items()]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("python", nargs="?", help="the Python that has AllenNLP")
    source.add_argument("--record", type=Path, metavar="FILE", help="run this Python's AllenNLP, and write its notes")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep AllenNLP's notes, as the tests' reference")
    arguments = parser.parse_args()
    if arguments.record:
        write_notes({name: run_case("allennlp", case) for name, case in CASES.items()}, arguments.record)
        return 0
    theirs, surprises = ask_allennlp(arguments.python), 0
    if arguments.save:
        write_notes(theirs, arguments.save)
    for name, case in CASES.items():
        gap = largest_gap(run_case("allentrain", case), theirs[name])
        is_same, reason = gap < TOLERANCE, KNOWN_DIFFERENCES.get(name, "")
        is_surprise = is_same == bool(reason)
        surprises += is_surprise
        print(f"{name:42} {gap:8.1e}  {'same' if is_same else 'differs':8}{'UNEXPECTED ' * is_surprise}{reason}")
    print(f"{len(CASES)} cases, {len(KNOWN_DIFFERENCES)} known differences, {surprises} unexpected.")
    return int(surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
