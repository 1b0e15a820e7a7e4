"""Two processes over a link with a limited rate: allentrain against plain DistributedDataParallel.

    python benchmarks/slow_link.py ../shared/workloads [--rate 1gbit] [--only tag_lstm_crf]

It needs root and iproute2. Each process has one thread and a network namespace of its own, and the two are joined only
by a veth pair, on which `tc` limits each direction. Both sides train allentrain's model, with its batches and its
optimizer, so only the loop and the exchange differ. Neither validates, and each saves once. The figures are medians
over the runs: of the time until both processes have ended, and of the mean time of a step after the first two.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import PEERS, Failed, Harness, median_of
from huggingface_hub import snapshot_download

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STEPS = {"classify_transformer": 16, "tag_lstm_crf": 26}
SIDES = ["allentrain", "plain"]
ADDRESSES = ["10.77.0.1", "10.77.0.2"]
WARM_UP_STEPS = 2
"""DistributedDataParallel sorts its buckets at the start of its second step."""


def run(*command):
    subprocess.run(command, check=True)


@contextmanager
def two_hosts(rate):
    hosts = [f"allentrain-link-{os.getpid()}-{number}" for number in range(2)]
    with ExitStack() as stack:
        for host in hosts:
            run("ip", "netns", "add", host)
            stack.callback(run, "ip", "netns", "delete", host)
        run("ip", "-n", hosts[0], "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", hosts[1])
        for host, address in zip(hosts, ADDRESSES, strict=True):
            run("ip", "-n", host, "address", "add", f"{address}/24", "dev", "eth0")
            run("ip", "-n", host, "link", "set", "lo", "up")
            run("ip", "-n", host, "link", "set", "eth0", "up")
            limit = ["tbf", "rate", rate, "burst", "256kb", "latency", "100ms"]
            run("tc", "-n", host, "qdisc", "add", "dev", "eth0", "root", *limit)
        yield hosts


class Link(Harness):
    def __init__(self, workloads, work, hosts):
        job = {"WORLD_SIZE": "2", "MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "eth0"}
        machine = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
        paths = {"PYTHONPATH": os.pathsep.join([str(PEERS), str(PEERS.parents[1])]), "CLOCK": str(work / "clock.json")}
        super().__init__(workloads, work, job | machine | paths)
        self.hosts = hosts

    def seconds_allowed(self):
        return 600

    def prepare(self, workloads):
        self.measure(sys.executable, self.workloads / "prepare.py", self.environment["DATA"])
        if "classify_transformer" in workloads:
            files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.txt"]
            self.environment["ENCODER"] = snapshot_download(ENCODER, allow_patterns=files)

    def train_on_both(self, side, workload, overrides):
        folder = self.work / "run"
        shutil.rmtree(folder, ignore_errors=True)
        config = self.workloads / f"{workload}.jsonnet"
        if side == "plain":
            command = [sys.executable, PEERS / "with_ddp.py", config, folder, json.dumps(overrides)]
        else:
            overrides = overrides | {"trainer.callbacks": [{"type": "step_clock"}]}
            command = [*self.programs[side], "train", config, "-s", folder, "-o", json.dumps(overrides)]
            command += ["--include-package", "step_clock"]

        def as_rank(rank):
            inside = ["ip", "netns", "exec", self.hosts[rank]]
            return self.measure(*inside, *command, log_name=f"rank_{rank}", variables={"RANK": str(rank)})

        with ThreadPoolExecutor() as pool:
            slower = max(pool.map(as_rank, range(2)))
        ends = json.loads(Path(self.environment["CLOCK"]).read_text())[WARM_UP_STEPS - 1 :]
        return slower._replace(step_milliseconds=1000 * (ends[-1] - ends[0]) / (len(ends) - 1))


def compare(link, workload, options):
    steps = options.steps or STEPS[workload]
    overrides = {"trainer.max_steps": steps, "validation_data_path": None} | json.loads(options.overrides)
    results = {side: [] for side in SIDES}
    for _ in range(options.runs):
        for side in SIDES:
            results[side].append(link.train_on_both(side, workload, overrides))
    ours, plain = (median_of(results[side]) for side in SIDES)
    print(f"{workload}, {steps} steps at {options.rate}")
    for side, result in zip(SIDES, (ours, plain), strict=True):
        print(f"  {side:<12}{result.seconds:7.1f} s in all{result.step_milliseconds:8.0f} ms a step")
    whole = plain.seconds / ours.seconds
    step = plain.step_milliseconds / ours.step_milliseconds
    print(f"  allentrain is {whole:.2f} times as fast in all, and {step:.2f} times in a step.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--rate", default="1gbit", help="of each direction, as tc writes it")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, help="in place of each workload's own number")
    parser.add_argument("--overrides", default="{}", help="for the configs of both sides, as JSON")
    options = parser.parse_args()
    if options.steps is not None and options.steps <= WARM_UP_STEPS:
        parser.error(f"--steps must be more than the {WARM_UP_STEPS} that are not timed")
    if os.geteuid() or not shutil.which("ip") or not shutil.which("tc"):
        parser.error("network namespaces need root and iproute2")
    with tempfile.TemporaryDirectory() as work, two_hosts(options.rate) as hosts:
        link = Link(options.workloads, Path(work), hosts)
        link.prepare(options.only)
        for workload in options.only:
            compare(link, workload, options)


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(str(failure))
