"""A keyframe's photo at the size of inferred depth, and what can be told from it without any depth."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_depth.photo import Photo

_PIXELS = 160 * 120  # a guess is smooth, and at this size fitting and fusing it cost little beside its pass
_BLANK_LEVELS = 1.2  # of grey: the mean departure from a pixel's surroundings


@dataclass(frozen=True)
class Picture:
    view: Pinhole
    rgb: np.ndarray
    seen: np.ndarray  # false beyond the lens's field and on the airframe
    up: np.ndarray  # (3,) in the camera's frame

    @staticmethod
    def of(photo: Photo, up: np.ndarray) -> "Picture":
        height, width, _ = photo.rgb.shape
        shrink = min(1.0, (_PIXELS / (width * height)) ** 0.5)
        view = photo.views[0].resized(round(width * shrink), round(height * shrink))
        unseen = resized((photo.rgb[..., 1] == 0).astype(np.float32), view)
        return Picture(view, resized(photo.rgb, view), unseen == 0, up)

    @cached_property
    def blank(self) -> np.ndarray:
        """Where there is nothing for stereo to match, up to the very edge of such an area."""
        grey = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        detail = cv2.blur(np.abs(grey - cv2.blur(grey, (3, 3))), (3, 3))
        return grown(opened((detail < _BLANK_LEVELS) & self.seen, 3), 2) & self.seen

    @cached_property
    def rays(self) -> np.ndarray:
        """(H, W, 3), with z = 1."""
        rows, columns = np.arange(self.view.height)[:, None], np.arange(self.view.width)
        return self.view.rays(rows, columns).astype(np.float32)

    @property
    def quarter_turns(self) -> int:
        """Those of `np.rot90` that stand it upright, however the camera is mounted."""
        x, y, z = self.up
        return int(np.argmax([-y, x, y, -x])) if abs(z) < 0.9 else 0


def resized(image: np.ndarray, view: Pinhole) -> np.ndarray:
    how = cv2.INTER_AREA if image.shape[1] > view.width else cv2.INTER_LINEAR
    return cv2.resize(image, (view.width, view.height), interpolation=how)


def grown(mask: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _square(reach)).view(bool)


def opened(mask: np.ndarray, reach: int) -> np.ndarray:
    """Without the parts in which no square fits that reaches this far from its centre."""
    return grown(cv2.erode(mask.view(np.uint8), _square(reach), borderValue=(0,)), reach)


def spread(image: np.ndarray) -> np.ndarray:
    """The highest less the lowest value round each pixel."""
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _square(1))


def _square(reach: int) -> np.ndarray:
    return np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
