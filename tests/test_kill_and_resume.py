import json
import os
import subprocess
import sys

from tests import samples


def test_a_real_run_that_is_killed_ends_bit_identical(tmp_path):
    script = samples.ROOT / "scripts" / "kill_and_resume.py"
    command = [sys.executable, script, "--kills", "3", "--seed", "1", "--folder", tmp_path / "runs"]
    environment = os.environ | {"PYTHONPATH": str(samples.ROOT)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["kills"] == 3
    assert report["by_phase"]["save"] >= 1
