"""A depth camera's images as files and messages deliver them, turned into metres."""

import struct
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from cairn_core.decoding import stamp_ns
from cairn_core.errors import InputError
from cairn_core.images import decompress
from cairn_core.limits import check_pixels
from cairn_core.measurements import DepthImage
from cairn_core.pixel_formats import rows_of
from cairn_core.rvl import decode_rvl

_MILLIMETRES = 1000.0
_FARTHEST_M = 200.0  # of floats
_USUAL_LACK = 0.1  # of the frames, where the two cameras run on clocks of their own
_RAW = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
# compressed_depth_image_transport's header: a format, then a and b of depth = a / (value - b).
_TRANSPORT_HEADER = struct.Struct("<i2f")


def read_depth(stamp_ns: int, png: bytes, units_per_m: float) -> DepthImage:
    return DepthImage(stamp_ns, _metres(_decompressed(png), units_per_m))


def decode_depth(message: Any) -> DepthImage:
    """Takes an Image or a CompressedImage. Whole numbers are millimetres, and floats metres."""
    values = _unpacked(message) if hasattr(message, "format") else _raw(message)
    return DepthImage(stamp_ns(message.header.stamp), _metres(values, _MILLIMETRES))


def _raw(message: Any) -> np.ndarray:
    if message.encoding not in _RAW:
        raise InputError(
            f"A depth image has the encoding {message.encoding[:40]!r}. "
            "Choose a topic of 16UC1 in millimetres, or 32FC1 in metres."
        )
    check_pixels(message.width, message.height)
    kind = np.dtype((">" if message.is_bigendian else "<") + _RAW[message.encoding])
    data, row_bytes = np.frombuffer(message.data, np.uint8), message.width * kind.itemsize
    return rows_of(data, message.height, row_bytes, message.step, message.encoding).view(kind)


def _unpacked(message: Any) -> np.ndarray:
    data = bytes(message.data)
    if "compressedDepth" not in message.format:
        return _decompressed(data)
    values = (decode_rvl if "rvl" in message.format else _decompressed)(data[_TRANSPORT_HEADER.size :])
    if not message.format.startswith("32FC1"):
        return values
    _, a, b = _TRANSPORT_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, a / (values.astype(np.float32) - b), 0)


def _decompressed(data: bytes) -> np.ndarray:
    values = decompress(data, cv2.IMREAD_UNCHANGED)
    if values.ndim > 2 or values.dtype not in (np.uint16, np.float32):
        raise InputError(
            "A depth image has 8 bits or colour, so its distances are lost. Save it as a 16-bit PNG."
        )
    return values


def _metres(values: np.ndarray, units_per_m: float) -> np.ndarray:
    """Drivers mark what they could not measure with 0, the largest number, NaN or an infinity."""
    if values.dtype.kind == "f":
        return np.where((values > 0) & (values < _FARTHEST_M), values, 0).astype(np.float32)
    return (values * (values < 2**16 - 1)).astype(np.float32) / np.float32(units_per_m)


class DepthTally:
    """A frame whose depth is missing or unusable goes on without it. This keeps count, for the report."""

    def __init__(self) -> None:
        self.fault = ""
        self._frames = self._lacking = 0

    def take(self, decode: Callable[[], DepthImage] | None) -> DepthImage | None:
        self._frames += 1
        try:
            if decode:
                depth = decode()
                self._lacking += depth.empty
                return depth
        except InputError as error:
            self.fault = self.fault or f"Unusable depth images were skipped. {error}"
        self._lacking += 1
        return None

    def warnings(self) -> list[str]:
        lacking = (
            f"{self._lacking} of {self._frames} frames had no depth image at their time, or an empty one."
        )
        return [self.fault] * bool(self.fault) + [lacking] * (self._lacking > _USUAL_LACK * self._frames)
