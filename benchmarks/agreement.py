"""Runs modules, helpers, metrics and models here and in AllenNLP, on the same random inputs and weights.

    bash ../shared/allennlp/install.sh /tmp/allennlp
    python benchmarks/agreement.py /tmp/allennlp [--record tests/migration/allennlp_results.json]

It prints each case that differs by more than 1e-5, and fails unless the cases list that one as deliberate. The tests
make the same comparison with the recorded results.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from agreement_cases import DELIBERATE, difference, run_all


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("allennlp", type=Path, help="the folder that AllenNLP is installed in")
    parser.add_argument("--record", type=Path, help="keep AllenNLP's results in this file")
    options = parser.parse_args()
    program = "import json, agreement_cases; print(json.dumps(agreement_cases.run_all('allennlp')))"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output(
        [options.allennlp / "bin/python", "-W", "ignore", "-c", program], env=environment, stderr=subprocess.DEVNULL
    )
    theirs, ours = json.loads(printed.splitlines()[-1]), run_all("allentrain")
    if options.record:
        lines = (f"{json.dumps(name)}: {json.dumps(each, separators=(',', ':'))}" for name, each in theirs.items())
        options.record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    differences = {name: found for name in theirs if (found := difference(ours[name], theirs[name]))}
    for name, found in differences.items():
        print(f"{name}: {'deliberate' if name.startswith(DELIBERATE) else found}")
    print(f"{len(theirs) - len(differences)} of {len(theirs)} cases agree.")
    sys.exit(any((name in differences) != name.startswith(DELIBERATE) for name in theirs))


if __name__ == "__main__":
    main()
