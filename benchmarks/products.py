"""Times a linear layer by torch's default library and by oneDNN, to check the choice in `allentrain/nn/products.py`.

The number of rows changes with every batch, as it does in a run, so oneDNN's time includes its kernels for new shapes.
"""

import argparse
import time
from random import Random

import torch
from torch import nn

from allentrain.common.runtime.process import tune_process
from allentrain.nn import products

SHAPES = [(500, 384, 384), (500, 384, 1536), (500, 1536, 384), (1200, 400, 800), (1200, 300, 128)]
BATCHES = 100


def training(linear):
    def run(layer, inputs, gradient):
        outputs = linear(inputs.requires_grad_(), layer.weight, layer.bias)
        torch.autograd.grad(outputs, [inputs, layer.weight, layer.bias], gradient)

    return run


@torch.no_grad()
def plain_prediction(layer, inputs, _):
    nn.functional.gelu(layer(inputs))


@torch.no_grad()
def onednn_prediction(layer, inputs, _):
    nn.functional.gelu(products.linear(inputs, layer.weight, layer.bias))


@torch.no_grad()
def fused_prediction(layer, inputs, _):
    products.activated_linear(inputs, layer.weight, layer.bias, "gelu")


RUNS = {
    "Training": training(nn.functional.linear),
    "By oneDNN": training(products.linear),
    "Prediction, with GELU": plain_prediction,
    "By oneDNN, prepacked": onednn_prediction,
    "And fused": fused_prediction,
}


def milliseconds(rows, inner, columns, clock):
    layer, random = nn.Linear(inner, columns), Random(0)
    seconds = dict.fromkeys(RUNS, 0.0)
    with products.prepacking(layer):
        for _ in range(BATCHES):
            count = round(rows * random.uniform(0.8, 1.2))
            inputs, gradient = torch.randn(count, inner), torch.randn(count, columns)
            for name, run in RUNS.items():
                start = clock()
                run(layer, inputs, gradient)
                seconds[name] += clock() - start
    return [f"{1000 * total / BATCHES:.2f}" for total in seconds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    clock = time.process_time if parser.parse_args().cpu_time else time.perf_counter
    tune_process()
    choice = "oneDNN" if products.prefers_onednn() else "torch's default"
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.backends.cpu.get_cpu_capability()}: we use {choice}")
    products.prefers_onednn = lambda: True
    print("| Milliseconds for rows × inner × columns |", " | ".join(RUNS), "|\n" + "|---" * (len(RUNS) + 1) + "|")
    for shape in SHAPES:
        print("|", " × ".join(map(str, shape)), "|", " | ".join(milliseconds(*shape, clock)), "|", flush=True)


if __name__ == "__main__":
    main()
