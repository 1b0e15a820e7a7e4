# Sourced by the other scripts: `use_environment FOLDER REQUIREMENT` installs the project there, and activates it.
use_environment() {
    cd "$(dirname "${BASH_SOURCE[0]}")/.."
    [ -x "$1/bin/python" ] || "${PYTHON:-python3}" -m venv "$1"
    source "$1/bin/activate"
    python -m pip install --quiet --constraint scripts/constraints.txt --editable "$2"
}
