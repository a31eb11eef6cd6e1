"""Install the last commit outside the checkout, from a wheel and from a git URL, and use it.

    python tests/benchmarks/release_check.py [RECIPE...] [--no-demo]

Each install goes into a new environment that borrows this one's dependencies, without the extras.
It must run the demo and fit, train every recipe for two steps from random weights, and name the
extra that a command lacks.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LEFT_OUT = ("distill_depth", "__editable__", "openvino")

TRAIN_RECIPES = """
import pathlib, shutil, sys
import distill_depth as dd
from distill_depth.data.opening import open_data
from distill_depth.io.pictures import write_picture
from distill_depth.config.recipes import load_recipe

assert pathlib.Path(dd.__file__).is_relative_to(sys.prefix), dd.__file__
rooms, relative = open_data("synthetic:4"), open_data("synthetic:4")
relative.relative = True
for frame in [frame for frames in rooms.splits.values() for frame in frames]:
    pathlib.Path("night", frame.name).parent.mkdir(parents=True, exist_ok=True)
    write_picture(pathlib.Path("night", frame.name + ".png"), frame.read().rgb // 4)
settings = ["model.pretrained=false", "batch_size=2", "validations=1", "tracking=false"]
quick = {"steps": 2, "overrides": settings}
teacher = dd.train_teacher(rooms, "first", recipe="micro-teacher", **quick)
for name in sys.argv[1:]:
    model = load_recipe(name).model
    if model.encoder == "published":  # it needs a download
        continue
    if "adapt" in name:
        night = "night" if "camera" in name else None
        dd.adapt(teacher, rooms, name, recipe=name, new_images=night, **quick)
    elif model.depth_input != "never":
        dd.train_teacher(rooms, name, recipe=name, **quick)
    elif model.head == "sigmoid":
        dd.train_student(relative, name, recipe=name, **quick)
    else:
        dd.train_student(rooms, name, recipe=name, teacher=teacher, **quick)
    dd.compare(name, rooms, out="report.html")
    shutil.rmtree(name)
"""


def run(*command, status=0):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def borrowing_environment(folder):
    """The scripts folder of a new environment, linked to all of ours but LEFT_OUT."""
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith((*LEFT_OUT, "__pycache__")):
            Path(paths["purelib"], entry.name).symlink_to(entry, entry.is_dir())
    return Path(paths["scripts"])


def check(label, source, folder, recipes, options):
    start = time.monotonic()
    scripts = borrowing_environment(folder)
    os.chdir(folder)
    python, program = scripts / "python", scripts / "distill-depth"
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", source)
    run(python, "-m", "pip", "install", "--dry-run", "--no-index", "distill-depth")

    listed = run(program, "list", "recipes").split()
    assert set(recipes) <= set(listed), listed
    Path("model.onnx").touch()
    score = [program, "evaluate", "--data", "synthetic:4"]
    assert ".[openvino]" in run(*score, "model.onnx", "--runtime", "openvino", status=2)
    trained = options.recipes or recipes
    run(python, "-c", TRAIN_RECIPES, *trained)
    passed = f"missing extras named, {len(trained)} of {len(recipes)} recipes trained"
    if not options.no_demo:
        print(run(program, "demo", "--out", "runs"))
        passed += ", demo ran"
    small = ["--base=none", "--teacher-recipe=micro-teacher", "--recipe=micro", "--minutes=0.5"]
    print(run(program, "fit", "--data", "synthetic:20", "--out", "fitted", *small)[-400:])
    passed += ", fit ran"
    print(f"{label}: {passed} ({time.monotonic() - start:.0f} s)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", help="default: all")
    parser.add_argument("--no-demo", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["DISTILL_DEPTH_CACHE"] = str(scratch / "cache")
        run("git", "clone", ROOT, scratch / "clone")
        recipes = sorted(file.stem for file in (scratch / "clone" / "recipes").glob("*.yaml"))
        run(sys.executable, "-m", "build", "--no-isolation", "-o", scratch, scratch / "clone")
        sources = {"wheel": next(scratch.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        os.environ["OMP_NUM_THREADS"] = "1"
        with ProcessPoolExecutor(len(sources)) as pool:
            checks = [
                pool.submit(check, label, source, scratch / label, recipes, options)
                for label, source in sources.items()
            ]
            for each in checks:
                each.result()


if __name__ == "__main__":
    main()
