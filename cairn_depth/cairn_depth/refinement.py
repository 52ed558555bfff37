"""Sub-pixel depth and its sigma: Gauss-Newton on the brightness of the full-size photos."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.jit import kernel
from cairn_depth.matching import exposure_gain
from cairn_depth.parallax import Neighbour, warp_of
from cairn_depth.photo import Photo
from cairn_depth.search import Estimate

_ROUNDS = 2
_NOISE = 1.0  # grey levels squared: no match is taken to be better than this
_SMOOTHNESS = 10.0  # per label squared, between adjacent cells
_EDGE = 0.5
_SWEEPS = 12
_AG = 0.6


class Refined(NamedTuple):
    """(H, W) float32 images at the level of the estimate; labels are in its steps."""

    labels: np.ndarray
    information: np.ndarray  # per label squared, from the cell's own pixels
    witnesses: np.ndarray  # neighbours that show the same pattern
    contrast: np.ndarray  # the variance of brightness over 3 x 3 cells


def refine(photo: Photo, neighbours: list[Neighbour], estimate: Estimate) -> Refined:
    grey = photo.grey[0].astype(np.float32)
    slope_x = cv2.Sobel(grey, cv2.CV_32F, 1, 0, scale=1 / 8)
    slope_y = cv2.Sobel(grey, cv2.CV_32F, 0, 1, scale=1 / 8)
    contrast = _around(_cells(grey * grey), 3) - _around(_cells(grey), 3) ** 2
    labels = cv2.medianBlur(estimate.offset / np.float32(estimate.step), 3)
    warps = [warp_of(neighbour, photo.views[0], 0, estimate.plane) for neighbour in neighbours]
    others = [neighbour.photo.grey[0].astype(np.float32) for neighbour in neighbours]
    map_x, map_y = np.empty_like(grey), np.empty_like(grey)
    sums = np.empty((5, *labels.shape), np.float32)
    for _ in range(_ROUNDS):
        information, pull, witnesses = np.zeros((3, *labels.shape), np.float32)
        fine = cv2.resize(labels, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        for (homography, epipole), other in zip(warps, others, strict=True):
            epipole = (epipole * estimate.step).astype(np.float32)
            locate(fine, homography.astype(np.float32), epipole, map_x, map_y)
            warped = cv2.remap(other, map_x, map_y, cv2.INTER_LINEAR)
            gain = np.float32(exposure_gain(grey, warped))
            linearise(grey, slope_x, slope_y, warped, gain, fine, epipole, sums)
            misfit = _around(sums[1], 3) - _around(sums[0], 3) ** 2
            _weigh(sums, _around(sums[0], 5), misfit, contrast, information, pull, witnesses)
        labels = smooth(labels, information, pull)
    return Refined(labels, information, witnesses, contrast)


def _cells(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _around(cells: np.ndarray, side: int) -> np.ndarray:
    ones = np.full(side, 1 / side, np.float32)
    return cv2.sepFilter2D(cells, -1, ones, ones)


@kernel
def locate(labels: np.ndarray, h: np.ndarray, e: np.ndarray, map_x: np.ndarray, map_y: np.ndarray) -> None:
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
def linearise(
    grey: np.ndarray,
    slope_x: np.ndarray,
    slope_y: np.ndarray,
    warped: np.ndarray,
    gain: np.float32,
    labels: np.ndarray,
    epipole: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each cell's means of r, r r, g, g g and g r: the residual, and its slope along the label."""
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


@kernel
def _weigh(
    sums: np.ndarray,
    bias: np.ndarray,
    misfit: np.ndarray,
    contrast: np.ndarray,
    information: np.ndarray,
    pull: np.ndarray,
    witnesses: np.ndarray,
) -> None:
    """Add one neighbour's normal equations. It counts for little where it fits badly, as when occluded."""
    for y in range(bias.shape[0]):
        for x in range(bias.shape[1]):
            noise = max(misfit[y, x], np.float32(0)) + np.float32(_NOISE)
            weight = np.float32(4) / noise
            information[y, x] += weight * sums[3, y, x]
            pull[y, x] -= weight * (sums[4, y, x] - bias[y, x] * sums[2, y, x])
        for x in range(bias.shape[1]):
            witnesses[y, x] += np.float32(
                misfit[y, x] < np.float32(_AG) * contrast[y, x] + np.float32(4 * _NOISE)
            )


@kernel
def smooth(labels: np.ndarray, information: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Take the Gauss-Newton step, with springs between adjacent cells that let go across a depth edge."""
    height, width = labels.shape
    right, down = np.zeros((height + 1, width + 1), np.float32), np.zeros((height + 1, width + 1), np.float32)
    now, after = np.zeros((height + 2, width + 2), np.float32), np.zeros((height + 2, width + 2), np.float32)
    target, scale = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width - 1):
            right[y, x + 1] = _spring(labels[y, x + 1] - labels[y, x])
        if y < height - 1:
            for x in range(width):
                down[y + 1, x] = _spring(labels[y + 1, x] - labels[y, x])
        for x in range(width):
            own = information[y, x] + np.float32(0.1)
            now[y + 1, x + 1] = labels[y, x]
            target[y, x] = own * labels[y, x] + min(max(pull[y, x], -own), own)
            scale[y, x] = np.float32(1) / (own + right[y, x] + right[y, x + 1] + down[y, x] + down[y + 1, x])
    for _ in range(_SWEEPS):
        for y in range(height):
            for x in range(width):
                beside = right[y, x] * now[y + 1, x] + right[y, x + 1] * now[y + 1, x + 2]
                beside += down[y, x] * now[y, x + 1] + down[y + 1, x] * now[y + 2, x + 1]
                after[y + 1, x + 1] = (target[y, x] + beside) * scale[y, x]
        now, after = after, now
    for y in range(height):
        for x in range(width):
            target[y, x] = now[y + 1, x + 1]
    return target


@kernel
def _spring(gap: np.float32) -> np.float32:
    stretch = np.float32(1) + gap * gap * np.float32(1 / _EDGE**2)
    return np.float32(_SMOOTHNESS) / (stretch * stretch)
