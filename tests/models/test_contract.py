"""What every encoder, decoder and recipe must do. Registering or shipping one tests it."""

import pytest
import torch

from distill_depth.card import ModelCard
from distill_depth.config.recipes import load_recipe, recipe_names
from distill_depth.data.cache.pictures import fit_sample
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.losses import HINTS, LOSSES
from distill_depth.models.checkpoint import load_checkpoint, save_checkpoint
from distill_depth.models.network import DepthNetwork
from distill_depth.models.parts import DECODERS, ENCODERS
from distill_depth.models.resampling import resize

SIZE = (64, 96)
ODD_SIZES = [(33, 47), (71, 37)]
# The real architectures, made narrow and shallow so that they build in milliseconds.
# Under 16 channels, oneDNN crashes on strided 1×1 convolutions with AVX-512.
NARROW = {
    "attention": {"widths": [16, 16, 16, 16]},
    "densenet": {"growth_rate": 4, "block_config": [2, 2, 2, 2]},
    "resnet": {"layers": [1, 1, 1, 1], "channels": [16, 16, 16, 16]},
    "swin": {"embed_dim": 8, "depths": [2, 2, 2, 2], "num_heads": [1, 1, 1, 1]},
    "vit": {"embed_dim": 16, "num_heads": 2},
}
# A base is made of a published model, and has tests of its own.
OWN_ENCODERS = [name for name in ENCODERS.names() if name != "published"]
CASES = {
    **{f"encoder {name}": ("micro", {"model.encoder": name}) for name in OWN_ENCODERS},
    **{f"decoder {name}": ("micro", {"model.decoder": name}) for name in DECODERS.names()},
    **{
        f"second encoder {name}": ("micro", {"model.second_encoder": name}) for name in OWN_ENCODERS
    },
    **{
        f"{name} without skips": (
            "micro",
            {"model.decoder": name, "model.decoder_options.skips": False},
        )
        for name in ("additive", "concatenating", "transposed")
    },
    **{f"recipe {name}": (name, {}) for name in recipe_names() if name != "teacher-base"},
}


def narrowed(name, overrides):
    recipe = load_recipe(name, overrides)
    model = recipe.model
    second = model.second_encoder or ""
    options = next((o for family, o in NARROW.items() if model.encoder.startswith(family)), {})
    return recipe.but(
        model=model.but(
            encoder_options=model.encoder_options | options,
            second_encoder="test_resnet" if second.startswith("resnet") else model.second_encoder,
            widths=[8] * len(model.widths),
        )
    )


@pytest.fixture(scope="module")
def rooms():
    fitted = [fit_sample(render_room(seed, SIZE), SIZE) for seed in range(3)]
    rgb, depth = (torch.stack([torch.tensor(f[key]) for f in fitted]) for key in ("image", "depth"))
    return rgb.permute(0, 3, 1, 2) / 255, depth[:, None].float()


def predict(network, image, depth):
    return network(image, None if network.config.depth_input == "never" else depth)


@pytest.mark.parametrize("case", CASES)
def test_trains_takes_odd_sizes_and_reloads(case, rooms, tmp_path):
    torch.manual_seed(0)
    recipe, (image, depth) = narrowed(*CASES[case]), rooms
    network = DepthNetwork(recipe.model)

    outputs = network.run(image, None if recipe.model.depth_input == "never" else depth)
    terms = recipe.relative_loss if recipe.model.head == "sigmoid" else recipe.loss
    prediction = resize(outputs.depth, SIZE)
    losses = [LOSSES[name](prediction, depth, **term.options) for name, term in terms.items()]
    for name, term in recipe.distil.hints.items():
        if name == "skips":  # `adapt` compares these itself, with no adapter
            continue
        hint = HINTS[name](network, 6, **term.options)
        losses.append(hint(outputs, torch.randn(len(image), 6, 3, 4)).mean())
    sum(losses).backward()
    gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert any(gradient.any() for gradient in gradients)
    if terms:
        assert all(weight.grad is not None for weight in network.decoder.parameters())
    torch.optim.SGD(network.parameters(), 1e-3).step()

    save_checkpoint(tmp_path / "model.safetensors", network.eval(), ModelCard(size=SIZE))
    reloaded = load_checkpoint(tmp_path / "model.safetensors").network
    for size in ODD_SIZES:
        inputs = resize(image[:1], size), depth[:1]
        with torch.no_grad():
            result = predict(network, *inputs)
            assert torch.equal(predict(reloaded, *inputs), result)
        assert (result.shape[:2], result.dtype) == ((1, 1), torch.float32)
        assert result.isfinite().all() and (result > 0).all()
        assert (result.shape[2] > result.shape[3]) == (size[0] > size[1])


@pytest.mark.parametrize("name", OWN_ENCODERS)
def test_an_encoder_reports_its_maps(name):
    encoder = ENCODERS[name](in_channels=3, pretrained=False)
    maps = encoder(torch.rand(2, 3, *ODD_SIZES[0]))
    assert [each.shape[1] for each in maps] == list(encoder.channels)
    sides = [each.shape[-1] for each in maps]
    assert sides == sorted(sides, reverse=True)


@pytest.mark.parametrize(
    "case",
    [*(f"decoder {name}" for name in DECODERS.names()), "encoder attention"],
)
def test_a_tiny_model_overfits_a_few_frames(case, rooms):
    torch.manual_seed(0)
    image, depth = (resize(each, (32, 48)) for each in rooms)
    model = narrowed(*CASES[case]).model.but(widths=(16, 16))
    network = DepthNetwork(model)
    network.typical_log_depth.copy_(depth.log().mean())
    optimiser = torch.optim.Adam(network.parameters(), 0.01, fused=True)
    for _ in range(100 if "smp" in case else 40):
        prediction = network(image)
        target = resize(depth, prediction.shape[-2:])
        loss = LOSSES["log_rmse"](prediction, target)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    # No model that ignores the picture can beat the frames' mean map.
    blind = target.log().mean(0, keepdim=True).exp().expand_as(target)
    assert loss < 0.5 * LOSSES["log_rmse"](blind, target)
