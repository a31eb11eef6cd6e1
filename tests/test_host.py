"""As a library it leaves its host as it was, and its imports point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import distill_depth as dd

PACKAGE = Path(dd.__file__).parent
# Each may import only from its own row and those above it.
LAYERS = [
    "errors progress registry process card camera __init__",
    "io",
    "config",
    "runs data",
    "models losses",
    "inference",
    "evaluation",
    "training exporting",
    "distill",
    "workflows names",
    "papers",
    "cli __main__",
]


def test_the_host_keeps_its_generators_filters_logging_and_allocator(tmp_path):
    subprocess.run(
        [sys.executable, Path(__file__).with_name("host_program.py"), tmp_path / "run"], check=True
    )


def test_imports_point_one_way():
    layer = {name: at for at, names in enumerate(LAYERS) for name in names.split()}
    upwards = []
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            parts = (getattr(node, "module", None) or "").split(".")
            if parts[0] == "distill_depth" and parts[1:] and layer[parts[1]] > layer[own]:
                upwards.append(f"{file.name} imports {node.module}")
    assert upwards == []


def test_the_half_that_runs_on_devices_imports_no_torch():
    files = [
        f
        for part in ("io", "data", "evaluation", "inference")
        for f in (PACKAGE / part).rglob("*.py")
    ]
    names = {".".join(f.relative_to(PACKAGE.parent).with_suffix("").parts) for f in files}
    names -= {f"distill_depth.inference.backends.{name}" for name in ("network", "published")}
    code = f"import sys, distill_depth.runs, distill_depth.workflows.label, {', '.join(names)}"
    subprocess.run([sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)"], check=True)
