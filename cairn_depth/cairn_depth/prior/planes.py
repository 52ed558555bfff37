"""Blank walls are mostly flat, and a measured plane is far surer across a wide hole than a prediction is."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_depth.parallax import trial_planes
from cairn_depth.prior.fit import Estimate, Fit
from cairn_depth.prior.guess import Guess
from cairn_depth.prior.kriging import NETWORK_ERROR
from cairn_depth.prior.picture import Picture, grown, opened
from cairn_depth.prior.reference import Reference, Samples, cell_means

_MOST_PLANES = 3
_TRIALS = 300  # beside a hole, the main plane may hold only a quarter of the points
_ON_PLANE = 0.006  # like all lengths here, a share of the depth
_MIN_POINTS = 40
_POINT_STEP_PX = 4
_INDEPENDENT_POINTS = 8  # a plane's points share its relief, so however many there are they count as these
_PLUMB_SINE = 0.04
_MIN_AREA = 0.02  # of the picture
_STEP = 0.0025  # a departure from the surroundings that marks a step in the prediction
_MAX_TURN_SIGMAS = 4.0
_MAX_SURPRISE = 3.0
_FLATNESS = 0.001
_FLUSH = 0.01  # how far a flat area usually lies before or behind the plane beside it
_MAX_OFFSET = 0.1


class _Plane(NamedTuple):
    inverse_depth: np.ndarray  # (H, W)
    sigma: np.ndarray  # (H, W)


def flattened(guess: Guess, reference: Reference, fit: Fit, holes: np.ndarray) -> Estimate:
    """The fit's estimate, but flat in each stepless area of the holes that is parallel to a measured plane.

    Each such area then corrects the prediction round it, and so places a recess within it.
    """
    predicted, picture, samples = guess.prediction.inverse_depth, guess.picture, reference.samples
    estimate = fit.estimate(predicted, picture.view)
    if fit.solution is None:
        return estimate
    flat, untried = _Plane(np.zeros_like(predicted), np.zeros_like(predicted)), holes
    steepest = _MAX_TURN_SIGMAS * NETWORK_ERROR / fit.solution.texture.length_px
    planes = _planes(reference.inverse_depth, picture)
    for _ in range(_MOST_PLANES if planes else 0):
        if untried.mean() < _MIN_AREA:
            break
        found = ((_even_area(estimate, plane, untried, steepest), plane) for plane in planes)
        area, plane = max(found, key=lambda each: np.count_nonzero(each[0]))
        if area.mean() < _MIN_AREA:
            break
        untried = untried & ~area
        cells = cell_means(area, predicted, plane.inverse_depth, np.full_like(predicted, _FLATNESS))
        if not (placed := _placed(fit, samples, cells)):
            continue
        gain, sigma = placed
        flat.inverse_depth[area] = gain * plane.inverse_depth[area]
        flat.sigma[area] = np.hypot(plane.sigma[area], sigma)
        samples = samples.plus(cells._replace(inverse_depth=gain * cells.inverse_depth))
        if opened(untried, 2).any():
            estimate = fit.again(samples).estimate(predicted, picture.view)
    if not (is_flat := flat.sigma > 0).any():
        return estimate
    rest = np.hypot(estimate.sigma, np.median(flat.sigma[is_flat]))  # it hangs from the flat areas
    return Estimate(
        np.where(is_flat, flat.inverse_depth, estimate.inverse_depth), np.where(is_flat, flat.sigma, rest)
    )


def _placed(fit: Fit, samples: Samples, cells: Samples) -> tuple[float, float] | None:
    """The gain in inverse depth that puts the plane on these cells, and its sigma; None if none does."""
    if not len(cells.sigma):
        return None
    offset, sigma, surprise = fit.offset_of(cells, samples)
    if not (surprise < _MAX_SURPRISE and abs(offset) < _MAX_OFFSET):
        return None
    # An offset that might be the prediction's own error is drawn towards none.
    share = max(_FLUSH**2 / (_FLUSH**2 + sigma**2), 1 - (2 * sigma) ** 2 / (offset**2 + 1e-12))
    return 1 + share * offset, sigma * share**0.5


def _planes(inverse_depth: np.ndarray, picture: Picture) -> list[_Plane]:
    """The largest, by random trials. On a plane, inverse depth is linear in the ray."""
    rays, some = picture.rays, np.s_[::_POINT_STEP_PX, ::_POINT_STEP_PX]
    measured = inverse_depth[some] > 0
    points = (rays[some][measured] / inverse_depth[some][measured, None]).astype(float)
    planes: list[_Plane] = []
    rng = np.random.default_rng(0)
    while len(points) >= _MIN_POINTS and len(planes) < _MOST_PLANES:
        trials = trial_planes(points, np.ones(len(points)), _TRIALS, rng)
        normal = trials[np.minimum(np.abs(points @ trials.T - 1), _ON_PLANE).sum(axis=0).argmin()]
        for _ in range(3):
            on = points[np.abs(points @ normal - 1) < _ON_PLANE]
            normal = _through(on)
        if len(on) < _MIN_POINTS:
            break
        points = points[np.abs(points @ normal - 1) > 2 * _ON_PLANE]
        if abs(normal @ picture.up) < _PLUMB_SINE * np.linalg.norm(normal):  # a plinth must not tilt its wall
            on = on - np.outer(on @ picture.up, picture.up)
            normal = _through(on)
        covariance = np.linalg.pinv(on.T @ on / len(on), 1e-9) / _INDEPENDENT_POINTS
        image = np.maximum(rays @ normal.astype(np.float32), 1e-3)
        leverage = np.einsum("ijk,ijk->ij", rays @ covariance.astype(np.float32), rays) / image**2
        planes.append(_Plane(image, 0.7 * _ON_PLANE * np.sqrt(1 + np.maximum(leverage, 0))))
    return planes


def _through(points: np.ndarray) -> np.ndarray:
    """The plane's normal, over its distance from the camera."""
    return np.linalg.lstsq(points, np.ones(len(points)), 1e-6)[0]


def _even_area(estimate: Estimate, plane: _Plane, holes: np.ndarray, steepest: float) -> np.ndarray:
    """The largest in which the estimate has no step, and turns from the plane by no more than its error."""
    off = np.log(estimate.inverse_depth / plane.inverse_depth)
    gentle = (
        holes & (np.hypot(*np.gradient(off)) < steepest) & (np.abs(off) < _MAX_OFFSET + 3 * estimate.sigma)
    )
    even = gentle & (np.abs(off - cv2.blur(off, (5, 5))) < _STEP)
    count, areas, stats, _ = cv2.connectedComponentsWithStats(even.view(np.uint8), connectivity=4)
    if count == 1:
        return even
    # The blur that finds steps takes two pixels off each side.
    return grown(areas == 1 + stats[1:, cv2.CC_STAT_AREA].argmax(), 2) & gentle
