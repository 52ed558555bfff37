"""Gathers a rig's calibration from files and messages. Files win over messages, later files over earlier."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cairn_core.calibration_checks import HOW_TO_CALIBRATE, check_lever
from cairn_core.calibration_files import Pieces, is_rectified, read_calibration, topics_in
from cairn_core.calibration_lenses import camera_in, published_camera
from cairn_core.calibration_section import Section
from cairn_core.calibration_texts import CalibrationText, read_texts
from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert
from cairn_core.registration import HOW_TO_ALIGN, Registration, Reprojection
from cairn_core.rig import Rig
from cairn_core.static_transforms import StaticTransforms, frame_name

CARRIED_TOPIC = "/cairn/calibration"  # std_msgs/String in the recorder's bags: each file's text, in order

_HOW_TO_RELATE = (
    "Name the file from `cairn calibrate`, or Kalibr's camchain-imucam.yaml, with --calibration (in a "
    "launch, calibration:=), or publish the transform from the IMU's frame to the camera's optical frame on "
    "/tf_static."
)
_MOST_LISTED = 6


class Calibration:
    def __init__(self, files: Sequence[Path], image_topic: str = "", carried: Sequence[str] = ()):
        """The topic picks a camera from a file that has several, and tells whether images are rectified."""
        self._rectified = is_rectified(image_topic)
        self._pieces = Pieces()
        self._camera_info: Any = None
        self._transforms = StaticTransforms()
        for document in _documents(files, carried):
            read_calibration(document, image_topic, self._pieces)
        self._camera = camera_in(self._pieces.lens, self._rectified) if self._pieces.lens else None

    def add_camera_info(self, message: Any) -> None:
        self._camera_info = message

    def add_transforms(self, tf_message: Any) -> None:
        self._transforms.add(tf_message)

    def rig(self, camera_frame: str, imu_frame: str | None) -> Rig:
        """With no IMU (None), the body is the camera."""
        camera = self._camera or self._published_camera()
        camera = dataclasses.replace(camera, readout_s=self._pieces.line_delay_s * camera.pinhole.height)
        if imu_frame is None:
            return Rig(camera, np.eye(4), has_imu=False)
        imu_from_camera = self._imu_from_camera(self._optical(camera_frame), frame_name(imu_frame))
        check_lever(imu_from_camera)
        return Rig(camera, imu_from_camera, self._pieces.imu_noise, self._pieces.time_offset_s)

    def child_from_body(self, child: str, camera_frame: str, imu_frame: str | None) -> Pose:
        """For odometry whose poses are those of the frame `child`. With no name, they are the body's."""
        if not child:
            return np.eye(4)
        if (
            imu_frame is not None
            and (child_from_imu := self._transforms.between(child, imu_frame)) is not None
        ):
            return child_from_imu
        if (child_from_camera := self._transforms.between(child, self._optical(camera_frame))) is not None:
            return child_from_camera @ invert(self.rig(camera_frame, imu_frame).body_from_camera)
        raise InputError(
            f"The odometry gives the poses of {child!r}, and nothing places the camera in that frame. "
            f"Publish the transform from {child!r} to {camera_frame!r} on /tf_static."
        )

    def registration(
        self, camera: Camera, camera_frame: str, depth_frame: str, depth_info: Any, topic: str
    ) -> Registration:
        """Depth in the colour camera's frame is aligned already. Any other needs its CameraInfo."""
        optical, depth_optical = self._optical(camera_frame), self._transforms.optical(depth_frame)
        if depth_optical in ("", optical, frame_name(camera_frame)):
            return Registration(camera)
        camera_from_depth = self._transforms.between(optical, depth_optical)
        if camera_from_depth is None or depth_info is None:
            lack = "nothing on /tf_static joins the two" if depth_info else "they have no camera_info"
            raise InputError(
                f"The depth images are in the frame {depth_frame!r}, not the colour camera's "
                f"{camera_frame!r}, and {lack}. {HOW_TO_ALIGN}"
            )
        depth_camera = published_camera(depth_info, "the depth's camera_info", is_rectified(topic))
        return Reprojection(camera, depth_camera, camera_from_depth)

    def _published_camera(self) -> Camera:
        if self._camera_info is None:
            raise InputError(
                f"The camera has no calibration: no camera_info, and no file with a lens. {HOW_TO_CALIBRATE}"
            )
        return published_camera(self._camera_info, "camera_info", self._rectified)

    def _optical(self, image_frame: str) -> str:
        """Where TF does not know the images' frame, it may know that of their CameraInfo."""
        named = [image_frame, *([self._camera_info.header.frame_id] if self._camera_info else [])]
        return self._transforms.optical(next(filter(self._transforms.joined, named), image_frame))

    def _imu_from_camera(self, camera_frame: str, imu_frame: str) -> Pose:
        pieces = self._pieces
        if pieces.imu_from_camera is not None:
            return pieces.imu_from_camera
        if pieces.mount_from_camera is not None:
            return invert(pieces.mount_from_imu) @ pieces.mount_from_camera
        # One name on both sensors is a driver's default, not a claim that their axes agree.
        linked = self._transforms.between(imu_frame, camera_frame) if camera_frame != imu_frame else None
        if linked is None:
            why = self._why_apart(camera_frame, imu_frame) if camera_frame or imu_frame else ""
            raise InputError(
                f"The calibration has no transform between the IMU and the camera{why}. {_HOW_TO_RELATE}"
            )
        return linked

    def _why_apart(self, camera_frame: str, imu_frame: str) -> str:
        if camera_frame == imu_frame:
            return f": both name their frame {imu_frame!r}"
        camera, imu = (
            ", ".join(self._transforms.joined(frame)[:_MOST_LISTED]) or "nothing"
            for frame in (camera_frame, imu_frame)
        )
        joins = f"/tf_static joins the first to {imu}, and the second to {camera}"
        return f" (from {imu_frame!r} to {camera_frame!r}): {joins}"


def calibrated_topics(files: Sequence[Path], carried: Sequence[str] = ()) -> list[str]:
    """The sensors' topics that calibration names: the winning file's first, and cam0 before cam1."""
    return [topic for document in reversed(_documents(files, carried)) for topic in topics_in(document)]


def _documents(files: Sequence[Path], carried: Sequence[str]) -> list[Section]:
    """Files that are named win over those that a bag carried."""
    texts = [CalibrationText(f"the bag's calibration file {n}", text) for n, text in enumerate(carried, 1)]
    return [text.parsed() for text in (*texts, *read_texts(files))]
