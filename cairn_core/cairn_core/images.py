"""Images as cameras and files deliver them, turned into frames, and a frame's photo turned back."""

import warnings
from contextlib import suppress
from io import BytesIO

import cv2
import numpy as np
import PIL.Image

from cairn_core.errors import InputError
from cairn_core.limits import check_message_bytes, check_pixels
from cairn_core.measurements import Frame
from cairn_core.pixel_formats import BitDepth, Pixels, is_mosaic, mosaic_pixels

_JPEG_QUALITY = 95  # stereo matches on the photo, so its artefacts must stay below the sensor's noise
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_PHOTO_SIGNATURES = (_JPEG_SIGNATURE, b"\x89PNG")
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
# A calibration describes the sensor's rows, whichever way up EXIF says that they should be shown.
_GREY = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
_BGR = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
_REDUCTIONS = {2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}  # they add to _BGR too

PIL.Image.MAX_IMAGE_PIXELS = None  # Cairn has a limit of its own
warnings.filterwarnings("ignore", module=r"PIL\.")  # of spoilt metadata, which nothing here reads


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


def compressed_frame(
    stamp_ns: int, data: bytes, encoding: str = "", bit_depth: BitDepth | None = None
) -> Frame:
    """The bytes name the codec. `encoding` is that of the pixels inside, and matters only for a mosaic."""
    grey, bit_depth = decompress(data, _GREY | cv2.IMREAD_ANYDEPTH), bit_depth or BitDepth()
    if grey.dtype not in (np.uint8, np.uint16):
        raise InputError(f"An image has pixels of {grey.dtype}. Record the camera in 8 or 16 bits.")
    if is_mosaic(encoding):
        return frame_of(stamp_ns, mosaic_pixels(grey, encoding, bit_depth))
    if grey.dtype == np.uint8 and data.startswith(_PHOTO_SIGNATURES):
        return Frame(stamp_ns, grey, lambda: data)
    return frame_of(stamp_ns, bit_depth.narrowed(grey, lambda: decompress(data, _BGR | cv2.IMREAD_ANYDEPTH)))


def frame_of(stamp_ns: int, pixels: Pixels) -> Frame:
    return Frame(stamp_ns, pixels.grey, lambda: _jpeg(pixels.bgr()))


def stated_size(data: bytes) -> tuple[int, int] | None:
    """The width and height in an image file's header, with nothing decoded."""
    try:
        return PIL.Image.open(BytesIO(data), formats=_FORMATS).size
    except Exception:  # on bad bytes, Pillow lets through whatever its parsers raise
        return None


def decompress(data: bytes, flags: int) -> np.ndarray:
    """A small file that states a giant size is refused before it is decoded."""
    check_message_bytes(len(data), "An image")
    if size := stated_size(data):
        check_pixels(*size)
        with suppress(cv2.error):
            if (image := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is not None:
                return image
    raise InputError(
        f"An image of {len(data)} bytes is no whole JPEG, PNG or TIFF. "
        "Check the camera's link, and record raw or JPEG images rather than video."
    )


def _jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
