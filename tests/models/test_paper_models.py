import pytest
import torch
from torch import nn

from distill_depth import UserError
from distill_depth.config.recipes import load_recipe
from distill_depth.models.encoders.attention import SpatialAttention
from distill_depth.models.network import DepthNetwork
from distill_depth.models.parts import DECODERS

# Shaffer-Lassen's table 5.2.
PARAMETERS = {
    "attention": 5_434_049,
    "dinov2": 95_558_593,
    "resnet50": 28_076_801,
    "resnet101": 47_068_929,
    "resnet152": 62_712_577,
    "densenet169": 44_322_689,
    "swin": 96_839_801,
}
DINOV2_TRAINABLE = 8_978_113


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def small(recipe, *overrides):
    torch.manual_seed(0)
    return DepthNetwork(load_recipe(recipe, overrides).model).eval()


@pytest.mark.parametrize("name", PARAMETERS)
def test_shaffer_lassen_models_have_the_published_size(name):
    config = load_recipe(f"shaffer-lassen-{name}").model
    with torch.device("meta"):
        network = DepthNetwork(config).eval()
    assert count(network) == pytest.approx(PARAMETERS[name], rel=0.05)
    if config.frozen_stages == "all":
        assert count(network) - count(network.encoder) == pytest.approx(DINOV2_TRAINABLE, rel=0.05)


@pytest.mark.parametrize(
    ("name", "channels", "sides"),
    [
        ("resnet50", [64, 256, 512, 1024, 2048], [112, 56, 28, 14, 7]),
        ("densenet169", [64, 256, 512, 1280, 1664], [112, 56, 28, 14, 7]),
        ("swin", [128, 256, 512, 1024], [56, 28, 14, 7]),
        ("dinov2", [4 * 768], [16]),
        ("attention", [64, 128, 256, 512], [112, 56, 28, 14]),
        ("transposed", [64, 128, 256, 512], [112, 56, 28, 14]),
    ],
)
def test_shaffer_lassen_decoders_give_112_from_224(name, channels, sides):
    config = load_recipe(f"shaffer-lassen-{name}").model
    decoder = DECODERS[config.decoder](
        channels, widths=[4] * len(config.widths), dropout=0, **config.decoder_options
    )
    maps = [torch.rand(1, width, side, side) for width, side in zip(channels, sides, strict=True)]
    assert decoder.eval()(maps).shape == (1, 4, 112, 112)


@pytest.mark.parametrize("name", ["concatenating", "transposed", "unet"])
@pytest.mark.parametrize("skips", [True, False])
def test_skips_reach_the_output_only_when_they_are_on(name, skips):
    torch.manual_seed(0)
    decoder = DECODERS[name]([4, 6, 8], widths=[8, 8], dropout=0, skips=skips)
    shapes = [(4, 17, 13), (6, 9, 7), (8, 5, 4)]
    maps = [torch.rand(2, *shape, requires_grad=True) for shape in shapes]
    output = decoder(maps)
    output.square().sum().backward()
    assert output.shape == (2, 8, 17, 13)
    assert [each.grad is not None for each in maps] == [skips, skips, True]


@pytest.mark.parametrize("name", DECODERS.names())
def test_decoder_dropout_acts_only_in_training(name):
    network = small("micro", f"model.decoder={name}", "model.dropout=0.5")
    image = torch.rand(2, 3, 48, 64)
    assert torch.equal(network(image), network(image))
    network.train()
    assert not torch.equal(network(image), network(image))


def test_spatial_attention_matches_torchs_multi_head_attention():
    torch.manual_seed(0)
    ours = SpatialAttention(8, heads=2)
    reference = nn.MultiheadAttention(8, 2, bias=False, batch_first=True)
    reference.in_proj_weight, reference.out_proj.weight = ours.to_qkv.weight, ours.project.weight
    features = torch.randn(2, 8, 3, 5)
    cells = features.permute(0, 2, 3, 1).reshape(2, 15, 8)
    expected = cells + reference(cells, cells, cells)[0]
    torch.testing.assert_close(ours(features).permute(0, 2, 3, 1).reshape(2, 15, 8), expected)


def test_moreras_teacher_takes_its_bottleneck_from_depth_and_its_skips_from_colour():
    teacher = small("morera-teacher", "model.encoder=micro", "model.second_encoder=micro")
    image, other_image = torch.rand(2, 1, 3, 48, 64)
    depth, other_depth = 1 + torch.rand(2, 1, 1, 48, 64)
    maps = teacher.run(image, depth).maps

    def unchanged(outputs):
        return [torch.equal(*pair) for pair in zip(outputs.maps, maps, strict=True)]

    assert unchanged(teacher.run(other_image, depth)) == [False, False, False, True]
    assert unchanged(teacher.run(image, other_depth)) == [True, True, True, False]
    with pytest.raises(UserError, match="needs measured depth"):
        teacher(image)


def test_moreras_autoencoder_sees_depth_and_no_colour():
    network = small("morera-autoencoder", "model.second_encoder=micro")
    image, other_image = torch.rand(2, 1, 3, 64, 96)
    depth, other_depth = 1 + torch.rand(2, 1, 1, 64, 96)
    assert torch.equal(network(image, depth), network(other_image, depth))
    assert not torch.equal(network(image, depth), network(image, other_depth))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.encoder=atention"], "Did you mean 'attention'"),
        (["model.decoder=psp-net"], "Did you mean 'pspnet'"),
        (["model.decoder=unet", "model.decoder_options.skip=no"], "decoder_options.*'skip'"),
        (["model.decoder=unet", "model.decoder_options.convolutions=[2, 2]"], "each of the 4"),
        (["model.decoder=token-pyramid", "model.decoder_options.levels=3"], "holds 3 blocks"),
        (["model.decoder=pspnet", "model.encoder_options.widths=[8, 10]"], "multiple of 4"),
        (["model.encoder=attention", "model.encoder_options.heads=3"], "3 attention heads"),
    ],
)
def test_a_model_that_cannot_be_built_says_why(overrides, message):
    with pytest.raises(UserError, match=message):
        small("micro", *overrides)
