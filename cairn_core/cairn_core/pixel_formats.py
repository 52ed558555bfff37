"""ROS's raw image encodings, as 8-bit grey now and as colour when it is asked for."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.errors import InputError
from cairn_core.limits import check_pixels


class _Layout(NamedTuple):
    channels: int
    to_grey: int | None  # None where there is nothing to convert
    to_bgr: int | None


_LAYOUTS = {
    "mono": _Layout(1, None, None),
    "bgr": _Layout(3, cv2.COLOR_BGR2GRAY, None),
    "rgb": _Layout(3, cv2.COLOR_RGB2GRAY, cv2.COLOR_RGB2BGR),
    "bgra": _Layout(4, cv2.COLOR_BGRA2GRAY, cv2.COLOR_BGRA2BGR),
    "rgba": _Layout(4, cv2.COLOR_RGBA2GRAY, cv2.COLOR_RGBA2BGR),
    "bayer_rggb": _Layout(1, cv2.COLOR_BayerRGGB2GRAY, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr": _Layout(1, cv2.COLOR_BayerBGGR2GRAY, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg": _Layout(1, cv2.COLOR_BayerGBRG2GRAY, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg": _Layout(1, cv2.COLOR_BayerGRBG2GRAY, cv2.COLOR_BayerGRBG2BGR),
}
_UYVY = _Layout(2, cv2.COLOR_YUV2GRAY_UYVY, cv2.COLOR_YUV2BGR_UYVY)
_YUYV = _Layout(2, cv2.COLOR_YUV2GRAY_YUY2, cv2.COLOR_YUV2BGR_YUY2)
# The layout, and the bytes in one channel.
_INTERLEAVED = {
    **{f"{name}{8 * size}": (layout, size) for name, layout in _LAYOUTS.items() for size in (1, 2)},
    "8UC1": (_LAYOUTS["mono"], 1),
    "8UC3": (_LAYOUTS["bgr"], 1),
    "8UC4": (_LAYOUTS["bgra"], 1),
    "uyvy": (_UYVY, 1),
    "yuv422": (_UYVY, 1),
    "yuyv": (_YUYV, 1),
    "yuv422_yuy2": (_YUYV, 1),
}
# A plane of brightness, then one of colour pairs: pixels for each pair along a side, and the conversion.
_PLANAR = {
    "nv12": (2, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (2, cv2.COLOR_YUV2BGR_NV21),
    "nv24": (1, cv2.COLOR_YUV2BGR_NV12),
}


class Pixels(NamedTuple):
    grey: np.ndarray  # (H, W) uint8, contiguous
    bgr: Callable[[], np.ndarray]  # uint8; (H, W) if there is no colour


class BitDepth:
    """How many of its 16 bits one camera fills: a sensor's 10 or 12 may be the lowest, and nothing says so.

    It only ever grows, so that brightness does not flicker between frames.
    """

    def __init__(self) -> None:
        self._bits = 8

    def narrowed(self, grey: np.ndarray, bgr: Callable[[], np.ndarray]) -> Pixels:
        """To 8 bits, if they have 16."""
        if grey.dtype == np.uint8:
            return Pixels(grey, bgr)
        needed = int(grey.max()).bit_length()
        self._bits = max(self._bits, needed + needed % 2)
        shift = self._bits - 8  # colour saturates, since one channel may pass what the grey has reached
        return Pixels(cv2.convertScaleAbs(grey >> shift), lambda: cv2.convertScaleAbs(bgr() >> shift))


def raw_pixels(
    data: np.ndarray, encoding: str, width: int, height: int, step: int, big_endian: bool, bit_depth: BitDepth
) -> Pixels:
    """`data` is flat uint8, and its rows start `step` bytes apart."""
    check_pixels(width, height)
    if encoding in _PLANAR:
        return _planar(data, encoding, width, height, step)
    if encoding not in _INTERLEAVED:
        raise InputError(
            f"The image encoding {encoding[:40]!r} is not supported. "
            "Have the camera publish mono, RGB, BGR, Bayer, YUV 4:2:2, NV12, NV21, NV24, JPEG or PNG."
        )
    layout, size = _INTERLEAVED[encoding]
    rows = rows_of(data, height, width * layout.channels * size, step, encoding)
    if layout.channels == 2:
        _require_even(encoding, width)
        layout = _byte_order(rows, layout)
    if size == 2:
        rows = rows.view(">u2" if big_endian else "<u2").astype(np.uint16, order="C")
    return _interleaved(rows.reshape(height, width, layout.channels), layout, bit_depth)


def is_mosaic(encoding: str) -> bool:
    return encoding.startswith("bayer") and encoding in _INTERLEAVED


def mosaic_pixels(mosaic: np.ndarray, encoding: str, bit_depth: BitDepth) -> Pixels:
    return _interleaved(mosaic, _INTERLEAVED[encoding][0], bit_depth)


def rows_of(data: np.ndarray, count: int, row_bytes: int, step: int, encoding: str) -> np.ndarray:
    """Drivers have stated a wrong step with all the pixels there, and left out the last row's padding."""
    if len(data) == count * row_bytes:
        step = row_bytes
    if not count or not 0 < row_bytes <= step or len(data) < (count - 1) * step + row_bytes:
        raise InputError(
            f"A {encoding} image needs {count} rows of {row_bytes} bytes, but its step is {step} and it has "
            f"{len(data)} bytes for them. Check the camera driver's pixel format."
        )
    return np.ndarray((count, row_bytes), np.uint8, data, strides=(step, 1))


def _interleaved(pixels: np.ndarray, layout: _Layout, bit_depth: BitDepth) -> Pixels:
    _, to_grey, to_bgr = layout
    grey = pixels.reshape(pixels.shape[:2]).copy() if to_grey is None else cv2.cvtColor(pixels, to_grey)
    return bit_depth.narrowed(grey, lambda: pixels if to_bgr is None else cv2.cvtColor(pixels, to_bgr))


def _byte_order(rows: np.ndarray, label: _Layout) -> _Layout:
    """usb_cam has labelled YUYV as UYVY. Brightness has the fine detail, and a clear case beats the label."""
    stride = max(len(rows) // 8, 2)
    detail = cv2.absdiff(rows[:-1:stride], rows[1::stride]) if len(rows) > 1 else rows[:, :2] * 0
    even, odd = cv2.mean(detail.reshape(len(detail), -1, 2))[:2]
    if max(even, odd) < 2 * min(even, odd) + 0.25:
        return label
    return _YUYV if even > odd else _UYVY


def _planar(data: np.ndarray, encoding: str, width: int, height: int, step: int) -> Pixels:
    span, to_bgr = _PLANAR[encoding]
    _require_even(encoding, width, height)
    if len(data) == width * height + 2 * width * height // span**2:
        step = width
    grey = rows_of(data[: height * step], height, width, step, encoding).copy()
    pairs = rows_of(data[height * step :], height // span, 2 * width // span, 2 * step // span, encoding)
    # OpenCV takes one pair for four pixels, which is also all that a JPEG keeps.
    pairs = pairs.reshape(height // span, width // span, 2)[:: 2 // span, :: 2 // span]
    return Pixels(grey, lambda: cv2.cvtColorTwoPlane(grey, pairs, to_bgr))


def _require_even(encoding: str, *sides: int) -> None:
    if any(side % 2 for side in sides):
        raise InputError(f"A {encoding} image cannot have an odd size. Check the camera driver's resolution.")
