"""How the camera truly stands to the gyro: the best of the fits from several guesses."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.camera import Camera
from cairn_core.rig import Rig
from cairn_tracking.checkup.epipolar import Fit, fit
from cairn_tracking.checkup.following import Burst
from cairn_tracking.checkup.gyro import Guess, Gyro, Likeness

_REACH_S = np.arange(-1.0, 1.0, 0.01)
_LEAST_TURNING_RAD_S = 0.015
_LEAST_AGREEMENT = 0.6
_WORST_MISFIT_PX = 1.0
_RIVAL = 1.25  # a fit that is no worse than the best by this factor may be the true one
_SHORTER = 0.75


class Alignment(NamedTuple):
    turned: bool  # enough to tell anything
    offset_s: float | None = None
    in_degrees: bool = False
    fit: Fit | None = None


def align(imu: np.ndarray, bursts: Sequence[Burst], rig: Rig | None, lag_s: float) -> Alignment:
    """`lag_s` is the time offset that the order of arrival suggests. With no rig there is no fit."""
    if len(imu) < 2 or not bursts:
        return Alignment(turned=False)
    gyro, stated_s = Gyro(imu), rig.time_offset_s if rig else 0.0
    offsets_s = np.concatenate([_REACH_S + around_s for around_s in {stated_s, round(lag_s)}])
    likeness = Likeness(gyro, bursts, (rig.camera.pinhole if rig else bursts[0].lens).fx, offsets_s)
    if likeness.turning_rad_s < _LEAST_TURNING_RAD_S:
        return Alignment(turned=False)
    free, mirrored = likeness.with_any_mount(mirrored=False), likeness.with_any_mount(mirrored=True)
    best = max(free, mirrored, key=lambda guess: guess.agreement)
    if best.agreement < _LEAST_AGREEMENT:
        return Alignment(turned=True)
    in_degrees = 0.4 < math.degrees(best.ratio) < 2.5
    if rig is None:
        return Alignment(True, best.offset_s if best.agreement > 0.9 else None, in_degrees)
    stated = likeness.with_mount(rig.body_from_camera[:3, :3])
    found = _best_fit(
        gyro, bursts, rig.camera, (stated, free, mirrored), math.radians(1) if in_degrees else 1.0
    )
    return Alignment(True, found.offset_s if found else None, in_degrees, found)


def turn_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """From one rotation to another, about its own axes, in radians."""
    return Rotation.from_matrix(a.T @ b).as_rotvec()


def _best_fit(
    gyro: Gyro, bursts: Sequence[Burst], camera: Camera, guesses: Sequence[Guess], gain: float
) -> Fit | None:
    """Of those that fit alike, the first: the guesses go from the usual to the odd."""
    (stated, free, mirrored), fits = guesses, list[Fit]()

    def attempt(guess: Guess, focal_px: float = camera.pinhole.fx, gain: float = gain) -> None:
        lens = replace(camera.pinhole, fx=focal_px, fy=camera.pinhole.fy * focal_px / camera.pinhole.fx)
        fits.extend(filter(None, [fit(gyro, bursts, replace(camera, pinhole=lens), guess, gain)]))

    if stated.agreement > 0.8 * free.agreement:
        attempt(stated)
    if not (fits and _confirms(fits[0], camera, stated)):
        attempt(free)
        if abs(math.log(ratio := free.ratio / gain)) > 0.07:
            attempt(free, camera.pinhole.fx * min(max(ratio, 0.2), 5.0))
            attempt(free, gain=free.ratio)
        if mirrored.agreement > free.agreement:
            attempt(mirrored)
    if not fits:
        return None
    # Before a flat wall, a rig that swings about a point behind it also fits a lens that is too long.
    best = min(fits, key=lambda each: each.misfit_px)
    attempt(
        free._replace(gyro_from_camera=best.gyro_from_camera, offset_s=best.offset_s),
        _SHORTER * best.focal_px,
        best.gain,
    )
    least_px = min(each.misfit_px for each in fits)
    rivals = [each for each in fits if each.misfit_px < _RIVAL * least_px]
    if least_px > _WORST_MISFIT_PX:
        return None
    first, (focals, gains) = rivals[0], np.log([(each.focal_px, each.gain) for each in rivals]).T
    return replace(
        first,
        focal_sigma=max(first.focal_sigma, np.ptp(focals) / 2),
        gain_sigma=max(first.gain_sigma, np.ptp(gains) / 2),
    )


def _confirms(found: Fit, camera: Camera, stated: Guess) -> bool:
    return (
        found.misfit_px < _WORST_MISFIT_PX / 3
        and abs(found.focal_px / camera.pinhole.fx - 1) < 0.05
        and bool(np.linalg.norm(turn_between(stated.gyro_from_camera, found.gyro_from_camera)) < 0.05)
    )
