"""The real program, under each launcher, and what happens when a process fails."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.distributed import DistributedError, Processes
from allentrain.distributed.placement import Placement, from_launcher, port_of_step
from allentrain.experiments import train_model
from allentrain.models import load_archive
from allentrain.testing import repeatable_metrics
from allentrain.training import TrainingInterrupted
from tests import samples
from tests.distributed import components
from tests.ranks import assert_close, on_ranks, trained

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(samples.ROOT)}


@pytest.fixture(scope="module")
def expected(data, tmp_path_factory):
    params = samples.config(data, overrides={"trainer.num_gradient_accumulation_steps": 2})
    return trained(params, tmp_path_factory.mktemp("one"))


def faulty(data, folder, overrides=None, **fault):
    return samples.config(
        data,
        overrides={"trainer.callbacks": [{"type": "test_fault", "folder": str(folder), **fault}], **(overrides or {})},
    )


def command(params, folder, *flags):
    """From the `-m` on."""
    params.to_file(folder / "config.json")
    return [
        "-m",
        "allentrain",
        "train",
        folder / "config.json",
        "-s",
        folder / "run",
        "--include-package",
        components.__name__,
        *flags,
    ]


def start(*arguments, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, arguments)), env=os.environ | ENVIRONMENT | variables, **pipes)


def finish(*processes, status=0):
    """Their standard output and error, joined."""
    try:
        outputs = [process.communicate(timeout=200) for process in processes]
    finally:
        for process in processes:
            process.kill()
    output, errors = map("".join, zip(*outputs, strict=True))
    assert [process.returncode for process in processes] == [status] * len(processes), errors
    return output, errors


def assert_trained_once(folder, expected, output):
    weights = dict(load_archive(folder / "run").model.state_dict())
    assert_close((weights, repeatable_metrics(json.loads(output))), expected)
    assert (folder / "run/out.log").read_text().count("Wrote ") == 1


def ranks_of(folder):
    """The step that each process started from, by its id."""
    return {int(path.name[4:]): path.read_text() for path in folder.glob("pid_*")}


def assert_all_gone(folder):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert len(ranks_of(folder)) == 2
    wait_until(lambda: not any(map(is_alive, ranks_of(folder))))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_nproc_trains_evaluates_and_predicts_like_one_process(data, expected, tmp_path):
    output, errors = finish(start(sys.executable, *command(faulty(data, tmp_path), tmp_path, "--nproc", "2")))
    assert_trained_once(tmp_path, expected, output)
    assert errors.count("Epoch 1, step 8, validation") == 1
    scores = json.loads(samples.allentrain("evaluate", tmp_path / "run", data / "dev.jsonl", "--nproc", 3).stdout)
    assert scores["loss"] == pytest.approx(expected[1]["best_validation_loss"], abs=1e-5)
    lines = (data / "train.jsonl").read_text().splitlines() * 4
    (tmp_path / "inputs.jsonl").write_text("\n".join([*lines[:40], "{", *lines[40:]]))
    arguments = "predict", tmp_path / "run", tmp_path / "inputs.jsonl", "--batch-size", 1
    one, two = samples.allentrain(*arguments), samples.allentrain(*arguments, "--nproc", 2)
    assert (two.returncode, two.stdout, two.stderr) == (2, one.stdout, one.stderr)
    assert len(one.stdout.splitlines()) == len(lines) + 1


def test_the_distributed_block_starts_processes_from_python(data, expected, tmp_path):
    model = train_model(faulty(data, tmp_path, {"distributed": {"cuda_devices": [-1, -1]}}), tmp_path / "run")
    assert_close((dict(model.state_dict()), {}), (expected[0], {}))
    assert_all_gone(tmp_path)


def test_torchrun_restarts_from_the_last_checkpoint_even_with_force(data, expected, tmp_path):
    arguments = command(faulty(data, tmp_path, fault="SIGKILL", step=6), tmp_path, "--force")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    assert_trained_once(tmp_path, expected, finish(start(sys.executable, *torchrun, *meeting, *arguments))[0])
    assert sorted(ranks_of(tmp_path).values()) == ["0", "0", "4", "4"]


@pytest.mark.skipif(shutil.which("mpirun") is None, reason="Open MPI is not installed")
def test_mpirun(data, expected, tmp_path):
    mpirun = [
        "mpirun",
        "-n",
        "2",
        "--oversubscribe",
        "--bind-to",
        "none",
        *["--allow-run-as-root"] * (os.geteuid() == 0),
    ]
    assert_trained_once(
        tmp_path, expected, finish(start(*mpirun, sys.executable, *command(faulty(data, tmp_path), tmp_path)))[0]
    )


@pytest.fixture
def two_hosts():
    """Network namespaces, joined by a cable whose ends are eth0 at 10.77.0.1 and 10.77.0.2."""

    def ip(*arguments):
        subprocess.run(["ip", *arguments], check=True, capture_output=True)

    hosts = [f"allentrain-{os.getpid()}-{number}" for number in range(2)]
    with ExitStack() as stack:
        try:
            for host in hosts:
                ip("netns", "add", host)
                stack.callback(ip, "netns", "delete", host)
            ip("-n", hosts[0], "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", hosts[1])
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces need iproute2 and root")
        for number, host in enumerate(hosts, 1):
            ip("-n", host, "address", "add", f"10.77.0.{number}/24", "dev", "eth0")
            for interface in ("lo", "eth0"):
                ip("-n", host, "link", "set", interface, "up")
        yield hosts


def test_two_nodes(data, expected, two_hosts, tmp_path):
    block = {"cuda_devices": [-1], "num_nodes": 2, "primary_address": "10.77.0.1", "timeout_seconds": 120}
    arguments = command(faulty(data, tmp_path, {"distributed": block}), tmp_path)
    nodes = [
        start("ip", "netns", "exec", host, sys.executable, *arguments, "--node-rank", rank, GLOO_SOCKET_IFNAME="eth0")
        for rank, host in enumerate(two_hosts)
    ]
    assert_trained_once(tmp_path, expected, finish(*nodes)[0])


def test_slurms_time_limit_saves_and_requeues_and_the_requeued_job_goes_on(data, expected, tmp_path):
    """With the variables that srun sets, and an scontrol that notes its arguments."""
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
    (tmp_path / "scontrol").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1"}
        job |= {"MASTER_PORT": str(free.getsockname()[1]), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    arguments = command(faulty(data, tmp_path), tmp_path)

    def srun(**variables):
        return [start(sys.executable, *arguments, **job, **variables, SLURM_PROCID=n, SLURM_LOCALID=n) for n in "01"]

    assert "after step 1" in finish(*srun(SLURM_JOB_END_TIME=str(int(time.time()) + 60)), status=138)[1]
    assert (tmp_path / "calls").read_text() == "requeue 7\n"
    assert_trained_once(tmp_path, expected, finish(*srun(SLURM_RESTART_COUNT="1"))[0])


@pytest.mark.parametrize(
    ("nodes", "first"),
    [
        ("gpu[01-04,07],cpu2", "gpu01"),
        ("cpu2,gpu[01-04]", "cpu2"),
        ("a", "a"),
        ("r[1-2]n[08,10-11]-ib,x[3]", "r1n08-ib"),
    ],
)
def test_the_first_host_of_a_node_list(nodes, first):
    step = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_STEP_NUM_NODES": "4", "SLURM_PROCID": "5", "SLURM_LOCALID": "1"}
    step |= {"SLURM_STEP_NODELIST": nodes, "SLURM_JOB_ID": "12"}
    assert from_launcher(step) == Placement(5, 8, 1, 2, f"tcp://{first}:{port_of_step(step)}")


def test_a_batch_script_is_no_launcher_and_mpirun_over_machines_needs_an_address():
    assert from_launcher({"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_JOB_ID": "1"}) is None
    with pytest.raises(ConfigurationError, match="MASTER_ADDR"):
        from_launcher({"PMI_RANK": "0", "PMI_SIZE": "4", "MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "2"})


def listening_addresses():
    distributed.all_sum([0])
    return {each.laddr.ip for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN}


def test_one_machine_listens_on_loopback_only():
    assert on_ranks(2, listening_addresses) == [{"127.0.0.1"}] * 2


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raise", ZeroDivisionError, "the first real error"),
        ("SIGKILL", DistributedError, "Rank 1 was killed by SIGKILL"),
        ("SIGUSR1", TrainingInterrupted, "after step 2. It is saved"),
    ],
)
def test_one_ranks_fate_is_the_jobs(data, tmp_path, fault, error, message):
    with pytest.raises(error, match=message):
        train_model(faulty(data, tmp_path, fault=fault), tmp_path / "run", nproc=2)
    assert_all_gone(tmp_path)
    assert [path.name for path in (tmp_path / "run").glob("checkpoints/*")] == ["step_2"] * (fault == "SIGUSR1")


def stall_rank_1():
    time.sleep(600 * distributed.rank())
    distributed.all_sum([0])


def test_a_stalled_collective_times_out():
    with pytest.raises(DistributedError, match="waited 3 seconds"):
        distributed.run_on_processes(stall_rank_1, 2, Processes([-1, -1], timeout_seconds=3))


def test_the_ranks_die_with_the_process_that_started_them(data, tmp_path):
    parent = start(sys.executable, *command(faulty(data, tmp_path, fault="stall"), tmp_path, "--nproc", "2"))
    wait_until((tmp_path / "has_failed").exists)
    parent.kill()
    assert_all_gone(tmp_path)
    finish(parent, status=-9)


def test_a_refusal_on_the_primary_is_the_error_that_is_shown(data, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(ConfigurationError, match="not a run directory"):
        train_model(samples.config(data), tmp_path, nproc=2)
