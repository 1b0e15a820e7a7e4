#!/usr/bin/env bash
# Runs the linters, the type checker and the tests, in an environment of their own. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
use_environment .venv-test '.[dev,deepspeed]'

ruff check .
ruff format --check .
mypy
lint-imports
OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 8 --dist worksteal "$@"
