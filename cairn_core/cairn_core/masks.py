"""Where the airframe is in view. A mask travels as a PNG of the photo's size; no bytes hide nothing."""

from functools import lru_cache

import cv2
import numpy as np

from cairn_core.images import decompress


def pack(hidden: np.ndarray) -> bytes:
    """The PNG is black where `hidden`, so that it can be given back as `tracking.mask`."""
    picture = np.where(hidden, np.uint8(0), np.uint8(255))
    return cv2.imencode(".png", picture, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes() if hidden.any() else b""


@lru_cache(maxsize=4)
def clear(mask: bytes, size: tuple[int, int]) -> np.ndarray:
    """For the photo at any size: 255 where nothing of a pixel is hidden, else 0. Do not write to it."""
    if not mask:
        return np.full(size[::-1], 255, np.uint8)
    picture = cv2.resize(decompress(mask, cv2.IMREAD_GRAYSCALE), size, interpolation=cv2.INTER_AREA)
    return cv2.threshold(picture, 254, 255, cv2.THRESH_BINARY)[1]
