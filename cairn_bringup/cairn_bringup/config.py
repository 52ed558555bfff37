"""Every stage's settings together, from files, profiles and from `--set`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from cairn_bringup import SHARE
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.settings import configure, read_configs
from cairn_depth.settings import DepthSettings
from cairn_fusion.settings import FusionSettings
from cairn_render.settings import RenderSettings
from cairn_tracking.settings import TrackingSettings


@dataclasses.dataclass(frozen=True)
class Config:
    reading: ReadingSettings
    tracking: TrackingSettings
    depth: DepthSettings
    fusion: FusionSettings
    render: RenderSettings


STAGES: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Config)}


def load_config(names: Sequence[str] = (), assignments: Sequence[str] = ()) -> Config:
    """`names` are what `--config` was given: files and profiles."""
    values = read_configs(names, SHARE / "config", assignments)
    return Config(**{stage: configure(kind, stage, values.get(stage, {})) for stage, kind in STAGES.items()})
