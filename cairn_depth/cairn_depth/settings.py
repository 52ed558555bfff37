"""The depth stage's settings."""

from dataclasses import dataclass

from cairn_core.errors import InputError
from cairn_core.settings import setting


@dataclass(frozen=True)
class DepthSettings:
    model: str = setting("none", "The depth network. This version has none and measures by stereo alone.")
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
        14.0,
        "Parallax sought for the farther neighbours; more is more precise, but sees less of each recess.",
        (2.0, 30.0),
    )

    def __post_init__(self) -> None:
        if self.model != "none":
            raise InputError(
                f"depth.model cannot be {self.model!r}: this version measures depth by stereo only. "
                "Leave it out, or set it to none."
            )
