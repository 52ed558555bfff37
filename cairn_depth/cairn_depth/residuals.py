"""How a neighbour's brightness differs from the reference's, summed over cells of 2 x 2 pixels."""

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_depth.matching import exposure_gain
from cairn_depth.parallax import Neighbour, warp_of
from cairn_depth.photo import Photo, halve

_NOISE = 3.0  # grey levels squared: no match is taken to be better than this
_ROUNDING = 0.3  # the same for correlation, so that two flat patches are not alike
_BIAS_CELLS = 19  # over which the light may differ between two photos
_MAX_SLIP_PX = 1.5  # in one round; the linear model holds no further


class Reference:
    """What all comparisons need of the photo that is being measured."""

    def __init__(self, photo: Photo):
        self.view, self.grey = photo.views[0], photo.grey[0].astype(np.float32)
        self.slope_x = cv2.Sobel(self.grey, cv2.CV_32F, 1, 0, ksize=1, scale=0.5)
        self.slope_y = cv2.Sobel(self.grey, cv2.CV_32F, 0, 1, ksize=1, scale=0.5)
        self.brightness = _around(halve(self.grey), 3)
        self.contrast = _around(halve(self.grey * self.grey), 3) - self.brightness**2
        self.scratch = np.empty((3, *self.grey.shape), np.float32)


class Comparison:
    """One neighbour against the reference."""

    def __init__(self, reference: Reference, neighbour: Neighbour, plane: np.ndarray, step: float):
        self.slip_px = np.zeros(2)
        self._reference = reference
        self._homography, epipole = warp_of(neighbour, reference.view, 0, plane)
        self._epipole = (epipole * step).astype(np.float32)
        self._grey = neighbour.photo.grey[0].astype(np.float32)
        self._sums = np.empty((6, *reference.contrast.shape), np.float32)

    def add_equations(self, labels: np.ndarray, information: np.ndarray, pull: np.ndarray) -> None:
        """Add to each cell's normal equation for a change of the full-size `labels`, and update the slip."""
        ours, sums = self._reference, self._sums
        map_x, map_y, warped = ours.scratch
        slipped = self._homography @ [[1, 0, self.slip_px[0]], [0, 1, self.slip_px[1]], [0, 0, 1]]
        _locate(labels, slipped.astype(np.float32), self._epipole, map_x, map_y)
        cv2.remap(self._grey, map_x, map_y, cv2.INTER_LINEAR, warped)
        gain = np.float32(exposure_gain(ours.grey, warped))
        _linearise(ours.grey, ours.slope_x, ours.slope_y, warped, gain, labels, self._epipole, sums)
        self._mean, bias = _around(sums[0], 3), _bias(sums[0], sums[1])
        self._misfit = _around(sums[1], 3) - self._mean**2
        _weigh(sums, bias, self._mean, self._misfit, information, pull)
        self.slip_px += self._slip(gain * warped[::6, ::6], bias[::3, ::3], self._misfit[::3, ::3])

    def likeness(self) -> np.ndarray:
        """The correlation of the two photos over 3 x 3 cells, as last compared."""
        covariance = (
            self._reference.contrast + _around(self._sums[5], 3) - self._mean * self._reference.brightness
        )
        return covariance / (np.abs(covariance) + (np.abs(self._misfit) + _ROUNDING) / 2)

    def _slip(self, warped: np.ndarray, bias: np.ndarray, misfit: np.ndarray) -> np.ndarray:
        """The shift of the whole neighbour that no change of depth explains, from every sixth pixel."""
        ours, (towards_x, towards_y, zoom) = self._reference, self._epipole
        grey, slope_x, slope_y = ours.grey[::6, ::6], ours.slope_x[::6, ::6], ours.slope_y[::6, ::6]
        y, x = 6 * np.indices(grey.shape, np.float32)
        along = slope_x * (towards_x - x * zoom) + slope_y * (towards_y - y * zoom)
        terms = np.stack([slope_x, slope_y, along, grey + bias - warped]).reshape(4, -1)
        normal = (terms[:3] / (np.abs(misfit.ravel()) + _NOISE) @ terms.T).astype(float)
        # Damping only the shift leaves all that lies along the epipolar lines to the depth.
        damping = np.diag([1, 1, 0]) * 0.02 * (normal[0, 0] + normal[1, 1]) + 1e-6 * np.eye(3)
        return np.linalg.solve(normal[:, :3] + damping, normal[:, 3])[:2].clip(-_MAX_SLIP_PX, _MAX_SLIP_PX)


def _bias(residuals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The local offset in brightness. A plain mean would carry an occlusion's residuals far round it."""
    weights, side = 1 / (squares[::2, ::2] + np.float32(_NOISE)), (_BIAS_CELLS // 2,) * 2
    bias = cv2.blur(weights * residuals[::2, ::2], side) / cv2.blur(weights, side)
    return cv2.resize(bias, residuals.shape[::-1])


def _around(cells: np.ndarray, side: int) -> np.ndarray:
    ones = np.full(side, 1 / side, np.float32)
    return cv2.sepFilter2D(cells, -1, ones, ones)


@kernel
def _locate(labels: np.ndarray, h: np.ndarray, e: np.ndarray, map_x: np.ndarray, map_y: np.ndarray) -> None:
    """Where the neighbour sees each pixel: H (p + label e)."""
    h00, h01, h02, h10, h11, h12 = h[0, 0], h[0, 1], h[0, 2], h[1, 0], h[1, 1], h[1, 2]
    h20, h21, h22, e0, e1, e2 = h[2, 0], h[2, 1], h[2, 2], e[0], e[1], e[2]
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            u, v, w = np.float32(x) + label * e0, np.float32(y) + label * e1, np.float32(1) + label * e2
            scale = np.float32(1) / max(h20 * u + h21 * v + h22 * w, np.float32(1e-3))
            map_x[y, x] = (h00 * u + h01 * v + h02 * w) * scale
            map_y[y, x] = (h10 * u + h11 * v + h12 * w) * scale


@kernel
def _linearise(
    grey: np.ndarray,
    slope_x: np.ndarray,
    slope_y: np.ndarray,
    warped: np.ndarray,
    gain: np.float32,
    labels: np.ndarray,
    epipole: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each cell's means of r, r r, g, g g, g r and grey r; r is the residual, g its slope along the label."""
    width = grey.shape[1]
    e0, e1, e2 = epipole[0], epipole[1], epipole[2]
    r, g = np.empty((2, width), np.float32), np.empty((2, width), np.float32)
    quarter = np.float32(0.25)
    for row in range(sums.shape[1]):
        for half in range(2):
            y = 2 * row + half
            for x in range(width):
                along = slope_x[y, x] * (e0 - np.float32(x) * e2) + slope_y[y, x] * (e1 - np.float32(y) * e2)
                along /= max(np.float32(1) + labels[y, x] * e2, quarter)
                seen = min(warped[y, x], grey[y, x]) > 0
                # An unseen pixel gets no slope, and a residual that no offset in brightness explains.
                r[half, x] = gain * warped[y, x] - grey[y, x] if seen else np.float32(200 * half - 100)
                g[half, x] = along if seen else np.float32(0)
        for x in range(width // 2):
            r0, r1, r2, r3 = r[0, 2 * x], r[0, 2 * x + 1], r[1, 2 * x], r[1, 2 * x + 1]
            g0, g1, g2, g3 = g[0, 2 * x], g[0, 2 * x + 1], g[1, 2 * x], g[1, 2 * x + 1]
            sums[0, row, x] = quarter * (r0 + r1 + r2 + r3)
            sums[1, row, x] = quarter * (r0 * r0 + r1 * r1 + r2 * r2 + r3 * r3)
            sums[2, row, x] = quarter * (g0 + g1 + g2 + g3)
            sums[3, row, x] = quarter * (g0 * g0 + g1 * g1 + g2 * g2 + g3 * g3)
            sums[4, row, x] = quarter * (g0 * r0 + g1 * r1 + g2 * r2 + g3 * r3)
        for x in range(width // 2):
            upper = grey[2 * row, 2 * x] * r[0, 2 * x] + grey[2 * row, 2 * x + 1] * r[0, 2 * x + 1]
            lower = grey[2 * row + 1, 2 * x] * r[1, 2 * x] + grey[2 * row + 1, 2 * x + 1] * r[1, 2 * x + 1]
            sums[5, row, x] = quarter * (upper + lower)


@kernel
def _weigh(
    sums: np.ndarray,
    bias: np.ndarray,
    mean: np.ndarray,
    misfit: np.ndarray,
    information: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Add one neighbour's normal equations. It counts for little where it fits badly, as when occluded."""
    for y in range(bias.shape[0]):
        for x in range(bias.shape[1]):
            offset = mean[y, x] - bias[y, x]
            noise = max(misfit[y, x], np.float32(0)) + offset * offset + np.float32(_NOISE)
            weight = np.float32(4) / noise
            information[y, x] += weight * sums[3, y, x]
            pull[y, x] -= weight * (sums[4, y, x] - bias[y, x] * sums[2, y, x])
