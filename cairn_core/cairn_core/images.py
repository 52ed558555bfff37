"""Pixels as cameras and files deliver them, turned into frames. Colour is worked out only when asked for."""

import cv2
import numpy as np

from cairn_core.errors import InputError
from cairn_core.measurements import Frame

_JPEG_QUALITY = 95  # stereo matches on the photo, so its artefacts must stay below the sensor's noise
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_PHOTO_SIGNATURES = (_JPEG_SIGNATURE, b"\x89PNG")
# A calibration describes the sensor's rows, whichever way up EXIF says that they should be shown.
_GREY = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
_BGR = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
_REDUCTIONS = {2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}  # they add to _BGR too

# Interleaved layouts: channels, and the conversions to grey and to BGR, where one is needed.
_LAYOUTS: dict[str, tuple[int, int | None, int | None]] = {
    "mono": (1, None, None),
    "bgr": (3, cv2.COLOR_BGR2GRAY, None),
    "rgb": (3, cv2.COLOR_RGB2GRAY, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2GRAY, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2GRAY, cv2.COLOR_RGBA2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2GRAY, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2GRAY, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2GRAY, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2GRAY, cv2.COLOR_BayerGRBG2BGR),
    "uyvy": (2, cv2.COLOR_YUV2GRAY_UYVY, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2GRAY_YUY2, cv2.COLOR_YUV2BGR_YUY2),
}
# ROS's encodings: the layout, and the bytes in one channel.
_INTERLEAVED = {
    **{f"{name}{8 * size}": (name, size) for name in _LAYOUTS if _LAYOUTS[name][0] != 2 for size in (1, 2)},
    "8UC1": ("mono", 1),
    "8UC3": ("bgr", 1),
    "uyvy": ("uyvy", 1),
    "yuv422": ("uyvy", 1),
    "yuyv": ("yuyv", 1),
    "yuv422_yuy2": ("yuyv", 1),
}
# A plane of brightness, then one of colour pairs: pixels for each pair along a side, and the conversion.
_PLANAR = {
    "nv12": (2, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (2, cv2.COLOR_YUV2BGR_NV21),
    "nv24": (1, cv2.COLOR_YUV2BGR_NV12),
}


def decode_photo(photo: bytes) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    return cv2.cvtColor(decompress(photo, _BGR), cv2.COLOR_BGR2RGB)


def decode_resized(photo: bytes, size: tuple[int, int], wanted: tuple[int, int], colour: bool) -> np.ndarray:
    """Grey or RGB, of a photo of `size`. JPEG's decoder does what it can of the shrinking, for less work."""
    fits = [
        flag
        for factor, flag in _REDUCTIONS.items()
        if all(
            side % factor == 0 and side >= factor * least for side, least in zip(size, wanted, strict=True)
        )
    ]
    reduction = fits[-1] if fits and photo.startswith(_JPEG_SIGNATURE) else 0
    image = decompress(photo, (_BGR if colour else _GREY) | reduction)
    image = cv2.resize(image, wanted, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if colour else image


def compressed_frame(stamp_ns: int, data: bytes, encoding: str = "") -> Frame:
    """The bytes name the codec. `encoding` is that of the pixels inside, and matters only for a mosaic."""
    grey = decompress(data, _GREY)
    if encoding.startswith("bayer") and encoding in _INTERLEAVED:
        return _interleaved_frame(stamp_ns, grey, _INTERLEAVED[encoding][0])
    if data.startswith(_PHOTO_SIGNATURES):
        return Frame(stamp_ns, grey, lambda: data)
    return Frame(stamp_ns, grey, lambda: _jpeg(decompress(data, _BGR)))


def raw_frame(
    stamp_ns: int, data: np.ndarray, encoding: str, width: int, height: int, step: int, big_endian: bool
) -> Frame:
    """`data` is flat uint8, and its rows start `step` bytes apart."""
    if encoding in _PLANAR:
        return _planar_frame(stamp_ns, data, encoding, width, height, step)
    if encoding not in _INTERLEAVED:
        raise InputError(
            f"The image encoding {encoding!r} is not supported. "
            "Have the camera publish mono, RGB, BGR, Bayer, YUV 4:2:2, NV12, NV21, NV24, JPEG or PNG."
        )
    layout, size = _INTERLEAVED[encoding]
    channels = _LAYOUTS[layout][0]
    row_bytes = width * channels * size
    # usb_cam has stated a step that is too short for its encoding, with all the pixels there.
    packed = step < row_bytes and len(data) == height * row_bytes
    rows = rows_of(data, height, row_bytes, row_bytes if packed else step, encoding)
    if channels == 2:
        layout = _byte_order(rows, layout)
    high_bytes = rows if size == 1 else rows[:, 0 if big_endian else 1 :: 2]
    return _interleaved_frame(stamp_ns, high_bytes.reshape(height, width, channels), layout)


def _byte_order(rows: np.ndarray, label: str) -> str:
    """usb_cam has labelled YUYV as UYVY. Brightness has the fine detail, and a clear case beats the label."""
    stride = max(len(rows) // 8, 2)
    detail = cv2.absdiff(rows[:-1:stride], rows[1::stride]) if len(rows) > 1 else rows[:, :2] * 0
    even, odd = cv2.mean(detail.reshape(len(detail), -1, 2))[:2]
    if max(even, odd) < 2 * min(even, odd) + 0.25:
        return label
    return "yuyv" if even > odd else "uyvy"


def _interleaved_frame(stamp_ns: int, pixels: np.ndarray, layout: str) -> Frame:
    channels, to_grey, to_bgr = _LAYOUTS[layout]
    if channels == 2:
        _require_even(layout, pixels.shape[1])
    grey = pixels.reshape(pixels.shape[:2]).copy() if to_grey is None else cv2.cvtColor(pixels, to_grey)
    return Frame(stamp_ns, grey, lambda: _jpeg(pixels if to_bgr is None else cv2.cvtColor(pixels, to_bgr)))


def _planar_frame(
    stamp_ns: int, data: np.ndarray, encoding: str, width: int, height: int, step: int
) -> Frame:
    span, to_bgr = _PLANAR[encoding]
    _require_even(encoding, width, height)
    grey = rows_of(data, height, width, step, encoding).copy()
    pairs = rows_of(data[height * step :], height // span, 2 * width // span, 2 * step // span, encoding)
    # OpenCV takes one pair for four pixels, which is also all that the JPEG keeps.
    pairs = pairs.reshape(height // span, width // span, 2)[:: 2 // span, :: 2 // span]
    return Frame(stamp_ns, grey, lambda: _jpeg(cv2.cvtColorTwoPlane(grey, pairs, to_bgr)))


def rows_of(data: np.ndarray, count: int, row_bytes: int, step: int, encoding: str) -> np.ndarray:
    if not count or not 0 < row_bytes <= step or len(data) < count * step:
        raise InputError(
            f"A {encoding} image needs {count} rows of {row_bytes} bytes, but its step is {step} and it has "
            f"{len(data)} bytes for them. Check the camera driver's pixel format."
        )
    return data[: count * step].reshape(count, step)[:, :row_bytes]


def _require_even(encoding: str, *sides: int) -> None:
    if any(side % 2 for side in sides):
        raise InputError(f"A {encoding} image cannot have an odd size. Check the camera driver's resolution.")


def decompress(data: bytes, flags: int) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # no bytes, or a header that claims an absurd size
        image = None
    if image is None:
        raise InputError(
            f"An image of {len(data)} bytes is no whole JPEG, PNG or TIFF. "
            "Check the camera's link, and record raw or JPEG images rather than video."
        )
    return image


def _jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
