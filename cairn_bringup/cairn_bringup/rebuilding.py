"""The surface, fused afresh on the final poses."""

from dataclasses import replace
from typing import Any

from tqdm import tqdm

from cairn_bringup.config import STAGES
from cairn_core.camera import Camera
from cairn_core.records import KeyframePoses, Submap
from cairn_core.scan import Scan
from cairn_core.settings import configure
from cairn_depth.depth import measure_flight
from cairn_fusion.fusion import Fusion


def rebuild(scan: Scan, poses: KeyframePoses, camera: Camera) -> tuple[list[Submap], dict]:
    """The submaps, and how many `samples` stereo found in how many `pixels`."""
    fusion = Fusion(stored_settings(scan, "fusion"))
    fusion.set_poses(poses)
    frames = measure_flight(
        lambda index: replace(scan.keyframe(index), camera=camera),
        poses,
        stored_settings(scan, "depth"),
        lambda index: scan.depth("survey", index),
    )
    pixels = 0
    for frame in tqdm(frames, total=len(poses), desc="Finishing", unit=" keyframes", disable=None):
        fusion.integrate(frame)
        pixels += frame.depth_m.size
    return fusion.submaps(), {"samples": fusion.samples, "pixels": pixels}


def stored_settings(scan: Scan, stage: str) -> Any:
    """Those that the scan was flown with."""
    return configure(STAGES[stage], stage, scan.note(f"settings.{stage}", {}))
