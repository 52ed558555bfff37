"""The camera's own image, to lay the map over."""

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.images import decode_resized

_BRIGHTNESS = 0.45
_TINT = np.array([0.75, 0.9, 1.25])  # so that a grey camera's map stands out from it too


def backdrop(photo: bytes, camera: Camera, view: Pinhole) -> np.ndarray:
    """RGB, undistorted to the view. It is dim and bluish, so what shows through is plainly not mapped."""
    lens, size = camera.pinhole, (view.width, view.height)
    grey = camera.straightened(decode_resized(photo, (lens.width, lens.height), size, colour=False), view)
    return cv2.merge([cv2.convertScaleAbs(grey, alpha=_BRIGHTNESS * share) for share in _TINT])
