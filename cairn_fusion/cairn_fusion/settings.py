"""The fusion stage's settings."""

from dataclasses import dataclass

from cairn_core.settings import setting


@dataclass(frozen=True)
class FusionSettings:
    gate_sigmas: float = setting(
        2.5,
        "How far along the ray a sample may lie from its surfel; wider merges a sill into its wall.",
        (1, 10),
    )
    drift_percent: float = setting(
        0.4,
        "Added to that gate, as a share of the depth, for poses that disagree; less doubles a wall.",
        (0.0, 10.0),
    )
    cloud_points: int = setting(
        150_000, "The published cloud is thinned to this many points, to spare the link.", (1_000, 10_000_000)
    )
