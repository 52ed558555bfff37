"""Gathers a rig's calibration from files and messages. Files win over messages, later files over earlier."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cairn_core.calibration_checks import HOW_TO_CALIBRATE, checked_camera
from cairn_core.calibration_files import Pieces, is_rectified, read_calibration
from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert, pose_from_row
from cairn_core.registration import HOW_TO_ALIGN, Registration, Reprojection
from cairn_core.rig import Rig

_HOW_TO_RELATE = (
    "Name the file from `cairn calibrate`, or Kalibr's camchain-imucam.yaml, with --calibration (in a "
    "launch, calibration:=), or publish the transform from the IMU's frame to the camera's optical frame on "
    "/tf_static."
)


class Calibration:
    def __init__(self, files: Sequence[Path], image_topic: str = ""):
        """The topic picks a camera from a file that has several, and tells whether images are rectified."""
        self._rectified = is_rectified(image_topic)
        self._pieces = Pieces()
        self._camera_info: Any = None
        self._links: dict[str, Any] = {}  # TransformStamped, by child frame
        for path in files:
            read_calibration(path, image_topic, self._pieces)

    def add_camera_info(self, message: Any) -> None:
        self._camera_info = message

    def add_transforms(self, tf_message: Any) -> None:
        self._links |= {link.child_frame_id.lstrip("/"): link for link in tf_message.transforms}

    def rig(self, camera_frame: str, imu_frame: str | None) -> Rig:
        """With no IMU (None), the body is the camera."""
        camera = self._pieces.camera or self._published_camera()
        camera = dataclasses.replace(camera, readout_s=self._pieces.line_delay_s * camera.pinhole.height)
        if imu_frame is None:
            return Rig(camera, np.eye(4), has_imu=False)
        imu_from_camera = self._imu_from_camera(camera_frame.lstrip("/"), imu_frame.lstrip("/"))
        return Rig(camera, imu_from_camera, self._pieces.imu_noise, self._pieces.time_offset_s)

    def child_from_body(self, child: str, camera_frame: str, imu_frame: str | None) -> Pose:
        """For odometry whose poses are those of the frame `child`. With no name, they are the body's."""
        if not child:
            return np.eye(4)
        if imu_frame is not None and (child_from_imu := self._between(child, imu_frame)) is not None:
            return child_from_imu
        if (child_from_camera := self._between(child, camera_frame)) is not None:
            return child_from_camera @ invert(self.rig(camera_frame, imu_frame).body_from_camera)
        raise InputError(
            f"The odometry gives the poses of {child!r}, and nothing places the camera in that frame. "
            f"Publish the transform from {child!r} to {camera_frame!r} on /tf_static."
        )

    def registration(
        self, camera: Camera, camera_frame: str, depth_frame: str, depth_info: Any, topic: str
    ) -> Registration:
        """Depth in the colour camera's frame is aligned already. Any other needs its CameraInfo."""
        if depth_frame.lstrip("/") in ("", camera_frame.lstrip("/")):
            return Registration(camera)
        camera_from_depth = self._between(camera_frame, depth_frame)
        if camera_from_depth is None or depth_info is None:
            lack = "nothing on /tf_static joins the two" if depth_info else "they have no camera_info"
            raise InputError(
                f"The depth images are in the frame {depth_frame!r}, not the colour camera's "
                f"{camera_frame!r}, and {lack}. {HOW_TO_ALIGN}"
            )
        return Reprojection(
            camera, _camera_of(depth_info, "the depth's camera_info", is_rectified(topic)), camera_from_depth
        )

    def _published_camera(self) -> Camera:
        if self._camera_info is None:
            raise InputError(
                f"The camera has no calibration: no camera_info, and no file. {HOW_TO_CALIBRATE}"
            )
        return _camera_of(self._camera_info, "camera_info", self._rectified)

    def _imu_from_camera(self, camera_frame: str, imu_frame: str) -> Pose:
        pieces = self._pieces
        if pieces.imu_from_camera is not None:
            return pieces.imu_from_camera
        if pieces.mount_from_camera is not None:
            mount_from_imu = np.eye(4) if pieces.mount_from_imu is None else pieces.mount_from_imu
            return invert(mount_from_imu) @ pieces.mount_from_camera
        # One name on both sensors is a driver's default, not a claim that their axes agree.
        if camera_frame != imu_frame and (linked := self._between(imu_frame, camera_frame)) is not None:
            return linked
        frames = f" (from {imu_frame!r} to {camera_frame!r})" if camera_frame or imu_frame else ""
        raise InputError(
            f"The calibration has no transform between the IMU and the camera{frames}. {_HOW_TO_RELATE}"
        )

    def _between(self, a: str, b: str) -> Pose | None:
        """`a_from_b`, if static transforms join the two frames."""
        above_b = self._ancestors(b.lstrip("/"))
        for frame, frame_from_a in self._ancestors(a.lstrip("/")).items():
            if frame in above_b:
                return invert(frame_from_a) @ above_b[frame]
        return None

    def _ancestors(self, frame: str) -> dict[str, Pose]:
        """`ancestor_from_frame` for the frame itself and each one above it, nearest first."""
        poses = {frame: np.eye(4)}
        while frame in self._links:
            link = self._links[frame]
            if (parent := link.header.frame_id.lstrip("/")) in poses:
                break
            poses[parent] = _parent_from_child(link) @ poses[frame]
            frame = parent
        return poses


def _camera_of(info: Any, source: str, rectified: bool) -> Camera:
    if rectified:
        lens = np.reshape(info.p, (3, 4))[:, :3], "none", np.empty(0)
    else:
        lens = np.reshape(info.k, (3, 3)), info.distortion_model or "plumb_bob", np.array(info.d, float)
    camera = checked_camera(source, info.width, info.height, *lens)
    # The message describes the whole sensor, of which the images may be a binned window.
    whole, roi, bins = camera.pinhole, info.roi, (info.binning_x or 1, info.binning_y or 1)
    pinhole = dataclasses.replace(
        whole,
        width=roi.width or whole.width,
        height=roi.height or whole.height,
        cx=whole.cx - roi.x_offset,
        cy=whole.cy - roi.y_offset,
    )
    if bins != (1, 1):
        pinhole = pinhole.resized(pinhole.width // bins[0], pinhole.height // bins[1])
    return dataclasses.replace(camera, pinhole=pinhole)


def _parent_from_child(link: Any) -> Pose:
    shift, turn = link.transform.translation, link.transform.rotation
    row = np.array([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
    if not np.isfinite(row).all() or abs(np.linalg.norm(row[3:]) - 1) > 0.02:
        raise InputError(
            f"The transform from {link.header.frame_id!r} to {link.child_frame_id!r} on /tf_static is not "
            f"rigid: x y z qx qy qz qw are {' '.join(f'{value:g}' for value in row)}. "
            "Publish a unit quaternion."
        )
    return pose_from_row(row)
