"""From the views to a rig: the lens first, then a guess at the mount, then everything at once."""

from dataclasses import dataclass, replace

import numpy as np

from cairn_bringup.calibrating import advice, board
from cairn_bringup.calibrating.advice import UndeterminedError, undetermined
from cairn_bringup.calibrating.alignment import REACH_S, Alignment, align, with_imu
from cairn_bringup.calibrating.detection import reduction
from cairn_bringup.calibrating.doubts import (
    LIMITS,
    Sigmas,
    imu_doubts,
    lens_doubts,
    sigmas_of,
    slanted,
)
from cairn_bringup.calibrating.estimate import CENTRE_PX, FOCAL_PX, OFFSET_S, SQUARE_M, Estimate
from cairn_bringup.calibrating.imu_checks import check_accelerometer, check_gyro, check_samples
from cairn_bringup.calibrating.inertia import Inertia, Readings
from cairn_bringup.calibrating.lenses import best_model, first_estimate
from cairn_bringup.calibrating.optics import Optics, sweep_by_neighbours
from cairn_bringup.calibrating.solver import Evidence, covariance, refine
from cairn_bringup.calibrating.views import Views
from cairn_core.rig import Rig

_LEAST_FRAMES = 30
_WIDEST = 1.35  # focal lengths from the centre: a fisheye's rays must stay ahead of the camera
_MOST_ERROR_PX = 1.0  # of a picture as it is searched
_ALIKE = 0.8  # the correlation of the camera's turns with the gyro's
_LEAST_RATE_RAD_S = 0.06  # about a second axis
_ROUGH_FOCAL = 0.02  # a share: sure enough to judge the gyro by
_MOST_STRAIN = 40.0  # times the IMU's measured noise
_SMALLEST_SQUARE_M = 0.003
_RULER_SIGMA, _RULER_DOUBT = 0.003, 0.015  # shares
_FIXED_LENS = "Turn off the camera's autofocus, zoom and stabilisation, and tape the board flat."


@dataclass(frozen=True)
class Fit:
    rig: Rig
    sigmas: Sigmas
    error_px: float  # the root mean square of a typical frame
    views: Views
    estimate: Estimate


def fit_rig(views: Views, square_m: float | None = None) -> Fit:
    """`square_m` is as the user measured it. Raises UndeterminedError rather than give a doubtful rig."""
    has_imu = len(views.imu_times_s) > 0
    if has_imu:
        check_samples(views)
    try:
        views, estimate = _start(views)
        optics = Optics(views.pixels, views.size[1], sweep_by_neighbours(views.times_s))
        estimate = refine(estimate, [optics], 10)
        return _fit_all(views, estimate, optics, square_m) if has_imu else _fit_lens(views, estimate, optics)
    except np.linalg.LinAlgError as error:
        raise undetermined(["the lens"], advice.for_pictures(views)) from error


def _start(views: Views) -> tuple[Views, Estimate]:
    _check_found(views)
    estimate = first_estimate(views.size, views.pixels)
    radii = np.linalg.norm((views.pixels - estimate.shared[CENTRE_PX]) / estimate.shared[FOCAL_PX], axis=2)
    views, left = views.keeping(radii < _WIDEST)
    _check_found(views)
    return views, estimate.of_frames(left)


def _check_found(views: Views) -> None:
    if (found := len(views.times_s)) < _LEAST_FRAMES:
        right = "Use the board that `cairn calibrate --print board.pdf` writes."
        steps = [right, advice.IN_VIEW, advice.CLOSER, "Move slowly, in bright light."]
        count = f"only {found}" if found else "none"
        raise UndeterminedError(
            f"The board was found in {count} of {len(views.searched_s)} frames",
            (advice.for_pictures(views) if found else steps) or [advice.LONGER],
        )


def _fit_lens(views: Views, estimate: Estimate, optics: Optics) -> Fit:
    estimate = refine(best_model(estimate, views.pixels, optics.sweep), [optics], 8)
    fit = _judged(views, estimate, optics, [optics])
    if doubts := lens_doubts(fit.sigmas, estimate, views.pixels):
        raise undetermined(doubts, advice.for_pictures(views) + advice.for_lens(estimate, views))
    return replace(fit, rig=Rig(fit.rig.camera, np.eye(4), has_imu=False))


def _fit_all(views: Views, lens: Estimate, optics: Optics, square_m: float | None) -> Fit:
    readings, stated_m = Readings(views), square_m or board.SQUARE_M
    found = align(lens, views.times_s, readings)
    estimate = with_imu(lens, views, found, stated_m)
    _check_turning(views, estimate, found)
    # With a wrong focal length the camera's turns are wrong too, and the IMU would get the blame.
    if sigmas_of(lens, covariance(lens, [optics])).focal > _ROUGH_FOCAL or not slanted(lens).any():
        raise undetermined(
            ["the focal length"], advice.for_pictures(views) + advice.for_lens(estimate, views)
        )
    check_gyro(found)
    inertia = Inertia(views, readings, found.offset_s)
    both: list[Evidence] = [optics, inertia]
    estimate = refine(estimate.expecting(SQUARE_M, stated_m, 1.0), both, 3)
    felt_m = estimate.shared[SQUARE_M]
    if felt_m > 0 and inertia.accel_strain < _MOST_STRAIN + inertia.gyro_strain:
        # Noisy poses can only make the board seem smaller than it is.
        estimate = _steadied(with_imu(lens, views, found, max(felt_m, stated_m)), optics, inertia)
    estimate = refine(best_model(estimate, views.pixels, optics.sweep), both, 8)
    fit = _judged(views, estimate, optics, both)
    if inertia.gyro_strain > _MOST_STRAIN:
        cause = "The camera and the IMU do not move as one"
        raise UndeterminedError(cause, [*advice.for_pictures(views), advice.STILL])
    if square_m and not contradicts(fit, square_m):
        estimate = refine(estimate.expecting(SQUARE_M, square_m, _RULER_SIGMA * square_m), both, 3)
        fit = _judged(views, estimate, optics, both)
    _check_sure(fit, inertia, stated_m)
    return fit


def _check_sure(fit: Fit, inertia: Inertia, square_m: float) -> None:
    estimate, views = fit.estimate, fit.views
    doubts = lens_doubts(fit.sigmas, estimate, views.pixels)
    if not doubts:  # or else the fault may be the lens's
        check_accelerometer(estimate, fit.sigmas, inertia.accel_strain > _MOST_STRAIN)
    steps = advice.for_pictures(views) + (advice.for_lens(estimate, views) if doubts else [])
    if unsure := imu_doubts(fit.sigmas):
        steps += advice.for_turning(estimate, views) + advice.for_pushing(estimate, views, square_m)
    if doubts or unsure:
        raise undetermined(doubts + unsure, steps)


def _steadied(estimate: Estimate, optics: Optics, inertia: Inertia) -> Estimate:
    """Hands the sweep over to the IMU. Neighbouring frames, which gave it so far, feed their noise back."""
    optics.sweep, square_m = inertia.sweep, estimate.shared[SQUARE_M]
    # Until the gyro has calmed the poses, a shrinking board would hide their noise from the accelerometer.
    calm = refine(estimate, [optics, inertia], 6)
    optics.sweep = lambda _, readout_s: inertia.sweep(calm, readout_s)
    estimate = refine(calm.expecting(SQUARE_M, square_m, square_m), [optics, inertia], 2)
    if estimate.shared[SQUARE_M] > _SMALLEST_SQUARE_M:
        optics.sweep = inertia.sweep
    return estimate


def contradicts(fit: Fit, square_m: float) -> bool:
    """Whether the accelerometer is sure that the board has another size."""
    felt_m, sigma_m = fit.estimate.shared[SQUARE_M], fit.sigmas.square_m
    return bool(
        sigma_m < 0.03 * felt_m and abs(felt_m - square_m) > max(3 * sigma_m, _RULER_DOUBT * square_m)
    )


def _check_turning(views: Views, estimate: Estimate, found: Alignment) -> None:
    """Turns about one axis fit a whole circle of mounts, and the joint fit would settle on any of them."""
    alike = found.likeness > _ALIKE
    if alike and found.rates_rad_s[1] > _LEAST_RATE_RAD_S:
        return
    turns = advice.for_turning(estimate, views) or [advice.EACH_AXIS] * bool(alike)
    if not turns and found.likeness >= 0:
        clocks = f"Check that it is the rig's own IMU, with a clock within {REACH_S:.0f} s of the camera's."
        cause = "The gyro did not feel the turns that the camera saw"
        raise UndeterminedError(cause, [*advice.for_pictures(views), advice.STILL, clocks])
    steps = [
        *advice.for_pictures(views),
        *turns,
        *advice.for_pushing(estimate, views, estimate.shared[SQUARE_M]),
    ]
    raise undetermined(["the camera's angle to the IMU"], steps + advice.for_lens(estimate, views))


def _judged(views: Views, estimate: Estimate, optics: Optics, evidence: list[Evidence]) -> Fit:
    error_px = float(np.median(optics.frame_errors_px(estimate)))
    if not error_px < _MOST_ERROR_PX * reduction(*views.size):
        cause = f"No one lens fits the pictures (the corners miss by {error_px:.1f} px)"
        raise UndeterminedError(cause, [_FIXED_LENS, *advice.for_pictures(views)])
    sigmas, camera = sigmas_of(estimate, covariance(estimate, evidence)), estimate.camera
    if abs(camera.readout_s) < 3 * sigmas.readout_s or sigmas.readout_s > LIMITS.readout_s:
        camera = replace(camera, readout_s=0.0)
    rig = Rig(camera, estimate.imu_from_camera, time_offset_s=float(estimate.shared[OFFSET_S]))
    return Fit(rig, sigmas, error_px, views, estimate)
