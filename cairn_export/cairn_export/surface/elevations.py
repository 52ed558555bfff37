"""A wall's pictures, all of one size and true to scale."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np

from cairn_export.surface.rasters import nearest
from cairn_export.surface.records import DEPTH_ZERO, UNSEEN
from cairn_export.surface.relief import Relief

DEPTH_MM_PER_LEVEL = 0.5

_PNG_HEADER_BYTES = 33


def resampled(relief: Relief, image: np.ndarray, size_px: tuple[int, int], pixel_m: float) -> np.ndarray:
    """One of the relief's images at the elevation's pixels. Rows still run upwards."""
    columns, rows = (relief.cells((np.arange(side) + 0.5) * pixel_m) for side in size_px)
    return image.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def depth_image(heights_m: np.ndarray) -> np.ndarray:
    levels = np.clip(np.rint(heights_m * np.float32(1e3 / DEPTH_MM_PER_LEVEL)) + DEPTH_ZERO, 1, 65_535)
    return np.nan_to_num(levels).astype(np.uint16)


def normal_map(relief: Relief) -> np.ndarray:
    """In the relief's cells: red is right, green up and blue out of the wall, as OpenGL has it."""
    heights = np.nan_to_num(nearest(relief.front_m)) / np.float32(relief.cell_m)
    x, y = (cv2.Sobel(heights, cv2.CV_32F, *order, scale=-1 / 8) for order in ((1, 0), (0, 1)))
    size = 127.5 / np.sqrt(x * x + y * y + 1)
    rgb = cv2.merge([cv2.convertScaleAbs(part, beta=127.5) for part in (x * size, y * size, size)])
    rgb[relief.state == UNSEEN] = (128, 128, 255)
    return rgb


def write_png(path: Path, image: np.ndarray, mm_per_px: float, note: str = "") -> None:
    """Of a grey, RGB or RGBA image whose rows run upwards. It states its scale, as density and in words."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA if image.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    packed = cv2.imencode(".png", cv2.flip(image, 0))[1].tobytes()
    per_m = max(round(1e3 / mm_per_px), 1)
    chunks = [b"pHYs" + struct.pack(">IIB", per_m, per_m, 1)] if abs(per_m * mm_per_px - 1e3) < 0.1 else []
    chunks.append(f"tEXtDescription\0{mm_per_px:g} mm per pixel{note}".encode())
    stated = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(packed[:_PNG_HEADER_BYTES] + stated + packed[_PNG_HEADER_BYTES:])
