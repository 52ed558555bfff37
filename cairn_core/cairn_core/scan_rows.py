"""Records to the rows of a scan's tables, and back. A row that cannot be Cairn's raises ValueError.

Kernels check no index, so nothing reaches them unchecked. docs/formats.md lists the blobs' layouts.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import msgspec
import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import pose_from_row
from cairn_core.images import decompress, stated_size
from cairn_core.measurements import GNSS, IMU, PRESSURE
from cairn_core.records import FRAME_POSE, OBSERVATION, SURFEL, Key, Keyframe, KeyframePoses, Leg, Submap
from cairn_core.scan_notes import Index, Offset, Stamp
from cairn_core.surfels import select

_MOST = 1e9  # of any length, speed or pixel
_MOST_SURFEL_M = 1e5  # from its keyframe
_PNG_PIXEL, _GREY_16 = slice(24, 26), b"\x10\x00"  # in the header
_FLOATS = np.dtype("<f8")
_KeyframeRow = tuple[Index, Stamp, Index, Stamp, bytes, bytes, bytes]
_LegRow = tuple[Index, bytes, bytes, bytes, bytes, bytes, Offset, int]
_PoseRow = tuple[Index, Stamp, Index, bytes]
_SubmapRow = tuple[Index, Stamp, Index, bytes]


def keyframe_row(keyframe: Keyframe) -> tuple:
    scan, segment, index = keyframe.key
    blobs = keyframe.observations.tobytes(), keyframe.photo, keyframe.depth
    return index, scan, segment, keyframe.stamp_ns, *blobs


def keyframe_of(row: Any, camera: Camera, mask: bytes) -> Keyframe:
    index, scan, segment, stamp_ns, observations, photo, depth = _typed(row, _KeyframeRow)
    table = np.frombuffer(observations, OBSERVATION)
    _check_bounded(table["pixel"])
    if len(np.unique(table["track"])) < len(table):
        raise ValueError("a corner is listed twice")
    size = camera.pinhole.width, camera.pinhole.height
    if stated_size(photo) != size:
        raise ValueError("its photo is no picture of the camera's size")
    if depth and (stated_size(depth), depth[_PNG_PIXEL]) != (size, _GREY_16):
        raise ValueError("its depth is no 16-bit PNG of the camera's size")
    return Keyframe(Key(scan, segment, index), stamp_ns, camera, photo, table, mask, depth)


def mask_of(packed: bytes) -> bytes:
    if packed:
        decompress(packed, cv2.IMREAD_GRAYSCALE)
    return packed


def leg_row(index: int, leg: Leg, map_from_camera: np.ndarray) -> tuple:
    """Stored in the camera's frame, the velocity turns with its keyframe in a loop or a join."""
    motion = leg.turned(map_from_camera[:3, :3].T).motion
    blobs = (table.tobytes() for table in (leg.frames, leg.imu, leg.gnss, leg.pressure, motion))
    return index, *blobs, leg.time_offset_s, int(leg.at_rest)


def leg_of(row: Any, map_from_camera: np.ndarray) -> Leg:
    _, frames, imu, gnss, pressure, motion, time_offset_s, at_rest = _typed(row, _LegRow)
    tables = frames_of(frames), np.frombuffer(imu, IMU), np.frombuffer(gnss, GNSS)
    states = np.frombuffer(motion, _FLOATS).reshape(9)
    leg = Leg(*tables, np.frombuffer(pressure, PRESSURE), states, time_offset_s, bool(at_rest))
    if not len(leg.frames):
        raise ValueError("it has no frame")
    _check_bounded(leg.imu["gyro_rad_s"], leg.imu["accel_m_s2"], leg.motion)
    return leg.turned(map_from_camera[:3, :3])


def frames_of(packed: bytes) -> np.ndarray:
    frames = np.frombuffer(packed, FRAME_POSE)
    live = frames["live_map_from_body"]
    _check_poses(np.concatenate([frames["previous_from_body"], live[~np.isnan(live[:, 0])]]))
    return frames


def poses_of(rows: Sequence[Any]) -> KeyframePoses:
    if not rows:
        return KeyframePoses(0, 0, np.empty(0, np.int32), np.empty((0, 4, 4)), closed=True)
    indices, scans, segments, blobs = zip(*_typed(rows, list[_PoseRow]), strict=True)
    if indices[-1] != len(rows) - 1:
        raise ValueError("a pose is missing")
    _check_poses(table := np.frombuffer(b"".join(blobs), _FLOATS).reshape(len(rows), 7))
    return KeyframePoses(scans[0], 0, np.array(segments, np.int32), pose_from_row(table), closed=True)


def submap_row(submap: Submap) -> tuple:
    """One stray NaN of fusion's must not make the map unreadable."""
    surfels, (scan, segment, index) = submap.surfels, submap.key
    if not _is_bounded(_floats(surfels), _MOST_SURFEL_M):
        surfels = select(surfels, (np.abs(_floats(surfels)) < _MOST_SURFEL_M).all(1))
    return index, scan, segment, surfels.tobytes()


def submap_of(row: Any) -> Submap:
    index, scan, segment, packed = _typed(row, _SubmapRow)
    surfels = np.frombuffer(packed, SURFEL)
    _check_bounded(_floats(surfels), most=_MOST_SURFEL_M)
    return Submap(Key(scan, segment, index), surfels)


def _floats(surfels: np.ndarray) -> np.ndarray:
    """Each one's place, normal, radius and sigma."""
    return np.ascontiguousarray(surfels).view("<f4").reshape(-1, SURFEL.itemsize // 4)[:, :8]


def _typed(value: Any, shape: Any) -> Any:
    """SQLite lets any column hold anything."""
    return msgspec.convert(value, shape, builtin_types=(bytes,))


def _is_bounded(values: np.ndarray, most: float) -> bool:
    return bool(np.abs(values).max(initial=0) < most)


def _check_bounded(*tables: np.ndarray, most: float = _MOST) -> None:
    if not all(_is_bounded(table, most) for table in tables):
        raise ValueError("a number is NaN or absurd")


def _check_poses(rows: np.ndarray) -> None:
    _check_bounded(rows)
    if (np.abs(np.square(rows[:, 3:]).sum(1) - 1) > 0.01).any():
        raise ValueError("a quaternion is no rotation")
