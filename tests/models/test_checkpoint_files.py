import json
import shutil

import pytest
import safetensors.torch
import torch

import distill_depth as dd
from distill_depth import UserError
from distill_depth.models.checkpoint import (
    FORMAT_VERSION,
    load_checkpoint,
    read_checkpoint,
    read_notes,
    save_checkpoint,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def rewrite(checkpoint, path, change):
    header, tensors = read_checkpoint(checkpoint)
    change(header, tensors)
    safetensors.torch.save_file(tensors, path, {"distill_depth": json.dumps(header)})
    return path


def test_card_and_frame_names_come_back(checkpoint, path):
    network, card, _ = load_checkpoint(checkpoint)
    names = [f"küche/{number:06}" for number in range(1000)]
    save_checkpoint(path, network, card, names)
    loaded = load_checkpoint(path)
    assert (loaded.card.focal, loaded.card.size, loaded.frames) == (0.8, (48, 64), names)
    assert not loaded.network.training


def test_loading_leaves_the_random_stream_alone(checkpoint):
    before = torch.get_rng_state()
    load_checkpoint(checkpoint)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_run_folder_means_its_best_weights_or_else_its_last(checkpoint, tmp_path):
    network, card, _ = load_checkpoint(checkpoint)
    with pytest.raises(UserError, match="not a run folder"):
        load_checkpoint(tmp_path)
    for name in ("last", "best"):
        save_checkpoint(tmp_path / f"{name}.safetensors", network, card, [name])
        assert load_checkpoint(tmp_path).frames == [name]


def test_a_missing_file_is_named(path):
    with pytest.raises(UserError, match=path.name):
        load_checkpoint(path)


@pytest.mark.parametrize("kept", [0, 0.0001, 0.01, 0.5, 0.9999])
def test_a_truncated_file_is_refused(checkpoint, path, kept):
    whole = checkpoint.read_bytes()
    path.write_bytes(whole[: int(len(whole) * kept)])
    with pytest.raises(UserError, match=rf"{path.name} is truncated"):
        load_checkpoint(path)


def test_another_programs_weights_are_refused(path):
    safetensors.torch.save_file({"weight": torch.ones(3)}, path, {"format": "pt"})
    with pytest.raises(UserError, match="distill-depth did not write it"):
        load_checkpoint(path)


def test_a_pickle_is_refused_and_never_run(checkpoint, path, tmp_path):
    class Copies:
        def __reduce__(self):
            return shutil.copy, (str(checkpoint), str(tmp_path / "ran"))

    torch.save(Copies(), path)
    with pytest.raises(UserError, match="not a distill-depth checkpoint"):
        load_checkpoint(path)
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(checkpoint, path):
    rewrite(checkpoint, path, lambda header, _: header.update(format=FORMAT_VERSION + 1))
    with pytest.raises(UserError, match="Upgrade distill-depth"):
        load_checkpoint(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, tensors: tensors.pop("network/head.weight"),
        lambda header, tensors: header["model"].update(widths=[16, 16, 8, 4]),
        lambda header, tensors: header.pop("card"),
    ],
)
def test_weights_that_do_not_fit_their_description_are_refused(checkpoint, path, change):
    with pytest.raises(UserError, match="does not match the model"):
        load_checkpoint(rewrite(checkpoint, path, change))


def test_a_part_that_is_not_registered_here_is_named(checkpoint, path):
    rewrite(checkpoint, path, lambda header, _: header["model"].update(decoder="homemade"))
    with pytest.raises(UserError, match="decoder 'homemade'"):
        load_checkpoint(path)


def with_header(source, target, part, changes):
    header = read_notes(source)
    (header[part] if part else header).update(changes)
    safetensors.torch.save_file(
        safetensors.torch.load_file(source), target, {"distill_depth": json.dumps(header)}
    )
    return target


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("model", {"widths": [10**6] * 4}),
        ("model", {"decoder_options": {"attention": 10**7}}),
        ("model", {"encoder": "hf-hub:someone/resnet18"}),
        ("card", {"size": [60000, 60000]}),
        ("card", {"size": [0, 0]}),
        (None, {"format": "1"}),
    ],
)
def test_a_header_that_its_tensors_do_not_bear_out_builds_nothing(
    checkpoint, tmp_path, part, changes
):
    with pytest.raises(dd.UserError, match=r"foreign\.safetensors"):
        dd.load(with_header(checkpoint, tmp_path / "foreign.safetensors", part, changes))


def test_a_checkpoint_names_and_opens_no_other_file(tmp_path):
    network = dd.DepthNetwork(dd.ModelConfig(encoder="test_resnet", widths=[4]))
    options = {"encoder_options": {"checkpoint_path": str(tmp_path / "private.pth")}}
    network.config = network.config.but(**options)
    dd.save_checkpoint(own := tmp_path / "own.safetensors", network, dd.ModelCard(size=(32, 32)))
    assert b"private" not in own.read_bytes()
    # That file does not exist, so any attempt on it would fail.
    assert dd.load(with_header(own, tmp_path / "foreign.safetensors", "model", options))
