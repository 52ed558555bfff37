"""What a neighbour's differences in brightness say about each cell's depth, and about its own pose."""

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_depth.matching import exposure_gain
from cairn_depth.parallax import Neighbour, warp_of
from cairn_depth.photo import Photo, halve
from cairn_depth.sampling import FIRST_R, G_G, G_R, GREY_R, R_R, SUMS, G, R, by_cell, compare, taps_of

_NOISE = 3.0  # grey levels squared: no match is taken to be better than this
_ROUNDING = 0.3  # the same for correlation, so that two flat patches are not alike
_BIAS_CELLS = 19  # over which the light may differ between two photos
_MAX_SLIP_PX = 1.5  # in one round; the linear model holds no further
_THIRDS = np.full(3, 1 / 3, np.float32)


class Reference:
    """What all comparisons need of the photo that is being measured."""

    def __init__(self, photo: Photo):
        self.view, self.grey = photo.views[0], photo.grey[0]
        grey = self.grey.astype(np.float32)
        slopes = (cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))
        self.cells = by_cell(np.stack([grey, *slopes]))
        self.brightness = _around(halve(grey))
        self.contrast = _around(halve(grey * grey)) - self.brightness**2


class Comparison:
    """One neighbour against the reference."""

    def __init__(self, reference: Reference, neighbour: Neighbour, plane: np.ndarray, step: float):
        self.slip_px = np.zeros(2)
        self._reference = reference
        self._homography, epipole = warp_of(neighbour, reference.view, 0, plane)
        self._epipole = (epipole * step).astype(np.float32)
        theirs, halved = neighbour.photo.grey[0], self._homography * [2, 2, 1]
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(theirs, halved, reference.contrast.shape[::-1], flags=flags)
        self._taps, self._gain = taps_of(theirs), np.float32(exposure_gain(reference.grey[::2, ::2], warped))
        self._sums = np.empty((SUMS, *reference.contrast.shape), np.float32)

    def add_equations(self, labels: np.ndarray, information: np.ndarray, pull: np.ndarray) -> None:
        """Add to each cell's normal equation for a change of its label, and update gain and slip."""
        cells, sums = self._reference.cells, self._sums
        slipped = self._homography @ [[1, 0, self.slip_px[0]], [0, 1, self.slip_px[1]], [0, 0, 1]]
        compare(cells, self._taps, self._gain, labels, slipped.astype(np.float32), self._epipole, sums)
        self._mean, bias = _around(sums[R]), _bias(sums[R], sums[R_R])
        self._misfit = _around(sums[R_R]) - self._mean**2
        _weigh(sums, bias, self._mean, self._misfit, information, pull)
        grey = cells[:, 0, 0]
        self._gain *= np.float32(exposure_gain(grey, (grey + sums[FIRST_R]) * (sums[G_G] > 0)))
        normal = _slip_equations(cells, sums[FIRST_R], bias, self._misfit, self._epipole)
        # Damping only the shift leaves all that lies along the epipolar lines to the depth.
        damping = np.diag([1, 1, 0]) * 0.02 * (normal[0, 0] + normal[1, 1]) + 1e-6 * np.eye(3)
        slip_px = np.linalg.solve(normal[:, :3] + damping, normal[:, 3])[:2]
        self.slip_px += slip_px.clip(-_MAX_SLIP_PX, _MAX_SLIP_PX)

    def likeness(self) -> np.ndarray:
        """The correlation of the two photos over 3 x 3 cells, as last compared."""
        reference = self._reference
        covariance = reference.contrast + _around(self._sums[GREY_R]) - self._mean * reference.brightness
        return covariance / (np.abs(covariance) + (np.abs(self._misfit) + _ROUNDING) / 2)


def _bias(residuals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The local offset in brightness. A plain mean would carry an occlusion's residuals far round it."""
    weights, side = 1 / (squares[::2, ::2] + np.float32(_NOISE)), (_BIAS_CELLS // 2,) * 2
    bias = cv2.blur(weights * residuals[::2, ::2], side) / cv2.blur(weights, side)
    return cv2.resize(bias, residuals.shape[::-1])


def _around(cells: np.ndarray) -> np.ndarray:
    """The mean over 3 x 3."""
    return cv2.sepFilter2D(cells, -1, _THIRDS, _THIRDS)


@kernel
def _slip_equations(
    cells: np.ndarray, residuals: np.ndarray, bias: np.ndarray, misfit: np.ndarray, epipole: np.ndarray
) -> np.ndarray:
    """(3, 4), for a shift of the whole neighbour and a change of all labels, from every sixth pixel."""
    normal = np.zeros((3, 4))
    for y in range(0, bias.shape[0], 3):
        for x in range(0, bias.shape[1], 3):
            slope_x, slope_y = np.float64(cells[y, 0, 1, x]), np.float64(cells[y, 0, 2, x])
            along = slope_x * (epipole[0] - 2 * x * epipole[2]) + slope_y * (epipole[1] - 2 * y * epipole[2])
            terms = slope_x, slope_y, along, np.float64(bias[y, x] - residuals[y, x])
            weight = 1 / (abs(misfit[y, x]) + _NOISE)
            for i in range(3):
                for j in range(4):
                    normal[i, j] += weight * terms[i] * terms[j]
    return normal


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
            information[y, x] += weight * sums[G_G, y, x]
            pull[y, x] -= weight * (sums[G_R, y, x] - bias[y, x] * sums[G, y, x])
