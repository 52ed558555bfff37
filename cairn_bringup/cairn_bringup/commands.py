"""What each `cairn` command does, once its arguments are parsed."""

from argparse import Namespace

import cv2

from cairn_bringup import run_folder
from cairn_bringup.config import load_config
from cairn_bringup.finishing import finish, finished_camera, open_finished
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.summary import summary
from cairn_core.errors import InputError
from cairn_core.scan import check_free
from cairn_core.surfels import gather
from cairn_depth import warm_up as depth_kernels
from cairn_depth.network.opening import check_model
from cairn_export.pictures import front_view, keyframe_view
from cairn_fusion import warm_up as fusion_kernels
from cairn_tracking import warm_up as tracking_kernels
from cairn_tracking.airframe import check_mask
from cairn_tracking.tracker import Tracker

cv2.setNumThreads(1)  # at these image sizes its threads cost more CPU than they save


def map_recording(given: Namespace) -> None:
    meter, config = Meter(), load_config(given.config, given.set)
    check_free(given.out, "--out", given.overwrite)
    check_mask(config.tracking.mask)
    if given.surface:
        check_model(config.depth.model)
    recording = open_recording(given.input, given.calibration, given.poses, config.reading)
    for kernels in (
        (tracking_kernels, depth_kernels, fusion_kernels) if given.surface else (tracking_kernels,)
    ):
        kernels.warm_up()
    meter.charge("startup")
    tracker = Tracker(recording.rig, config.tracking, outside_poses=given.poses is not None)
    fly(recording, tracker, given.out, config, meter, given.surface)
    print(summary(finish(given.out, meter, given.surface), given.out))


def finish_scan(given: Namespace) -> None:
    print(summary(finish(given.folder), given.folder))


def render_scan(given: Namespace) -> None:
    if given.backend != "cpu":
        raise InputError("This version has no Vulkan renderer. Use --backend cpu.")
    if given.out.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG, so {given.out} is no name for it. End the name with .png.")
    with open_finished(given.folder) as scan:
        poses, index = scan.poses("final"), given.keyframe
        if index is not None and not 0 <= index < len(poses):
            raise InputError(f"The scan has no keyframe {index}. Give a number from 0 to {len(poses) - 1}.")
        segment = poses.main_segment() if index is None else int(poses.segments[index])
        surfels, view = gather(list(scan.submaps("final")), poses, segment), finished_camera(scan).pinhole
    if index is None:
        picture = front_view(surfels, poses.map_from_camera[poses.segments == segment], given.size)
    else:
        picture = keyframe_view(
            surfels, poses.map_from_camera[index], view.resized(*given.size) if given.size else view
        )
    run_folder.write_png(given.out, picture)
    print(f"Picture   {given.out} ({picture.shape[1]} x {picture.shape[0]}, {len(surfels):,} surfels)")
