"""The IMU and the lens against a path that the pictures alone have found.

An adjustment that trusts a wrong IMU bends the lens and the scale to fit it, and so cannot tell.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from cairn_core.geometry import Pose
from cairn_core.rig import Rig
from cairn_tracking.adjustment import OUTLIER_SIGMAS, Prior
from cairn_tracking.checkup.calibration import check_depth_lens, check_gain, foreign_lens, wrong_gain
from cairn_tracking.checkup.findings import OK, PROBLEM, UNCHECKED, Finding
from cairn_tracking.checkup.gyro import Gyro
from cairn_tracking.corrections import FOCAL, HOPELESS_FOCAL
from cairn_tracking.draft import Draft, exposed_bodies
from cairn_tracking.restamping import whole_imu
from cairn_tracking.rough_path import rough_path
from cairn_tracking.window import Window

# Noise densities at which a sensor only keeps the unknowns finite.
_BY_EYE, _WITH_GYRO = (0.02, 2.0, 0.0, 0.0), (0.0, 2.0, 0.0, 0.0)
_ROUNDS = 12
_MOST_OUTLIERS = 0.1
_LONGEST_STEP_NS = 100_000_000  # between samples
_SPAN_S = 0.45  # either way of a keyframe, over which its acceleration is taken
_LEAST_SPANS = 8
_TELLING, _FINE = 0.8, 0.9  # shares of the seen acceleration that the accelerometer explains
_CLEARLY = 0.5  # of what it leaves unexplained as it comes
# The 48 ways to order and sign three axes; first, as they come.
_ORDERS = np.array(
    [
        np.diag(signs) @ order
        for order in itertools.permutations(np.eye(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
)


def audit(drafts: Sequence[Draft], rig: Rig) -> Iterator[Finding]:
    """The drafts are of one segment. The camera's mount is taken to be about right."""
    imu, window = whole_imu(drafts), Window(rig)
    window.add(*(replace(draft, told=None, link=None, at_rest=False) for draft in drafts))
    window.accept(rough_path(window, np.zeros(3), np.zeros(3)))
    stated_px, noises = rig.camera.pinhole.fx, [draft.noise for draft in window.drafts]
    if np.diff(imu["stamp_ns"]).max(initial=0) > _LONGEST_STEP_NS or not _adjust(window, noises, _BY_EYE):
        yield Finding(UNCHECKED, "IMU", "")
        return
    if abs(focal := window.corrections[FOCAL]) > HOPELESS_FOCAL:
        yield foreign_lens(stated_px, stated_px * (1 + focal), bounded=True)
        return
    times_s = (np.array([draft.stamp_ns for draft in drafts]) - imu["stamp_ns"][0]) * 1e-9
    bodies = exposed_bodies(window.drafts)
    gain = _check_gains([_gain(times_s, bodies, imu, axis) for axis in window.body_from_camera[:3, :3].T])
    yield gain
    yield _check_axes(_explained(times_s, bodies, imu))
    if rig.has_depth and gain.level is OK and _adjust(window, noises, _WITH_GYRO):
        yield check_depth_lens(stated_px, stated_px * (1 + window.corrections[FOCAL]))


def _adjust(window: Window, noises: Sequence[np.ndarray], least_noise: Sequence[float]) -> bool:
    """Whether the tracks fit the result, whose scale means nothing."""
    for draft, noise in zip(window.drafts, noises, strict=True):
        draft.noise, draft.delta = np.maximum(noise, least_noise), None
    solved = window.adjust(Prior.at_start(window.drafts[0].state, window.believed, free_lens=True), _ROUNDS)
    window.accept(solved.estimate)
    errors = solved.anchors.checked_errors()
    lone = len(solved.anchors.error_sigmas) - len(errors)
    return lone < len(errors) and bool(np.mean(errors > OUTLIER_SIGMAS) < _MOST_OUTLIERS)


def _gain(times_s: np.ndarray, bodies: Pose, imu: np.ndarray, axis: np.ndarray) -> tuple[float, float]:
    """What the gyro reads of a turn about that axis, and the sigma of that."""
    rotations, gyro = Rotation.from_matrix(bodies[:, :3, :3]), Gyro(imu)
    seen = (rotations[:-1].inv() * rotations[1:]).as_rotvec() @ axis
    felt, later = (gyro.turns(times_s + late_s) @ axis for late_s in (0.0, 0.01))
    by_gain_bias_offset = np.column_stack([seen, np.diff(times_s), later - felt])
    solver = np.linalg.pinv(by_gain_bias_offset)
    misses = by_gain_bias_offset @ solver @ felt - felt
    # One ill-placed keyframe can set the gain, and then leaves little miss: see what leaving each out does.
    left_out = solver[0] * misses / np.maximum(1 - (by_gain_bias_offset * solver.T).sum(axis=1), 1e-6)
    sigma = max(np.linalg.norm(solver[0]) * misses.std(ddof=3), np.linalg.norm(left_out))
    return float(solver[0] @ felt), float(sigma)


def _check_gains(gains: Sequence[tuple[float, float]]) -> Finding:
    """About the camera's axes. A wrong lens fakes a gain in tilt and pan alike, but none in roll."""
    (tilt, tilt_sigma), (pan, pan_sigma), roll = gains
    uneven = check_gain(pan / tilt, np.hypot(tilt_sigma, pan_sigma) / tilt) if tilt > 0 else None
    if (rolled := check_gain(*roll)).level is PROBLEM or not (uneven and uneven.level is PROBLEM):
        return rolled
    text = f"The gyro reads {pan:.2f} times the true turn in a pan, and {tilt:.2f} times in a tilt"
    return wrong_gain(text, pan / tilt)


def _explained(times_s: np.ndarray, bodies: Pose, imu: np.ndarray) -> np.ndarray:
    """The share of the path's acceleration that the accelerometer explains, in each of the orders."""
    before, after = times_s.searchsorted(times_s - _SPAN_S) - 1, times_s.searchsorted(times_s + _SPAN_S)
    spans = np.column_stack([before, np.arange(len(times_s)), after])[(before >= 0) & (after < len(times_s))]
    if len(spans) < _LEAST_SPANS:
        return np.zeros(len(_ORDERS))
    speeds = np.diff(bodies[spans, :3, 3], axis=1) / np.diff(times_s[spans])[..., None]
    seen = ((speeds[:, 1] - speeds[:, 0]) / np.ptp(times_s[spans], axis=1, keepdims=True)).ravel()

    # A second difference of positions is the mean acceleration under a tent.
    at_s = ((imu["stamp_ns"] - imu["stamp_ns"][0]) * 1e-9).clip(times_s[0], times_s[-1])
    tents = np.array([np.interp(at_s, span_s, (0, 1, 0)) for span_s in times_s[spans]])
    tents /= tents.sum(axis=1, keepdims=True)
    turns = Slerp(times_s, Rotation.from_matrix(bodies[:, :3, :3]))(at_s).as_matrix()
    by_cell = np.tensordot(tents, turns[..., None] * imu["accel_m_s2"][:, None, None], 1)
    felt = by_cell.reshape(-1, 9) @ _ORDERS.reshape(-1, 9).T
    by_bias, by_gravity = np.tensordot(tents, turns, 1).reshape(-1, 3), np.tile(np.eye(3), (len(spans), 1))
    steady = np.linalg.qr(np.hstack([by_bias, by_gravity]))[0]
    seen, felt = (values - steady @ (steady.T @ values) for values in (seen, felt))
    return (seen @ felt).clip(min=0) ** 2 / np.maximum(seen @ seen * np.square(felt).sum(axis=0), 1e-30)


def _check_axes(explained: np.ndarray) -> Finding:
    best = explained.argmax()
    if explained[0] > _FINE:
        return Finding(OK, "IMU", "")
    if explained[best] < _TELLING or 1 - explained[best] > _CLEARLY * (1 - explained[0]):
        return Finding(UNCHECKED, "IMU", "")
    fitting = ", ".join("-" * int(row.sum() < 0) + "xyz"[abs(row).argmax()] for row in _ORDERS[best])
    return Finding(
        PROBLEM,
        "IMU",
        f"The accelerometer's axes or signs are not the gyro's: its x, y, z fit the flight as {fitting}. "
        "Have its driver publish those; at rest, the axis that points up reads +9.8.",
    )
