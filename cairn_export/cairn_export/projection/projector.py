"""A projector is a camera in reverse, with square pixels and a lens that may be shifted."""

from dataclasses import dataclass

import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose, invert, transform_points


@dataclass(frozen=True)
class Projector:
    size_px: tuple[int, int]
    throw_ratio: float  # distance over the picture's width
    shift: tuple[float, float]  # of the picture off the lens's axis: right in widths, up in heights
    model_from_projector: Pose  # the projector's frame is x right, y down, z along the lens's axis

    @property
    def view(self) -> Pinhole:
        focal_px = self.throw_ratio * self.size_px[0]
        cx, cy = axis_px(self.size_px, np.array(self.shift)).tolist()
        return Pinhole(*self.size_px, focal_px, focal_px, cx, cy)

    @property
    def position_m(self) -> np.ndarray:
        return self.model_from_projector[:3, 3]

    def pixels(self, points_m: np.ndarray) -> np.ndarray:
        return Camera(self.view).project(transform_points(invert(self.model_from_projector), points_m))

    def beams(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 3) directions in the model, each of length 1 along the lens's axis."""
        return self.view.rays(pixels[:, 1], pixels[:, 0]) @ self.model_from_projector[:3, :3].T


def axis_px(size_px: tuple[int, int], shift: np.ndarray) -> np.ndarray:
    """Where the lens's axis meets the picture."""
    return (np.array(size_px) - 1) / 2 + shift * size_px * (-1, 1)
