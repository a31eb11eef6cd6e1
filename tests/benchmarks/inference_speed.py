"""Exported students beside their peers: batch 1, a 640x480 frame in and metres out.

    python tests/benchmarks/inference_speed.py [--tiny RUN] [--small RUN]

Peers get our own resizing, batch-norm folding and runtime settings, except in the row that says
"as transformers runs it".
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import onnx
import segmentation_models_pytorch as smp
import torch
from peers import FastDepth, depth_anything_v2_small, random_checkpoint

import distill_depth as dd
from distill_depth.card import ModelCard
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.evaluation.timing import FRAME_SIZE, time_side_by_side
from distill_depth.exporting.graph import Deployed, to_onnx
from distill_depth.inference.backends.exported import ExportNotes
from distill_depth.inference.backends.runtimes import installed_runtimes
from distill_depth.models.optimising import network_cost
from distill_depth.models.resampling import enlarge, shrink

DEFAULT, EQUAL = "Depth Anything V2 Small, as transformers runs it", "the same, at tiny's size"
UNET = "smp.Unet ResNet-18, 256x192, eager"


class DeployedPeer(Deployed):
    def forward(self, image):
        return (enlarge(self.network(shrink(image, self.size)), *image.shape[1:3]),)


def export_fastdepth(path):
    network = FastDepth().eval()
    network.errors = None
    card = ModelCard(size=network.size, aspect=4 / 3)
    graph = to_onnx(DeployedPeer(network, card.size), FRAME_SIZE)
    notes = ExportNotes(card=card, **network_cost(network, card))
    onnx.helper.set_model_props(graph, notes.properties())
    onnx.save(graph, path)


@torch.inference_mode()
def in_torch(network, size, frame):
    depth = network(shrink(torch.from_numpy(frame)[None], size))
    return enlarge(depth, *FRAME_SIZE)[0].numpy()


@torch.inference_mode()
def in_transformers(model, processor, frame):
    outputs = model(**processor(images=frame, return_tensors="pt"))
    return processor.post_process_depth_estimation(outputs, [FRAME_SIZE])[0]["predicted_depth"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", help="a run of the recipe; random weights by default")
    parser.add_argument("--small", help="likewise")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each row")
    arguments = parser.parse_args()
    dd.tune_process()
    frame = render_room(0, FRAME_SIZE).rgb
    calls = {}
    with tempfile.TemporaryDirectory() as scratch:
        files = {name: Path(scratch, f"{name}.onnx") for name in ("tiny", "small", "FastDepth")}
        for name in ("tiny", "small"):
            dd.export(getattr(arguments, name) or random_checkpoint(name, scratch), files[name])
        export_fastdepth(files["FastDepth"])
        for runtime in installed_runtimes():
            for name, file in files.items():
                calls[f"{name}, {runtime}"] = partial(dd.load(file, runtime=runtime).predict, frame)
        # Rounded down to whole patches, in the peer's favour.
        size = [side // 14 * 14 for side in dd.load(files["tiny"]).card.size]
    model, processor = depth_anything_v2_small()
    calls[DEFAULT] = partial(in_transformers, model, processor, frame)
    calls[EQUAL] = partial(in_torch, lambda x: model(x).predicted_depth[:, None], size, frame)
    unet = smp.Unet("resnet18", encoder_weights=None).eval()
    calls[UNET] = partial(in_torch, unet, (192, 256), frame)

    times = time_side_by_side(calls, arguments.seconds)
    print("| Model, fp32 | Median ms | 95% ms |\n|---|---|---|")
    for name, row in times.items():
        print(f"| {name} | {row['median_ms']:.2f} | {row['p95_ms']:.2f} |")
    print("\n| Ours | Peer | Times as fast | Target |\n|---|---|---|---|")
    for runtime in installed_runtimes():
        pairs = [("tiny", f"FastDepth, {runtime}", 2), ("tiny", DEFAULT, 100), ("tiny", EQUAL, 10)]
        for name, peer, target in [*pairs, ("small", UNET, 3)]:
            ratio = times[peer]["median_ms"] / times[f"{name}, {runtime}"]["median_ms"]
            print(f"| {name}, {runtime} | {peer} | {ratio:.1f} | {target} |")


if __name__ == "__main__":
    main()
