"""The surface, fused afresh on the final poses."""

from dataclasses import replace

from tqdm import tqdm

from cairn_core.camera import Camera
from cairn_core.records import KeyframePoses, Submap
from cairn_core.scan import Scan
from cairn_depth.depth import measure_flight
from cairn_depth.photo import prepare
from cairn_depth.prior.fit import Fitter
from cairn_depth.prior.guess import Guess, unpack
from cairn_depth.prior.inference import infer
from cairn_depth.prior.picture import Picture
from cairn_depth.settings import DepthSettings
from cairn_fusion.fusion import Fusion
from cairn_fusion.settings import FusionSettings


def rebuild(scan: Scan, poses: KeyframePoses, camera: Camera) -> tuple[list[Submap], dict]:
    """The submaps, how many `samples` stereo found in how many `pixels`, and the `inferred_frames`."""
    fusion = Fusion(scan.settings(FusionSettings, "fusion"))
    fusion.set_poses(poses)
    frames = measure_flight(
        lambda index: replace(scan.keyframe(index), camera=camera),
        poses,
        scan.settings(DepthSettings, "depth"),
        lambda index: scan.depth("survey", index),
    )
    pixels = 0
    for frame in tqdm(frames, total=len(poses), desc="Finishing", unit=" keyframes", disable=None):
        fusion.integrate(frame)
        pixels += frame.depth_m.size
    inferred = _fill_holes(scan, poses, camera, fusion)
    return fusion.submaps(), {"samples": fusion.samples, "pixels": pixels, "inferred_frames": inferred}


def _fill_holes(scan: Scan, poses: KeyframePoses, camera: Camera, fusion: Fusion) -> int:
    """Fit the flight's predictions to the whole measured map. Returns how many added to it."""
    fitter, max_pixels, used = Fitter(), scan.settings(DepthSettings, "depth").max_pixels, 0
    for index, map_from_camera in enumerate(poses.map_from_camera):
        if not (packed := scan.depth("prediction", index)):
            continue
        keyframe = replace(scan.keyframe(index), camera=camera)
        picture = Picture.of(prepare(keyframe, max_pixels), up=map_from_camera[2, :3])
        if not (prediction := unpack(packed, picture)):
            continue
        model = fusion.model_view(keyframe.key, picture.view)
        if frame := infer(Guess(keyframe, picture, prediction), model, fitter):
            fusion.integrate(frame)
            used += 1
    return used
