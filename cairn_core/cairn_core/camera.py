"""Camera models. Pixel centres lie on integers; the camera's frame is x right, y down, z forward."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np

# OpenCV's default of five rounds leaves a wide lens's corners pixels off. Version 5 merged the two functions.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
_UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
_SETTLED_PX = 0.05
_RADII = np.tan(np.linspace(0.0, np.radians(85.0), 4000))  # on the plane z = 1
_NO_RAY = 100.0  # on that plane, and beyond where any stage looks

# REP 103: a camera's body is x forward, y left, z up.
LINK_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


@dataclass(frozen=True)
class Pinhole:
    """A camera with no distortion: that of depth frames and rendered views. All in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    @property
    def corners_px(self) -> np.ndarray:
        return np.array([(x, y) for x in (0, self.width - 1) for y in (0, self.height - 1)], float)

    def rays(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(..., 3) with z = 1, for pixels whose rows and columns broadcast."""
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return np.stack(np.broadcast_arrays(x, y, 1.0), axis=-1)

    def resized(self, width: int, height: int) -> "Pinhole":
        """The same view, as `cv2.resize` gives it."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return Pinhole(width, height, self.fx * sx, self.fy * sy, cx, cy)


@dataclass(frozen=True)
class Camera:
    """A real camera. `radtan` takes OpenCV's k1 k2 p1 p2 [k3 [k4 k5 k6]], `equidistant` four terms."""

    pinhole: Pinhole
    model: Literal["radtan", "equidistant"] = "radtan"
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    readout_s: float = 0.0  # of a rolling shutter, from top row to bottom; a stamp is the middle row's

    @property
    def distorts(self) -> bool:
        return self.model != "radtan" or any(self.distortion)

    def straightened(self, image: np.ndarray, view: Pinhole) -> np.ndarray:
        """A photo without its distortion. It is resized already, and `view` is the lens resized alike."""
        if not self.distorts:
            return image
        columns, rows = replace(self, pinhole=view).sources(view)
        return cv2.remap(image, columns, rows, cv2.INTER_LINEAR)

    @property
    def reach(self) -> float:
        """How far from the axis `project` holds, on the plane z = 1. Beyond, a polynomial may turn back."""
        return float(_RADII[len(self._bent_radii) - 1])

    def unproject(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to (N, 2) points on the plane z = 1. One that no ray reaches lands far out."""
        if not len(pixels):
            return np.empty((0, 2))
        if self.model == "equidistant":
            points, terms = np.array(pixels, float)[:, None], np.array(self.distortion)
            return cv2.fisheye.undistortPoints(points, self.pinhole.matrix, terms)[:, 0]
        return self._iterated(pixels) if self._iteration_settles else self._looked_up(pixels)

    def project(self, points_camera: np.ndarray) -> np.ndarray:
        """(N, 3) points ahead of the camera to (N, 2) pixels."""
        # cv2.projectPoints always works out its Jacobian too, which makes it ten times as slow.
        x, y = points_camera[:, 0] / points_camera[:, 2], points_camera[:, 1] / points_camera[:, 2]
        r2 = x * x + y * y
        if self.model == "equidistant":
            radius = np.sqrt(r2) + 1e-12
            angle = np.arctan(radius)
            stretch = angle / radius * np.polyval([*self.distortion[::-1], 1.0], angle * angle)
            x, y = x * stretch, y * stretch
        else:
            k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, 0.0, 0.0, 0.0, 0.0)[:8]
            stretch = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            stretch += 2 * (p1 * y + p2 * x)
            x, y = x * stretch + p2 * r2, y * stretch + p1 * r2
        return np.column_stack([self.pinhole.fx * x + self.pinhole.cx, self.pinhole.fy * y + self.pinhole.cy])

    def sources(self, view: Pinhole) -> np.ndarray:
        """(2, H, W): column and row of the pixel that each of `view`'s falls on. Do not write to it."""
        return _sources(replace(self, readout_s=0.0), view)

    def _iterated(self, pixels: np.ndarray) -> np.ndarray:
        points, terms = np.array(pixels, float)[:, None], np.array(self.distortion)
        return _undistort(points, self.pinhole.matrix, terms, R=None, P=None, criteria=_UNDISTORT_UNTIL)[:, 0]

    @cached_property
    def _iteration_settles(self) -> bool:
        """OpenCV's is quick, but towards the corners of a strong lens it swings or runs away."""
        centre = self.pinhole.cx, self.pinhole.cy
        probes = np.linspace([centre] * 4, self.pinhole.corners_px, 64).reshape(-1, 2)
        points = self._iterated(probes)
        return bool(abs(self.project(np.insert(points, 2, 1.0, axis=1)) - probes).max() < _SETTLED_PX)

    @cached_property
    def _bent_radii(self) -> np.ndarray:
        """Where the radial terms alone put `_RADII`, for as long as that grows."""
        k1, k2, *others = self.distortion
        radial = (k1, k2, 0.0, 0.0, *others[2:]) if self.model == "radtan" else self.distortion
        unit = Camera(Pinhole(1, 1, 1.0, 1.0, 0.0, 0.0), self.model, radial)
        bent = unit.project(np.column_stack([_RADII, 0 * _RADII, np.ones(len(_RADII))]))[:, 0]
        return bent[: 1 + np.append(np.diff(bent) > 0, False).argmin()]

    def _looked_up(self, pixels: np.ndarray) -> np.ndarray:
        """The radial terms are undone by a table, and the small tangential ones by aiming off."""
        lens, bent = self.pinhole, self._bent_radii
        aim = (np.array(pixels, float) - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
        for _ in range(6):
            radii = np.hypot(*aim.T)[:, None] + 1e-12
            points = aim / radii * np.interp(radii, bent, _RADII[: len(bent)])
            aim += (pixels - self.project(np.insert(points, 2, 1.0, axis=1))) / (lens.fx, lens.fy)
        return np.where(radii > bent[-1], points * (_NO_RAY / self.reach), points)


@lru_cache(maxsize=4)
def _sources(camera: Camera, view: Pinhole) -> np.ndarray:
    make = (
        cv2.fisheye.initUndistortRectifyMap if camera.model == "equidistant" else cv2.initUndistortRectifyMap
    )
    size = (view.width, view.height)
    return np.array(
        make(camera.pinhole.matrix, np.array(camera.distortion), np.eye(3), view.matrix, size, cv2.CV_32FC1)
    )
