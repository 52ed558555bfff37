"""What a prediction is fitted to: the measured map, and anchors where that has nothing yet."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.records import ModelView
from cairn_depth.prior.guess import Guess
from cairn_depth.prior.picture import grown, spread

_CELL_PX = 10
_MIN_CELL_PIXELS = 8
_MAX_ANCHOR_SIGMA = 0.1  # like all sigmas here, a share of the depth
_MIN_ANCHOR_SIGMA = 0.005
_OUTLINE = 0.08  # a larger step within 3 x 3 pixels: the two depths need not put it on the same pixel
_PREDICTED_OUTLINE = 0.15  # as a share of the prediction's whole range


class Samples(NamedTuple):
    """Each is one anchor, or the mean of some pixels of a cell."""

    pixels: np.ndarray  # (N, 2)
    predicted: np.ndarray
    inverse_depth: np.ndarray  # 1/m
    sigma: np.ndarray

    def only(self, which: np.ndarray) -> "Samples":
        return Samples(*(column[which] for column in self))

    def plus(self, other: "Samples") -> "Samples":
        return Samples(*map(np.concatenate, zip(self, other, strict=True)))


class Reference(NamedTuple):
    inverse_depth: np.ndarray  # (H, W) of the map, at the picture's size; 0 where it has nothing
    samples: Samples


def reference_for(guess: Guess, model: ModelView) -> Reference:
    predicted, view = guess.prediction.inverse_depth, guess.picture.view
    depth_m, sigma_m = (
        cv2.resize(image, (view.width, view.height), interpolation=cv2.INTER_NEAREST_EXACT)
        if image.size
        else np.zeros_like(predicted)
        for image in (model.depth_m, model.sigma_m)
    )
    inverse_depth = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=depth_m > 0)
    clear = guess.picture.seen & (spread(predicted) <= _PREDICTED_OUTLINE * np.ptp(predicted))
    # Whatever depth a blank pixel has, an outline lent it.
    inside = clear & ~guess.picture.blank & (spread(inverse_depth) < _OUTLINE * inverse_depth)
    # Neighbouring surfels share their photos and poses, so a cell is not much surer than one of them.
    samples = cell_means(inside, predicted, inverse_depth, sigma_m * inverse_depth / 2)
    anchors = _anchors(guess, clear & ~grown(inside, _CELL_PX // 2))
    return Reference(inverse_depth, samples.plus(anchors))


def cell_means(
    which: np.ndarray, predicted: np.ndarray, inverse_depth: np.ndarray, sigma: np.ndarray
) -> Samples:
    rows, columns = np.nonzero(which)
    cells = rows // _CELL_PX * which.shape[1] + columns // _CELL_PX
    counts = np.bincount(cells)
    full = np.flatnonzero(counts >= _MIN_CELL_PIXELS)
    x, y, *means = (
        np.bincount(cells, values)[full] / counts[full]
        for values in (columns, rows, predicted[which], inverse_depth[which], sigma[which])
    )
    return Samples(np.column_stack([x, y]), *means)


def _anchors(guess: Guess, wanted: np.ndarray) -> Samples:
    seen, view = guess.keyframe.observations, guess.picture.view
    seen = seen[(seen["depth_m"] > 0) & (seen["sigma_m"] < _MAX_ANCHOR_SIGMA * seen["depth_m"])]
    pixels = guess.keyframe.camera.unproject(seen["pixel"]) * (view.fx, view.fy) + (view.cx, view.cy)
    within = ((pixels >= 0) & (pixels <= (view.width - 1, view.height - 1))).all(axis=1)
    seen, pixels = seen[within], pixels[within]
    columns, rows = np.rint(pixels).astype(int).T
    sigma = np.maximum(seen["sigma_m"] / seen["depth_m"], _MIN_ANCHOR_SIGMA)
    anchors = Samples(pixels, guess.prediction.inverse_depth[rows, columns], 1 / seen["depth_m"], sigma)
    return anchors.only(wanted[rows, columns])
