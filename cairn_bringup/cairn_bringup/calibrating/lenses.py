"""A lens from nothing but the corners, and the choice of its model."""

from dataclasses import replace

import numpy as np

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.estimate import (
    CENTRE_PX,
    FOCAL_PX,
    INERTIAL,
    LENS,
    POSE_SIZE,
    READOUT_S,
    SHAPE,
    SHAPE_SIGMAS,
    TERMS,
    Estimate,
)
from cairn_bringup.calibrating.optics import Optics, Sweep
from cairn_bringup.calibrating.solver import refine
from cairn_core.camera import Camera

_FOCALS = np.geomspace(0.2, 4.0, 14)  # as shares of the picture's longer side
_STRAIGHT = np.array([1 / 3, 2 / 15, 17 / 315, 62 / 2835, 0.0])  # tan's series: a fisheye with no distortion
_TERM_SIGMAS = np.array([0.5, 0.2, 0.1, 0.05, 0.0])
_TRIAL_FRAMES, _START_FRAMES, _CHOICE_FRAMES = 24, 60, 120
_BETTER = 0.01  # by which share of the error a model must beat those that more programs read


def first_estimate(size: tuple[int, int], pixels: np.ndarray) -> Estimate:
    """With the fisheye's model, since that also fits any other lens nearly."""
    nothing = np.zeros(INERTIAL.stop)
    blank = Estimate(size, "equidistant", nothing, nothing, nothing, np.empty(0), np.empty(0))
    blank = blank.expecting(CENTRE_PX, (np.array(size) - 1) / 2, max(size) / 4)
    few = pixels[_spread_out(pixels, _TRIAL_FRAMES)]
    trials = [
        _posed(blank.expecting(FOCAL_PX, focal_px, focal_px).expecting(TERMS, terms, _TERM_SIGMAS), few)
        for focal_px in _FOCALS * max(size)
        for terms in (0.0, _STRAIGHT)
    ]
    optics = Optics(few, size[1])
    with np.errstate(all="ignore"):  # a trial that is far off has no rays
        errors_px = np.array([optics.frame_errors_px(trial) for trial in trials])
    best = trials[np.log(np.where(errors_px > 0, errors_px, 1e6)).mean(axis=1).argmin()]  # 0: no pose
    some = pixels[_spread_out(pixels, _START_FRAMES)]
    best = refine(_posed(best, some), [Optics(some, size[1])], 20)
    return _posed(best, pixels).expecting(SHAPE, 0.0, SHAPE_SIGMAS).expecting(READOUT_S, 0.0, 0.05)


def best_model(estimate: Estimate, pixels: np.ndarray, sweep: Sweep) -> Estimate:
    """The estimate with another lens, if one fits as well and is more usual."""
    frames = _spread_out(pixels, _CHOICE_FRAMES)
    held = sweep(estimate, estimate.shared[READOUT_S])[frames]
    optics = Optics(pixels[frames], estimate.size[1], lambda *_: held)
    fits = []
    for start in [*_as_radtan(estimate, pixels), estimate]:
        fit = refine(start.of_frames(frames), [optics], 20)
        if fit.model == "equidistant" or _unfolded(fit.camera):
            fits.append((np.log(optics.frame_errors_px(fit)).mean(), fit))
    least = min(error for error, _ in fits)
    chosen = next(fit for error, fit in fits if not error > least + _BETTER)
    if chosen.model == estimate.model:
        return estimate
    shared = np.concatenate([chosen.shared[LENS], estimate.shared[LENS.stop :]])
    return replace(
        estimate, model=chosen.model, shared=shared, expected=chosen.expected, spread=chosen.spread
    )


def _spread_out(pixels: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, len(pixels) - 1, count).astype(int))


def _posed(estimate: Estimate, pixels: np.ndarray) -> Estimate:
    """Each frame's pose from the homography of its corners."""
    seen = np.isfinite(pixels[:, :, 0])
    rays = np.zeros((*seen.shape, 3))
    rays[seen] = np.insert(estimate.camera.unproject(pixels[seen]), 2, 1.0, axis=1)
    rays /= np.maximum(np.linalg.norm(rays, axis=2, keepdims=True), 1.0)
    centres = seen @ board.CORNERS / seen.sum(axis=1, keepdims=True)
    plane = board.CORNERS - centres[:, None] + (0.0, 0.0, 1.0)
    across = np.cross(rays[:, :, None], np.eye(3)[:2])  # two directions that each ray has no part of
    rows = (across[..., None] * plane[:, :, None, None]).reshape(len(pixels), -1, 9)
    homographies = np.linalg.eigh(rows.swapaxes(1, 2) @ rows)[1][:, :, 0].reshape(-1, 3, 3)
    homographies *= np.sign(homographies[:, 2:, 2:])
    left, sizes, right = np.linalg.svd(homographies[:, :, :2], full_matrices=False)
    x, y = (left @ right).transpose(2, 0, 1)
    attitudes = np.stack([x, y, np.cross(x, y)], axis=1)
    places = centres - (attitudes @ homographies[:, :, 2:])[..., 0] / (
        sizes.mean(axis=1, keepdims=True) + 1e-12
    )
    return replace(estimate, states=np.pad(places, ((0, 0), (POSE_SIZE - 3, 0))), attitudes=attitudes)


def _as_radtan(fisheye: Estimate, pixels: np.ndarray) -> list[Estimate]:
    """With four terms and with five, as far as they come near."""
    camera = fisheye.camera
    seen = pixels[np.isfinite(pixels[:, :, 0])][::20]
    radii = np.linalg.norm(camera.unproject(seen), axis=1)
    bent = np.linalg.norm((seen - fisheye.shared[CENTRE_PX]) / fisheye.shared[FOCAL_PX], axis=1)
    starts = []
    for count in (2, 3):
        powers = radii[:, None] ** (3 + 2 * np.arange(count))
        radial = np.linalg.lstsq(powers, bent - radii, rcond=None)[0]
        if np.std(powers @ radial + radii - bent) < 0.005:
            terms = np.array([*radial[:2], 0.0, 0.0, radial[2:].sum()])
            sigmas = np.array([1.0, 1.0, 0.02, 0.02, count - 2.0])
            starts.append(replace(fisheye, model="radtan").expecting(TERMS, terms, sigmas))
    return starts


def _unfolded(camera: Camera) -> bool:
    """Whether the picture's corners have rays. A polynomial may turn back before it reaches them."""
    return bool(np.linalg.norm(camera.unproject(camera.pinhole.corners_px), axis=1).max() < camera.reach)
