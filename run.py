"""Set up the project in .venv, if it is not there yet, and run a task.

python run.py demo [--out DIR]    train a teacher, a student and its control on rendered rooms
python run.py test [PYTEST ARGS]  run the tests
python run.py lint                run ruff and mypy
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DEVELOPMENT = ".[dev,openvino]"


def run_module(*arguments: str, folder: Path = ROOT) -> None:
    """Run a module of the environment, and exit with its status if it fails."""
    if status := subprocess.call([str(PYTHON), "-m", *arguments], cwd=folder):
        sys.exit(status)


def install(target: str) -> None:
    """Install `target`, unless that was done in this place with the same requirements."""
    receipt = ENVIRONMENT / f"installed{target}"
    wanted = os.fsencode(ROOT) + (ROOT / "setup.cfg").read_bytes()
    if receipt.exists() and receipt.read_bytes() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", file=sys.stderr)
    if not any(ENVIRONMENT.glob("installed*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run_module("pip", "install", "--disable-pip-version-check", "--editable", target)
    receipt.write_bytes(wanted)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (nothing has checked the version yet)
        sys.exit("distill-depth needs Python 3.11 or newer.")
    task, *options = sys.argv[1:] or [""]
    if task == "demo":
        install(".")
        run_module("distill_depth", "demo", *options, folder=Path.cwd())
    elif task == "test":
        install(DEVELOPMENT)
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores go to separate test files
        run_module("pytest", "-n", "logical", "--maxprocesses=4", "--dist=loadfile", *options)
    elif task == "lint":
        install(DEVELOPMENT)
        run_module("ruff", "check")
        run_module("ruff", "format", "--check")
        run_module("mypy")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
