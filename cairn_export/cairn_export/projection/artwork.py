"""Finding a picture's place on the walls by its size."""

from pathlib import Path

import cv2
import numpy as np

from cairn_core.errors import InputError
from cairn_core.images import decompress
from cairn_core.limits import MOST_PIXELS
from cairn_export.projection.drawing import Sheet
from cairn_export.projection.model import Layout, Model


def lay(paths: list[Path], model: Model) -> dict[int, Sheet]:
    """One picture for each wall in order, or one for the mesh's whole canvas."""
    walls, canvas_px = model.manifest["walls"], model.manifest["mesh"]["canvas_px"]
    if len(paths) > len(walls):
        raise InputError(
            f"There are {len(paths)} pictures for {len(walls)} wall(s). Give at most one for each."
        )
    sheets = {}
    for wall, path in enumerate(paths):
        bgr = _read(path)
        size_px = bgr.shape[1], bgr.shape[0]
        if layout := _layout(model, wall, size_px):
            sheets[wall] = Sheet(bgr, layout)
        elif len(paths) == 1 and _same_shape(size_px, canvas_px):
            return {
                index: Sheet(bgr, _on_canvas(model, index).resized(*size_px)) for index in range(len(walls))
            }
        else:
            width, height = walls[wall]["size_px"]
            raise InputError(
                f"{path} is {size_px[0]} x {size_px[1]} px, "
                f"and wall {wall + 1}'s elevation is {width} x {height}. "
                f"Paint on a copy of {walls[wall]['files']['photo']}, at any size of the same shape."
            )
    return sheets


def _layout(model: Model, wall: int, size_px: tuple[int, int]) -> Layout | None:
    earlier = [found for found in model.manifest["earlier_walls"] if found["wall"] == wall + 1]
    layouts = [model.layouts[wall], *(Layout.of(found, model.facade_from_map) for found in earlier)]
    fitting = [layout for layout in layouts if layout.size_px == size_px]
    fitting += [layout for layout in layouts if _same_shape(size_px, layout.size_px)]
    return fitting[0].resized(*size_px) if fitting else None


def _on_canvas(model: Model, wall: int) -> Layout:
    layout, shift = model.layouts[wall], np.eye(4)
    shift[:2, 3] = model.manifest["walls"][wall]["canvas_px"]
    return Layout(model.manifest["mesh"]["canvas_px"], shift @ layout.pixel_from_facade, layout.m_per_px)


def _same_shape(size_px: tuple[int, int], other_px: tuple[int, int]) -> bool:
    """But for rounding, or for a video's even sides."""
    return abs(size_px[0] * other_px[1] - size_px[1] * other_px[0]) <= 2 * max(other_px)


def _read(path: Path) -> np.ndarray:
    """8-bit BGR. What is transparent gives no light."""
    try:
        picture = decompress(path.read_bytes(), cv2.IMREAD_UNCHANGED)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except InputError:
        picture = None
    if picture is None or picture.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"{path} is no picture of 8 or 16 bits and up to {MOST_PIXELS / 1e6:.0f} million pixels. "
            "Save it as PNG, JPEG or TIFF."
        )
    picture = cv2.convertScaleAbs(picture, alpha=255 / (256**picture.itemsize - 1))
    if picture.ndim == 2:
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    if picture.shape[2] == 4:
        picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGBA2mRGBA), cv2.COLOR_BGRA2BGR)
    return picture
