"""Exports Depth Anything V2 Small's architecture with an untrained head, to stand in for the real weights.

It costs what the real model costs, and what it predicts is nonsense. The backbone is facebook/dinov2-small,
from the hub. Needs torch, transformers and onnx, in an environment of their own: Cairn depends on neither.

    python bench/stand_in.py stand_in.onnx [--metric RANGE_M]
"""

import argparse

import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Backbone

BACKBONE = "facebook/dinov2-small"


class DepthOnly(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixel_values):
        return self.model(pixel_values).predicted_depth


def build(range_m):
    backbone = Dinov2Backbone.from_pretrained(
        BACKBONE, out_indices=[3, 6, 9, 12], reshape_hidden_states=False
    )
    kind = {"depth_estimation_type": "metric", "max_depth": range_m} if range_m else {}
    model = DepthAnythingForDepthEstimation(DepthAnythingConfig(backbone_config=backbone.config, **kind))
    model.backbone = backbone
    torch.manual_seed(0)
    for layer in [*model.neck.modules(), *model.head.modules()]:
        if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            layer.reset_parameters()  # transformers' own start is so small that the output is a constant
    return model.eval()


@torch.no_grad()
def spread_output(model, picture, mean, deviation):
    """Scales and shifts the last layer, so that its activation passes a map as varied as a real one."""
    last, seen = model.head.conv3, []
    with last.register_forward_hook(lambda _layer, _input, output: seen.append(output)):
        model(picture)
    gain = deviation / seen[0].std()
    last.weight *= gain
    last.bias.copy_((last.bias - seen[0].mean()) * gain + mean)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", metavar="FILE.onnx")
    parser.add_argument("--metric", type=int, metavar="RANGE_M", help="with a metric model's head")
    given = parser.parse_args()
    model = build(given.metric)
    picture = torch.nn.functional.interpolate(torch.randn(1, 3, 12, 16), (224, 294), mode="bicubic")
    spread_output(model, picture, mean=0.0 if given.metric else 4.0, deviation=1.0)
    torch.onnx.export(
        DepthOnly(model).eval(),
        (picture,),
        given.out,
        input_names=["pixel_values"],
        output_names=["predicted_depth"],
        dynamic_axes={
            "pixel_values": {0: "batch_size", 2: "height", 3: "width"},
            "predicted_depth": {0: "batch_size", 1: "rows", 2: "columns"},
        },
        opset_version=14,  # as the hub's
        dynamo=False,
    )


if __name__ == "__main__":
    main()
