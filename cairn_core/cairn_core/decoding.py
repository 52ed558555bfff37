"""Sensor messages to measurements. rclpy's and rosbags' messages have the same fields, so both fit."""

import math
import struct
from typing import Any

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import Pose, pose_from_row
from cairn_core.images import compressed_frame, frame_of
from cairn_core.measurements import AIR_PA, Frame, GnssFix, ImuSample, Pressure
from cairn_core.pixel_formats import BitDepth, raw_pixels

# sensor_msgs/Imu in CDR, by its first two bytes: the stamp and the length of the frame's name; then, past the
# name, the two vectors between the orientation and the covariances.
_IMU_LAYOUTS = {
    mark: (struct.Struct(order + "4xiII"), struct.Struct(order + "104x3d72x3d72x"))
    for mark, order in ((b"\0\0", ">"), (b"\0\1", "<"))
}
_EMPTY_IMAGE_BYTES = 64
_PASCALS = {"Pa": 1.0, "hPa": 100.0, "kPa": 1000.0}
_MOST_VARIANCE_M2 = 1e12


def stamp_ns(header_stamp: Any) -> int:
    return header_stamp.sec * 1_000_000_000 + header_stamp.nanosec


def is_depth(message: Any) -> bool:
    """Whether an Image or CompressedImage holds distances rather than light."""
    label = message.format if hasattr(message, "format") else message.encoding
    return label.startswith(("16UC1", "32FC1")) or "compressedDepth" in label


def decode_frame(message: Any, bit_depth: BitDepth | None = None) -> Frame:
    """Takes an Image or a CompressedImage. One camera's images share a `bit_depth`."""
    stamp, bit_depth = stamp_ns(message.header.stamp), bit_depth or BitDepth()
    if is_depth(message):
        raise InputError("The image is a depth image. Choose the camera's colour or grey topic.")
    if hasattr(message, "format"):
        # As in "bayer_rggb8; png compressed bgr8": the last word, if any, is what the codec was given.
        source, _, codec = message.format.partition(";")
        encoding = codec.partition("compressed")[2].strip() or source
        return compressed_frame(stamp, bytes(message.data), encoding, bit_depth)
    data = np.frombuffer(message.data, np.uint8)
    layout = message.encoding, message.width, message.height, message.step, bool(message.is_bigendian)
    return frame_of(stamp, raw_pixels(data, *layout, bit_depth))


def decode_serialized_imu(cdr: bytes) -> ImuSample:
    """Without building the message, which would cost several times as much as the rest."""
    try:
        header, vectors = _IMU_LAYOUTS[cdr[:2]]
        sec, nanosec, name_bytes = header.unpack_from(cdr)
        # Doubles are aligned to 8 bytes, counted from the end of the 4-byte preamble.
        values = vectors.unpack_from(cdr, 4 + (12 + name_bytes + 7) // 8 * 8)
    except (KeyError, struct.error) as error:
        raise InputError("An IMU message is damaged. Check the recording or the IMU's driver.") from error
    return ImuSample(sec * 1_000_000_000 + nanosec, values[:3], values[3:])


def serialized_frame(cdr: bytes) -> str:
    """The `frame_id` of a serialized message that begins with a header."""
    length = int.from_bytes(cdr[12:16], "little" if cdr[1:2] == b"\1" else "big")
    return bytes(cdr[16 : 16 + length]).rstrip(b"\0").decode(errors="replace")


def holds_no_pixels(message: Any) -> bool:
    """`is_empty_image`, for one that is not serialized."""
    return not (len(message.data) or stamp_ns(message.header.stamp))


def is_empty_image(cdr: bytes) -> bool:
    """camera_ros sends such a message on whichever of its two topics it has not made, or could not make."""
    return len(cdr) <= _EMPTY_IMAGE_BYTES and not any(cdr[4:12])


def decode_gnss(message: Any) -> GnssFix | None:
    """None while the receiver has no fix. Some drivers say so only by a place of 0, 0."""
    on_earth = abs(message.latitude) <= 90 and abs(message.longitude) <= 360  # NaN fails too
    if message.status.status < 0 or not on_earth or not (message.latitude or message.longitude):
        return None
    known = message.position_covariance_type != 0 and message.position_covariance[0] > 0
    east, north, up = (
        math.sqrt(min(v, _MOST_VARIANCE_M2)) if known and v > 0 else math.nan
        for v in message.position_covariance[::4]
    )
    stamp = stamp_ns(message.header.stamp)
    return GnssFix(stamp, message.latitude, message.longitude, message.altitude, (east, north, up))


def decode_pose(message: Any) -> Pose | None:
    """Takes a geometry_msgs/Pose. None for the zeros or NaNs of an estimator that is not ready."""
    at, turn = message.position, message.orientation
    row = (at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w)
    valid = math.isfinite(sum(row)) and abs(math.hypot(*row[3:]) - 1) < 0.02
    return pose_from_row(np.array(row)) if valid else None


def decode_pressure(message: Any) -> Pressure:
    value = message.fluid_pressure
    return Pressure(stamp_ns(message.header.stamp), value * _PASCALS[_pressure_unit(value)])


def pressure_note(message: Any) -> str:
    unit = _pressure_unit(message.fluid_pressure)
    return f"The barometer's readings are in {unit}, and were converted to Pa." * (unit != "Pa")


def _pressure_unit(value: float) -> str:
    """MAVROS has sent hectopascals. No air that a drone flies in is that thin, so the size tells."""
    low_pa, high_pa = AIR_PA
    return next((unit for unit, size in _PASCALS.items() if low_pa < value * size < high_pa), "Pa")
