"""scaling.py WORKLOADS: the throughput of one and of two single-thread processes on tag_lstm_crf.

It also counts the collectives and their bytes in a step, from the difference between two short runs.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import torch.distributed as dist

from allentrain.distributed import run_on_processes
from allentrain.experiments import train_model_from_file


def throughput(config, run, nproc):
    train_model_from_file(config, run, {"trainer.num_epochs": 3}, force=True, nproc=nproc, return_model=False)
    return json.loads((run / "metrics.json").read_text())["instances_per_second"]


def all_reduces(config, run, steps):
    with patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
        train_model_from_file(config, run, {"trainer.max_steps": steps, "validation_data_path": None}, force=True)
    return [call.args[0].nbytes for call in spy.call_args_list]


def main(workloads):
    config = workloads / "tag_lstm_crf.jsonnet"
    with TemporaryDirectory() as folder:
        os.environ.update(DATA=folder, OMP_NUM_THREADS="1")
        subprocess.run([sys.executable, workloads / "prepare.py", folder], check=True)
        run = Path(folder) / "run"
        one = run_on_processes(partial(throughput, config, run, None), 1)[0]
        two = throughput(config, run, 2)
        print(f"Instances a second: {one:.0f} on one process, {two:.0f} on two, which is {two / one:.2f} times.")
        shorter, longer = (run_on_processes(partial(all_reduces, config, run, steps), 2)[0] for steps in (2, 3))
        print(f"A step has {len(longer) - len(shorter)} all-reduces, of {sum(longer) - sum(shorter):,} bytes in all.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]))
