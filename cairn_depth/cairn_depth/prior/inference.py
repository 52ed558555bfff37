"""A guess and the measured map in; depth for the map's holes out."""

import numpy as np

from cairn_core.records import DepthFrame, ModelView
from cairn_depth.prior.fit import Estimate, Fitter
from cairn_depth.prior.guess import Guess
from cairn_depth.prior.picture import Picture, grown, opened, spread
from cairn_depth.prior.planes import flattened
from cairn_depth.prior.reference import Reference, reference_for
from cairn_depth.prior.sky import sky

_HOLE_REACH_PX = 3  # a narrower gap is an occlusion's sliver, which the next view measures
_BEHIND = 0.85  # in inverse depth: twice the error of scale and shift alone
_STARVED = 0.4  # with less of its texture mapped than this, a view gave stereo no parallax
_MAX_SIGMA = 0.15  # shares of the depth
_MAX_SIGMA_BESIDE_STEREO = 0.005
_MAX_SLOPE = 5.0  # the tangent of 79 degrees
_BEYOND = 1.5  # how much farther or nearer than what was measured a guess may lie
_BEYOND_MEDIAN = 3.0
_FARTHEST_M = 60.0  # outdoor metric models put the sky at 80 m
_NOTHING = 0.02  # of its highest value: a relative model's word for infinity
_MIN_SHARE = 0.005  # of the picture


def infer(guess: Guess, model: ModelView, fitter: Fitter) -> DepthFrame | None:
    """None if the prediction is not believed, or adds nothing."""
    picture, prediction, reference = guess.picture, guess.prediction, reference_for(guess, model)
    fit = fitter.fit(prediction, reference.samples, picture.view)
    if fit is None:
        return None
    rough = fit.scale * prediction.inverse_depth + fit.shift
    # Through a hole in a blank wall, the map shows whatever was measured behind it.
    measured = reference.inverse_depth > np.where(picture.blank, np.maximum(_BEHIND * rough, 0), 0)
    solid = picture.seen & ~sky(picture, measured)
    if not prediction.metric:
        solid &= prediction.inverse_depth > _NOTHING * prediction.inverse_depth.max()
    holes = opened(solid & ~measured, _HOLE_REACH_PX)
    if holes.mean() < _MIN_SHARE:
        return None
    estimate = flattened(guess, reference, fit, holes)
    textured = solid & ~picture.blank
    starved = np.count_nonzero(textured & measured) < _STARVED * np.count_nonzero(textured)
    # Texture that stereo has passed over is better left to its next view than filled with a rough guess.
    keep = holes & (estimate.sigma < np.where(picture.blank | starved, _MAX_SIGMA, _MAX_SIGMA_BESIDE_STEREO))
    keep &= ~_flying(estimate, picture) & _within_reach(estimate, reference, holes, picture.blank)
    keep = opened(keep, 1)
    if keep.mean() < _MIN_SHARE:
        return None
    depth_m = np.where(keep, 1 / estimate.inverse_depth, 0).astype(np.float32)
    key, stamp_ns = guess.keyframe.key, guess.keyframe.stamp_ns
    return DepthFrame(
        key, stamp_ns, picture.view, depth_m, estimate.sigma * depth_m, picture.rgb, inferred=True
    )


def _flying(estimate: Estimate, picture: Picture) -> np.ndarray:
    """A network's edges are soft: their pixels hang between the near surface and the far one."""
    steepest = 2 * _MAX_SLOPE / picture.view.fx
    return grown(spread(estimate.inverse_depth) > steepest * estimate.inverse_depth, 1)


def _within_reach(
    estimate: Estimate, reference: Reference, holes: np.ndarray, blank: np.ndarray
) -> np.ndarray:
    """A fit says little beyond its samples' depths: a small error in its shift makes even the sky finite."""
    known, guessed = reference.samples.inverse_depth, estimate.inverse_depth
    if not len(known):
        return guessed > max(float(np.median(guessed[holes])) / _BEYOND_MEDIAN, 1 / _FARTHEST_M)
    far, near = np.quantile(known, (0.1, 0.9))
    return (guessed > max(far / _BEYOND, 1 / _FARTHEST_M)) & (blank | (guessed < near * _BEYOND))
