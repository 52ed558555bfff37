"""The depth stage's settings."""

from dataclasses import dataclass

from cairn_core.settings import setting


@dataclass(frozen=True)
class DepthSettings:
    model: str = setting(
        "onnx-community/depth-anything-v2-small",
        "The depth network: a hub repository, an ONNX file or a folder; `none` for stereo alone.",
    )
    max_pixels: int = setting(
        420_000,
        "Larger photos are shrunk to this many pixels for matching; CPU time and surfels grow with it.",
        (10_000, 9_000_000),
    )
    spacing_deg: float = setting(
        4.5,
        "Parallax between the keyframes that get a depth map; those between serve as their neighbours.",
        (0.0, 30.0),
    )
    baseline_deg: float = setting(
        17.0,
        "Parallax sought for the farther neighbours; more is more precise, but sees less of each recess.",
        (2.0, 30.0),
    )
