"""With default settings and weights at hand, no command reaches for another machine."""

import json
import os
import socket
import subprocess
import sys

import pytest
from example_folder import write_examples

# Python loads this into every process, the ones that commands start included. It stops whatever it
# notes. Native code passes it by, so it also notes a library that is imported with telemetry on.
WATCHER = """
import os, sys

SWITCHES = {
    "mlflow": ("MLFLOW_DISABLE_TELEMETRY", "true"),
    "onnxruntime": ("ORT_DISABLE_TELEMETRY", "1"),
    "openvino": ("OPENVINO_TELEMETRY_OPTOUT", "1"),
}
REACHING = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}

def note(line):
    with open(os.environ["WATCHER_LOG"], "a") as log:
        print(line, file=log)

def watch(event, arguments):
    library = event == "import" and arguments[0].partition(".")[0]
    if event in REACHING:
        note(f"{event} {arguments}")
        raise PermissionError(event)
    if library in SWITCHES:
        name, off = SWITCHES[library]
        if os.environ.get(name) != off:
            note(f"{library} with telemetry")
            raise PermissionError(library)
        note(library)

sys.addaudithook(watch)
"""

RUN_COMMANDS = """
import json, sys
from distill_depth.cli import app
for line in json.loads(sys.argv[1]):
    assert not app(line.split(), standalone_mode=False), line
"""

QUICK = "--data my-data --steps 2 batch_size=2 validations=1"
COMMANDS = [
    "list recipes",
    "data check my-data",
    f"train-teacher --out teacher --recipe micro-teacher {QUICK} tracking=false",
    f"adapt --teacher teacher --out adapted {QUICK} tracking=false model.second_encoder=micro",
    "train-student --out student --recipe micro --teacher hf:tiny/depth --unlabelled clip.mp4 "
    f"{QUICK} model.encoder=test_resnet.r160_in1k",
    "label teacher photos --out labelled",
    "compare student --data my-data --out report.html",
    "export adapted --out model.onnx",
    "evaluate model.onnx --data my-data --runtime openvino",
    "predict model.onnx photo.jpg clip.mp4 --out depth",
    "benchmark model.onnx --seconds 0.01 --runtime onnxruntime",
]


@pytest.fixture
def watched(tmp_path):
    """Runs Python without the variables of pytest and CI, which turn telemetry off unasked."""
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    log = tmp_path / "watcher.log"
    kept = ("PATH", "SYSTEMROOT", "OMP_NUM_THREADS", "DISTILL_DEPTH_CACHE", "LD_LIBRARY_PATH")
    environment = {name: os.environ[name] for name in kept if name in os.environ}
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "HF_HOME", "PYTHONPATH"), str(tmp_path))
    environment |= {"WATCHER_LOG": str(log), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(*arguments):
        done = subprocess.run([sys.executable, "-c", *arguments], cwd=tmp_path, env=environment)
        return done.returncode, set(log.read_text().splitlines())

    return run


def downloaded(home, name):
    """The folder in which the hub's client keeps a model that it has fetched."""
    model = home / "hub" / f"models--{name.replace('/', '--')}"
    (model / "refs").mkdir(parents=True)
    (model / "refs" / "main").write_text("0" * 40)
    (files := model / "snapshots" / ("0" * 40)).mkdir(parents=True)
    return files


def store_tiny_weights(home):
    import timm
    import transformers
    from safetensors.torch import save_file

    weights = downloaded(home, "timm/test_resnet.r160_in1k") / "model.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=56,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=4,
        depth_estimation_type="metric",
        max_depth=5,
    )
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(
        downloaded(home, "tiny/depth")
    )


def test_no_command_opens_a_connection(watched, tmp_path):
    write_examples(tmp_path)
    store_tiny_weights(tmp_path)
    assert watched(RUN_COMMANDS, json.dumps(COMMANDS)) == (0, {"mlflow", "onnxruntime", "openvino"})
    assert (tmp_path / "mlflow.db").exists()


def test_the_watcher_sees_a_connection(watched):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        status, notes = watched(f"import socket; socket.socket().connect({ours.getsockname()})")
    assert status
    assert [note.split()[0] for note in notes] == ["socket.connect"]
