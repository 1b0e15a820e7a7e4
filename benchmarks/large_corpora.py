"""large_corpora.py WORKLOADS: peak memory as a stream grows tenfold, and the time that the cache saves."""

import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory


def measure(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "allentrain", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return f"{time.perf_counter() - start:.1f} s and {usage.ru_maxrss / 1024:.0f} MB"


def main(workloads, folder):
    os.environ["DATA"] = str(folder)
    subprocess.run([sys.executable, workloads / "prepare.py", folder], check=True)
    lines, run = (folder / "classify.train").read_text().splitlines(keepends=True), folder / "run"

    def corpus(size):
        with (path := folder / f"{size}.jsonl").open("w") as file:
            file.writelines(islice(cycle(lines), size))
        return str(path)

    def train(path, **keys):
        overrides = json.dumps({"train_data_path": path, "trainer.num_epochs": 1, **keys})
        return measure("train", workloads / "classify_bag.jsonnet", "-s", run, "--force", "-o", overrides)

    million = corpus(10**6)
    cached = {
        "data_loader.cache_directory": str(folder / "cache"),
        "trainer.max_steps": 1,
        "validation_data_path": None,
    }
    for attempt in ("first", "second"):
        start, whole = time.time(), train(million, **cached)
        # The config is saved as training starts, and the step's record has the seconds since then.
        step = json.loads((run / "log/steps.jsonl").read_text().splitlines()[0])
        reached = (run / "config.json").stat().st_mtime + step["seconds"] - start
        print(f"The {attempt} time with a cache, step 1 ends after {reached:.2f} s, of {whole}.", flush=True)
    stream = {"batch_size": 1024, "shuffle": True, "max_instances_in_memory": 51_200}
    for size, path in ((10**6, million), (10**7, corpus(10**7))):
        print(f"Training on {size:,} streamed sentences: {train(path, data_loader=stream)}", flush=True)
    for size in (20_000, 200_000):
        print(f"Predicting {size:,} sentences: {measure('predict', run, corpus(size))}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
