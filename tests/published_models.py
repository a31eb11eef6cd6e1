"""Random-weight models with the geometry and processors of the published families."""

import pytest
import torch

transformers = pytest.importorskip("transformers")
LAYERS = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "initializer_range": 0.15}
TAPS = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
FAMILIES = ("metric", "relative", "dpt", "dpt-dinov2", "zoedepth", "depth-pro")


def config_and_processor(family):
    t = transformers
    dinov2 = t.Dinov2Config(**LAYERS, **TAPS, patch_size=14, image_size=56)
    if family == "dpt":
        config = t.DPTConfig(**LAYERS, **NECK, image_size=64, backbone_out_indices=[0, 1, 2, 3])
        return config, t.DPTImageProcessor(size=64, **COLOURS)
    if family == "dpt-dinov2":
        processor = t.DPTImageProcessor(do_resize=False, do_pad=True, size_divisor=14, **COLOURS)
        return t.DPTConfig(backbone_config=dinov2, **NECK), processor
    if family == "zoedepth":
        heads = [
            {"name": name, "n_bins": 64, "min_depth": 0.001, "max_depth": far}
            for name, far in (("nyu", 10.0), ("kitti", 80.0))
        ]
        backbone = t.BeitConfig(**LAYERS, **TAPS, image_size=64, use_relative_position_bias=True)
        config = t.ZoeDepthConfig(
            backbone_config=backbone,
            **NECK,
            bottleneck_features=8,
            bin_configurations=heads,
            num_patch_transformer_layers=4,
            patch_transformer_hidden_size=128,
            patch_transformer_intermediate_size=8,
            patch_transformer_num_attention_heads=2,
        )
        return config, t.ZoeDepthImageProcessor(size={"height": 64, "width": 96}, **COLOURS)
    if family == "depth-pro":
        encoder = {"model_type": "dinov2", **LAYERS, "image_size": 32, "patch_size": 4}
        config = t.DepthProConfig(
            patch_size=32,
            fusion_hidden_size=16,
            use_fov_model=True,
            initializer_range=0.02,
            intermediate_hook_ids=[2, 1],
            intermediate_feature_dims=[16, 16],
            scaled_images_feature_dims=[16, 16, 16],
            merge_padding_value=1,
            **{f"{part}_model_config": dict(encoder) for part in ("patch", "image", "fov")},
        )
        return config, t.DepthProImageProcessor(size={"height": 128, "width": 128})
    kind = {"depth_estimation_type": family, "max_depth": 20 if family == "metric" else 1}
    config = t.DepthAnythingConfig(
        backbone_config=dinov2, **NECK, **kind, reassemble_hidden_size=16, head_hidden_size=8
    )
    return config, t.DPTImageProcessor(
        size=84, keep_aspect_ratio=True, ensure_multiple_of=14, **COLOURS
    )


def save_model(folder, family):
    torch.manual_seed(0)
    config, processor = config_and_processor(family)
    model = transformers.AutoModelForDepthEstimation.from_config(config).eval()
    with torch.no_grad():  # a last ReLU would otherwise leave little but zeros
        if family != "zoedepth":
            [layer for layer in model.head.modules() if isinstance(layer, torch.nn.Conv2d)][
                -1
            ].bias += family != "metric"
        if family == "depth-pro":
            model.fov_model.head.layers[-1].weight.zero_()
            model.fov_model.head.layers[-1].bias += 60
            model.head.layers[-2].weight.abs_().mul_(1e-3)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor
