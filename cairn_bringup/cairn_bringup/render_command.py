"""`cairn render`: one picture of a finished scan."""

from argparse import Namespace
from contextlib import closing

import cv2
import numpy as np

from cairn_bringup import run_folder
from cairn_bringup.finished_scan import finished_camera, open_finished
from cairn_core.camera import Pinhole
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, make_pose
from cairn_core.scan import Scan
from cairn_core.surfels import gather
from cairn_core.walls import up_direction
from cairn_export.pictures import Style, front_view, keyframe_view
from cairn_render.backdrop import backdrop
from cairn_render.backends import BackendError, CpuBackend, open_vulkan

cv2.setNumThreads(1)


def render_scan(given: Namespace) -> None:
    if given.out.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG, so {given.out} is no name for it. End the name with .png.")
    if given.over_photo and given.keyframe is None:
        raise InputError("--over-photo needs to know which photo. Add --keyframe N.")
    if given.at is not None and given.eye is None:
        raise InputError("--at needs a place to look from. Add --eye X Y Z.")
    try:
        with (
            closing(open_vulkan() if given.backend == "vulkan" else CpuBackend()) as backend,
            open_finished(given.folder) as scan,
        ):
            picture, count = _picture(scan, given, Style(backend, given.show))
    except BackendError as error:
        raise InputError(f"{error} Use --backend cpu, or install the GPU's Vulkan driver.") from error
    run_folder.write_png(given.out, picture)
    height, width, _ = picture.shape
    print(f"Picture   {given.out} ({width} x {height}, {count:,} surfels, drawn with {backend.name})")


def _picture(scan: Scan, given: Namespace, style: Style) -> tuple[np.ndarray, int]:
    """And the number of surfels that it was drawn from."""
    poses, index, camera = scan.poses("final"), given.keyframe, finished_camera(scan)
    if index is not None and not 0 <= index < len(poses):
        raise InputError(f"The scan has no keyframe {index}. Give a number from 0 to {len(poses) - 1}.")
    segment = poses.main_segment() if index is None else int(poses.segments[index])
    surfels = gather(list(scan.submaps("final")), poses, segment)
    cameras = poses.map_from_camera[poses.segments == segment]
    if given.eye is not None:
        middle_m = np.median(surfels["position_m"], axis=0) if given.at is None else np.array(given.at)
        eye = _looking(np.array(given.eye), middle_m, up_direction(cameras))
        picture = keyframe_view(surfels, eye, _free_view(camera.pinhole, given.size), style)
    elif index is not None:
        view = camera.pinhole.resized(*given.size) if given.size else camera.pinhole
        under = backdrop(scan.keyframe(index).photo, camera, view) if given.over_photo else None
        picture = keyframe_view(surfels, poses.map_from_camera[index], view, style._replace(under=under))
    else:
        picture = front_view(surfels, cameras, given.size, style)
    return picture, len(surfels)


def _looking(eye_m: np.ndarray, at_m: np.ndarray, up: np.ndarray) -> Pose:
    if not (distance_m := np.linalg.norm(at_m - eye_m)) > 1e-6:
        raise InputError("--eye and --at are the same point, which gives no direction. Move one of them.")
    ahead = (at_m - eye_m) / distance_m
    right = np.cross(ahead, up)
    if np.linalg.norm(right) < 0.05:  # straight up or down
        right = np.cross(ahead, np.roll(up, -1))
    right /= np.linalg.norm(right)
    return make_pose(np.column_stack([right, np.cross(ahead, right), ahead]), eye_m)


def _free_view(lens: Pinhole, size: tuple[int, int] | None) -> Pinhole:
    """As wide as the camera's, with square pixels."""
    width, height = size or (lens.width, lens.height)
    focal_px = lens.fx * width / lens.width
    return Pinhole(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)
