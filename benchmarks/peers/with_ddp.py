"""with_ddp.py CONFIG FOLDER OVERRIDES: one rank of the usual DistributedDataParallel loop, around allentrain's model.

It is tuned as torch's manual advises: gradients are views of the buckets, and in place of a search for unused
parameters in each step, BERT's pooler is frozen.
"""

import sys
from itertools import count, islice
from pathlib import Path

import torch
import torch.distributed as dist
from step_clock import StepClock
from torch.nn.parallel import DistributedDataParallel

from allentrain.common import Params
from allentrain.common.runtime.process import tune_process
from allentrain.common.util import matches_any
from allentrain.experiments import Experiment
from allentrain.training.optimizers import Optimizer


def own_batches(loader):
    """Of each epoch, as many as every rank has."""
    size = dist.get_world_size()
    for epoch in count():
        yield from islice(loader.batches(0, epoch, dist.get_rank(), size), len(loader) // size)


def main(config, folder, overrides):
    tune_process()
    dist.init_process_group("gloo")
    params = Params.from_file(config, overrides)
    settings = params["trainer"].duplicate()
    experiment = Experiment.from_params(params)
    vocab = experiment.build_vocabulary()
    experiment.index_data(vocab)
    model = experiment.build_model(vocab).train()
    frozen = [r"\.pooler\.", *settings.get("no_grad", [])]
    for name, parameter in model.named_parameters():
        if matches_any(frozen, name):
            parameter.requires_grad_(False)
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    optimizer = Optimizer.from_params(settings["optimizer"], model_parameters=list(trainable.items()))
    wrapped = DistributedDataParallel(model, gradient_as_bucket_view=True)
    clock = StepClock()
    for batch in islice(own_batches(experiment.loaders["train"]), settings["max_steps"]):
        wrapped(**batch)["loss"].backward()
        torch.nn.utils.clip_grad_norm_(trainable.values(), settings["grad_norm"])
        optimizer.step()
        optimizer.zero_grad()
        clock.on_batch_end()
    clock.on_end(is_primary=dist.get_rank() == 0)
    if dist.get_rank() == 0:
        Path(folder).mkdir()
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, Path(folder, "checkpoint.pt"))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
