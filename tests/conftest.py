import os
import tempfile

import pytest

_scratch = tempfile.TemporaryDirectory(prefix="distill-depth-tests-", ignore_cleanup_errors=True)
os.environ["DISTILL_DEPTH_CACHE"] = _scratch.name
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["DISTILL_DEPTH_TRACKING"] = "off"
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A micro student with random weights, made for a camera of focal 0.8."""
    import torch

    from distill_depth.card import ModelCard
    from distill_depth.config.schema import ModelConfig
    from distill_depth.models.checkpoint import save_checkpoint
    from distill_depth.models.network import DepthNetwork

    torch.manual_seed(0)
    network = DepthNetwork(ModelConfig(encoder="micro", size=(48, 64), widths=(16, 16, 8, 8)))
    network.typical_log_depth.fill_(1.0)
    network.head.weight.data *= 10
    path = tmp_path_factory.mktemp("checkpoint") / "best.safetensors"
    save_checkpoint(path, network, ModelCard(size=(48, 64), focal=0.8, depth_range=(0.5, 8.0)))
    return path


@pytest.fixture
def learnt_encoder(monkeypatch):
    """Registers `learnt`: the micro encoder, with "pretrained" weights that need no download."""
    import torch

    from distill_depth.models.encoders.scratch import MicroEncoder
    from distill_depth.models.parts import ENCODERS

    def learnt(*, in_channels, pretrained):
        with torch.random.fork_rng(enabled=pretrained):
            if pretrained:
                torch.manual_seed(7)
            return MicroEncoder(in_channels=in_channels, pretrained=False)

    monkeypatch.setitem(ENCODERS._parts, "learnt", learnt)
