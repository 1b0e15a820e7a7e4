"""What a job may take from its cluster: its own ranks, its own place in the queue, and its own cores."""

import os
import socket
import subprocess
import sys

import pytest
import torch

from allentrain import distributed
from allentrain.commands import main
from allentrain.common.checks import ConfigurationError
from allentrain.distributed import slurm
from allentrain.distributed.placement import from_launcher
from allentrain.experiments import train_model
from allentrain.experiments.sweep.search import sweep
from tests import samples
from tests.distributed.test_launching import command, finish, start
from tests.ranks import on_ranks


def test_two_srun_tasks_with_their_own_configs_are_not_merged(data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        step = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1"}
        step["MASTER_PORT"] = str(free.getsockname()[1])
    tasks = []
    for rank, rate in (("0", 0.1), ("1", 0.2)):
        (folder := tmp_path / rank).mkdir()
        arguments = command(samples.config(data, overrides={"trainer.optimizer.lr": rate}), folder)
        tasks.append(start(sys.executable, *arguments, **step, SLURM_PROCID=rank, SLURM_LOCALID=rank))
    errors = finish(*tasks, status=2)[1]
    assert errors.count("differ in: folder, config.trainer.optimizer.lr.") == 2
    assert not list(tmp_path.glob("*/run"))


def train_from_own_folder(params, folders, run):
    os.chdir(folders[distributed.rank()])
    train_model(params, run)


def test_one_relative_path_from_two_working_directories_is_two_files(data, tmp_path):
    folders = [data, samples.write_corpora(tmp_path)]
    params = samples.config(data, overrides={"train_data_path": "train.jsonl"})
    with pytest.raises(ConfigurationError, match=r"differ in: config\.train_data_path\."):
        on_ranks(2, train_from_own_folder, params, folders, tmp_path / "run")


def status_of_own_command(commands):
    try:
        main(argv=list(map(str, commands[distributed.rank()])))
    except SystemExit as stop:
        return stop.code
    return 0


@pytest.mark.parametrize(
    ("commands", "splits", "status"),
    [
        (["evaluate", "evaluate"], ["dev", "dev"], 0),
        (["evaluate", "evaluate"], ["dev", "test"], 2),
        (["predict", "predict"], ["dev", "test"], 2),
        (["evaluate", "predict"], ["dev", "dev"], 2),
    ],
)
def test_ranks_score_and_predict_only_one_and_the_same_input(archives, data, tmp_path, commands, splits, status):
    lines = [
        [name, archives["basic_classifier"], data / f"{split}.jsonl", "--output-file", tmp_path / "out"]
        for name, split in zip(commands, splits, strict=True)
    ]
    assert on_ranks(2, status_of_own_command, lines) == [status] * 2
    assert (tmp_path / "out").exists() == (status == 0)


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        ({"SLURM_JOB_ID": "36", "SLURM_ARRAY_JOB_ID": "36", "SLURM_ARRAY_TASK_ID": "3"}, "36_3"),
        ({"SLURM_JOB_ID": "37", "SLURM_ARRAY_JOB_ID": "36", "SLURM_ARRAY_TASK_ID": "0"}, "36_0"),
        ({"SLURM_JOB_ID": "51", "SLURM_JOB_ID_HET_GROUP_0": "50", "SLURM_JOB_ID_HET_GROUP_1": "51"}, "50"),
    ],
)
def test_a_job_requeues_itself_and_no_other(monkeypatch, variables, job):
    calls = []
    monkeypatch.setattr(subprocess, "run", lambda arguments, **_: calls.append(arguments))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    slurm.requeue()
    assert calls == [["scontrol", "requeue", job]]


@pytest.fixture
def large_machine(monkeypatch):
    """64 cores, of which this process may run on 16."""
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("variables", "files", "cores"),
    [
        ({}, {}, 16),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2"}, {}, 8),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2", "SLURM_STEP_NUM_TASKS": "4"}, {}, 2),
        ({}, {"job/step/cpu.max": "max 100000\n", "job/cpu.max": "250000 100000\n"}, 3),
        ({}, {"cpu,cpuacct/cpu.cfs_quota_us": "400000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 4),
        ({}, {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_the_cores_are_the_least_that_anything_allows(large_machine, tmp_path, variables, files, cores):
    from allentrain.common.runtime.cores import usable_cores

    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files["proc/self/cgroup"] = "5:memory:/box\n4:cpu,cpuacct:/box\n0::/job/step\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(variables, tmp_path) == cores


def test_one_process_takes_no_more_threads_than_its_allocation(large_machine, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    torch.set_num_threads(2)
    try:
        assert distributed.run_as_job(torch.get_num_threads) == 1
    finally:
        torch.set_num_threads(1)


class Started(Exception):
    pass


def test_a_sweeps_trials_share_its_allocation_and_join_no_other_task(large_machine, data, tmp_path, monkeypatch):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1", "SLURM_PROCID": "0"}
    for name, value in (step | {"SLURM_LOCALID": "0", "SLURM_CPUS_PER_TASK": "2"}).items():
        monkeypatch.setenv(name, value)
    popen = subprocess.Popen

    def stop_at_a_trial(arguments, **options):
        if "train" in arguments:
            raise Started(options["env"])
        return popen(arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", stop_at_a_trial)
    with pytest.raises(Started) as started:
        sweep(samples.config(data), {"trainer.optimizer.lr": [0.1, 0.2]}, tmp_path / "sweep", workers=2)
    environment = started.value.args[0]
    assert environment["OMP_NUM_THREADS"] == "1"
    assert from_launcher(environment) is None
