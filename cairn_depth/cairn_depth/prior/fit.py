"""Scale and shift for a prediction, and whether to believe it at all.

The model is `inverse_depth * (1 - error) = scale * predicted + shift`, with a smooth field for the error.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cairn_core.camera import Pinhole
from cairn_depth.network.prediction import Prediction
from cairn_depth.prior.kriging import NETWORK_ERROR, Evidence, Solution, Texture, solve, textures
from cairn_depth.prior.reference import Samples

_MIN_SAMPLES = 12
# How well the prediction must explain the measured relief.
_CERTAIN = Evidence(sigmas=6.0, correlation=0.75)
_CLEAR = Evidence(sigmas=5.0, correlation=0.6)  # nonsense gets this far once in a while
_FAINT = Evidence(sigmas=2.0, correlation=0.4)
_TRUSTED = 0.4  # the credit that two confirmed frames earn
_MAX_ERROR = 0.2  # the median that scale and shift alone may leave
_MAX_HELD_ROUGHNESS = 0.01
_FLAT = 0.01  # relief below this share of the depth cannot show a scale
_FAR_SIGMA = 0.003  # of the median inverse depth; far away, a network's error does not shrink with it
_SMOOTHING = 0.3
_STEADY = 0.12  # the most by which fits may jump, if the running one is to stand in for them
_SAME_SCENE = 0.2
_LEAST_INVERSE_DEPTH = 1e-3


class Estimate(NamedTuple):
    inverse_depth: np.ndarray  # (H, W) float32 in 1/m
    sigma: np.ndarray  # (H, W), as a share of it


@dataclass(frozen=True)
class Fit:
    scale: float
    shift: float
    solution: Solution | None = None  # None if it rests on earlier frames alone
    held: float = 0.0  # if the scale was not fitted here, its sigma as a share of it

    def estimate(self, predicted: np.ndarray, view: Pinhole) -> Estimate:
        inverse_depth = np.maximum(self.scale * predicted + self.shift, _LEAST_INVERSE_DEPTH)
        if self.solution is None:
            return Estimate(inverse_depth, np.full_like(inverse_depth, np.hypot(NETWORK_ERROR, self.held)))
        field, suggested = self.solution.spread(view)
        inverse_depth = inverse_depth / np.clip(1 - field, 0.5, 2.0).astype(np.float32)
        terms = [1 / inverse_depth] if self.held else [predicted / inverse_depth, 1 / inverse_depth]
        return Estimate(inverse_depth, self.solution.sigma(terms - suggested).astype(np.float32))

    def again(self, samples: Samples) -> "Fit":
        """With more samples."""
        assert self.solution
        return _fitted(samples, [self.solution.texture], self.scale, self.held)

    def offset_of(self, cells: Samples, samples: Samples) -> tuple[float, float, float]:
        """For cells of known shape: the share by which they lie nearer than they say, and its sigma.

        Then, in sigmas, how far the prediction is from having that shape.
        """
        assert self.solution
        both = samples.plus(cells)
        depth_m, added = 1 / both.inverse_depth, np.arange(len(both.sigma)) >= len(samples.sigma)
        target = 1 - (self.scale * both.predicted + self.shift) * depth_m
        solution = solve(both.pixels, -1.0 * added[:, None], target, _sigma(both), [self.solution.texture])
        surprise = np.sqrt(np.mean(solution.residuals[added] ** 2))
        return float(solution.weights[0]), float(np.sqrt(solution.covariance[0, 0])), float(surprise)


class Fitter:
    """Remembers how the network has done, for the frames that cannot tell by themselves."""

    def __init__(self) -> None:
        self.believed = self.refuted = 0  # frames
        self._credit = 0.0  # a running mean of the verdicts, from -1 to 1
        self._running: Fit | None = None  # never mixed into a frame's own fit: the scale may jump
        self._jump = 1.0  # by which a fit departs from the running one, as a share of the depth
        self._usual = 0.0  # the median prediction of the last confirmed frame

    @property
    def discredited(self) -> bool:
        return self._credit < 0

    def fit(self, prediction: Prediction, samples: Samples, view: Pinhole) -> Fit | None:
        if prediction.metric and self._running is None:
            self._running, self._jump = Fit(1.0, 0.0), NETWORK_ERROR
        if len(samples.sigma) < _MIN_SAMPLES:
            return self._fallback(prediction)
        free = _fitted(samples, textures(view))
        if _explains_relief(free, samples, _CLEAR):
            believed = self._credit > 0 or _explains_relief(free, samples, _CERTAIN)
            self._confirm(free, prediction, samples)
            self.believed += believed
            return free if believed else None
        if _explains_relief(free, samples, _FAINT) and _shows_relief(samples):
            return free if self._credit > _TRUSTED else None
        if _shows_relief(samples):
            self.refuted, self._credit = self.refuted + 1, _smoothed(self._credit, -1.0)
            return None
        return self._held(prediction, samples, view)

    def _confirm(self, fit: Fit, prediction: Prediction, samples: Samples) -> None:
        self._credit = _smoothed(self._credit, 1.0)
        self._usual, running = float(np.median(prediction.inverse_depth)), self._running or fit
        if self._running:
            self._jump = _smoothed(self._jump, min(_error(running, samples, fit), 1.0))
        self._running = Fit(_smoothed(running.scale, fit.scale), _smoothed(running.shift, fit.shift))

    def _held(self, prediction: Prediction, samples: Samples, view: Pinhole) -> Fit | None:
        """A flat wall fits any prediction at scale 0, so its scale is assumed and the rest is tested."""
        if fallback := self._fallback(prediction):
            scale, doubt = fallback.scale, fallback.held
        elif not self.discredited and (usual := np.median(samples.predicted)) > 0:
            scale, doubt = float(np.median(samples.inverse_depth) / usual), 1.0  # as if there were no shift
        else:
            return None
        fit = _fitted(samples, textures(view), scale, doubt)
        smooth = fit.solution is not None and fit.solution.texture.roughness < _MAX_HELD_ROUGHNESS
        return fit if smooth and _error(fit, samples) < _MAX_ERROR else None

    def _fallback(self, prediction: Prediction) -> Fit | None:
        """A relative model scales each picture to its content, so its fit lasts only while that does."""
        if self._running is None or self.discredited or self._jump > _STEADY:
            return None
        change = abs(np.median(prediction.inverse_depth) - self._usual)
        if not prediction.metric and change > _SAME_SCENE * abs(self._usual):
            return None
        return replace(self._running, held=max(self._jump, 0.01))


def _fitted(samples: Samples, among: list[Texture], scale: float = 0.0, held: float = 0.0) -> Fit:
    """`scale` counts only if it is `held`."""
    depth_m, sigma = 1 / samples.inverse_depth, _sigma(samples)
    if held:
        solution = solve(
            samples.pixels, depth_m[:, None], 1 - scale * samples.predicted * depth_m, sigma, among
        )
    else:
        terms = np.column_stack([samples.predicted * depth_m, depth_m])
        solution = solve(samples.pixels, terms, np.ones_like(depth_m), sigma, among)
        scale = float(solution.weights[0])
    return Fit(scale, float(solution.weights[-1]), solution, held)


def _sigma(samples: Samples) -> np.ndarray:
    farther = np.maximum(np.median(samples.inverse_depth) / samples.inverse_depth - 1, 0)
    return np.hypot(samples.sigma, _FAR_SIGMA * farther)


def _explains_relief(fit: Fit, samples: Samples, least: Evidence) -> bool:
    assert fit.solution
    return bool(np.greater(fit.solution.evidence, least).all()) and _error(fit, samples) < _MAX_ERROR


def _shows_relief(samples: Samples) -> bool:
    """Whether a good part of them lies off their plane, by more than their own errors."""
    terms = np.insert(samples.pixels, 2, 1.0, axis=1) / samples.inverse_depth[:, None]
    off = terms @ np.linalg.lstsq(terms, np.ones(len(terms)))[0] - 1
    return bool(np.mean(np.abs(off) > _FLAT + 3 * samples.sigma) > 0.15)


def _error(fit: Fit, samples: Samples, against: Fit | None = None) -> float:
    """The median share by which scale and shift alone miss the samples, or another fit."""
    wanted = against.scale * samples.predicted + against.shift if against else samples.inverse_depth
    return float(
        np.median(np.abs(fit.scale * samples.predicted + fit.shift - wanted) / samples.inverse_depth)
    )


def _smoothed(running: float, new: float) -> float:
    return running + _SMOOTHING * (new - running)
