"""The mask that a user painted. Black hides, as in OpenCV and COLMAP."""

from pathlib import Path

import cv2
import numpy as np

from cairn_core.errors import InputError
from cairn_core.files import typed_path
from cairn_core.images import decompress
from cairn_core.limits import LimitError, check_message_bytes

_MOST_HIDDEN = 0.65  # more is a mask drawn the other way round
_MOST_GREY = 0.1  # of a drawing in two tones, for soft brushes and JPEG's ringing
_BLACK = 6 / 255  # JPEG leaves this much of black paint
_LEAST_PAINT = 0.001  # of the picture, in one piece
_MOST_FADING = 0.15  # of the outline: paint ends sharply, and a shadow fades
_RINGING = np.ones((5, 5), np.uint8)  # the specks that JPEG leaves along an edge
_ASPECT_SLACK = 0.015
_HOW = "Paint the propellers and legs pure black, on white or over one of the camera's frames."


def read_mask(name: str) -> np.ndarray:
    """(H, W) at the file's own size: whether each pixel is hidden."""
    path = typed_path(name).absolute()
    image = _picture(path)
    colours = _flattened(image)
    if _pieces(np.ptp(colours, axis=2) > 0.85).any():
        raise InputError(f"The mask {path} is painted in colour, which may mean to hide or to keep. {_HOW}")
    hidden = _black(brightness := colours.max(axis=2))
    if not hidden.any():
        raise InputError(f"The mask {path} has no black, so it hides nothing. {_HOW}")
    if hidden.mean() > _MOST_HIDDEN:
        raise InputError(
            f"The mask {path} hides {hidden.mean():.0%} of the picture: black hides, and white keeps. "
            f"Invert it if you meant the opposite. {_HOW}"
        )
    if _fading_share(hidden, brightness) > _MOST_FADING:
        raise InputError(
            f"The mask {path} has black that fades out, as shadows and a soft brush do. Paint with a hard "
            "brush on a bright frame, or save the paint alone, on white or on a transparent layer."
        )
    return hidden


def fitted(hidden: np.ndarray, size: tuple[int, int], name: str) -> np.ndarray:
    """At the camera's size."""
    (height, width), aspect = hidden.shape, size[0] / size[1]
    if abs(width / height / aspect - 1) > _ASPECT_SLACK:
        raise InputError(
            f"The mask {name} is {width} x {height} px, another shape than the camera's {size[0]} x "
            f"{size[1]}. Paint it over a whole frame, neither cropped nor turned."
        )
    return cv2.resize(hidden.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.1


def _picture(path: Path) -> np.ndarray:
    try:
        check_message_bytes(path.stat().st_size, f"The mask {path}")
        return decompress(path.read_bytes(), cv2.IMREAD_UNCHANGED)
    except OSError as error:
        raise InputError(
            f"Cannot read the mask {path}: {error.strerror}. Give tracking.mask a picture, auto or none."
        ) from error
    except LimitError:
        raise
    except InputError as error:
        raise InputError(f"The mask {path} is no picture that Cairn reads. Save it as PNG.") from error


def _flattened(image: np.ndarray) -> np.ndarray:
    """(H, W, channels) from 0 to 1. Labels of 0 and 1 come out black and white, whatever their bit depth."""
    layers = np.atleast_3d(image).astype(np.float32)
    colours = layers[..., :3] / max(layers[..., :3].max(), 1e-6)
    if layers.shape[2] < 4:
        return colours
    opaque = layers[..., 3:] > layers[..., 3].max() / 2
    # What was erased is hidden, unless all that is left is black paint on a layer of its own.
    white = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1.0
    on_a_layer = (layers[..., :3] * opaque).max() < 0.25 * white
    return (~opaque).astype(np.float32) if on_a_layer and not opaque.all() else colours * opaque


def _black(brightness: np.ndarray) -> np.ndarray:
    if np.mean((brightness > 0.05) & (brightness < 0.9)) < _MOST_GREY:
        return brightness < 0.75
    paint = _pieces(brightness <= _BLACK)  # on a frame, whose shadows have black specks too
    return cv2.morphologyEx(paint.view(np.uint8), cv2.MORPH_CLOSE, _RINGING) > 0


def _fading_share(hidden: np.ndarray, brightness: np.ndarray) -> float:
    outline = cv2.dilate(hidden.view(np.uint8), np.ones((3, 3), np.uint8)) > hidden
    return float(np.mean(cv2.dilate(brightness, _RINGING)[outline] < 5 * _BLACK))


def _pieces(where: np.ndarray) -> np.ndarray:
    """Those that are large enough to be paint."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(where.view(np.uint8))
    return where & (stats[:, cv2.CC_STAT_AREA] > _LEAST_PAINT * where.size)[labels.astype(int)]
