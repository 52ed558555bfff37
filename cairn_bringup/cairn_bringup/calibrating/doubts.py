"""How sure a fit is, and which of its results are not sure enough to fly with."""

from dataclasses import dataclass

import numpy as np

from cairn_bringup.calibrating.estimate import (
    CENTRE_PX,
    FOCAL_PX,
    LENS,
    LEVER_M,
    MOUNT_TURN_RAD,
    OFFSET_S,
    READOUT_S,
    SQUARE_M,
    Estimate,
)

_QUADRANTS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
_WIDEST = 1.2  # focal lengths from the centre; beyond it a fisheye is often dark
_LEAST_REACH, _LEAST_FRAMES = 0.8, 3  # how far towards a corner of the picture the board must go, how often
_LEAST_SLANT_RAD = np.radians(15.0)
_NUDGE = 1e-6


@dataclass(frozen=True)
class Sigmas:
    """Of a vector, along its worst direction."""

    focal: float  # a share
    centre_px: float
    rim: float  # of where the lens puts a ray near the picture's corners, in focal lengths
    readout_s: float
    mount_deg: float
    lever_m: float
    offset_s: float
    square_m: float


# The most that is sure enough to fly with. The centre shows in the rim, and the board's size is no result.
LIMITS = Sigmas(
    focal=0.0015,
    centre_px=np.inf,
    rim=0.003,
    readout_s=0.001,
    mount_deg=0.12,
    lever_m=0.003,
    offset_s=0.001,
    square_m=np.inf,
)


def sigmas_of(estimate: Estimate, covariance: np.ndarray) -> Sigmas:
    def worst(block: np.ndarray) -> float:
        return float(np.sqrt(np.linalg.eigvalsh(block).max()))

    camera, focal_px = estimate.camera, float(estimate.shared[FOCAL_PX].mean())
    rays = np.insert(camera.unproject(estimate.shared[CENTRE_PX] + _rim_px(estimate)), 2, 1.0, axis=1)
    nudged = [estimate.nudged(index, _NUDGE).camera.project(rays) for index in range(LENS.stop)]
    slopes = (np.stack(nudged, axis=2) - camera.project(rays)[..., None]) / _NUDGE
    readout_s, offset_s, square_m = np.sqrt(np.diag(covariance)[[READOUT_S, OFFSET_S, SQUARE_M]]).tolist()
    return Sigmas(
        worst(covariance[FOCAL_PX, FOCAL_PX]) / focal_px,
        worst(covariance[CENTRE_PX, CENTRE_PX]),
        worst(slopes @ covariance[LENS, LENS] @ slopes.swapaxes(1, 2)) / focal_px,
        readout_s,
        np.degrees(worst(covariance[MOUNT_TURN_RAD, MOUNT_TURN_RAD])),
        worst(covariance[LEVER_M, LEVER_M]),
        offset_s,
        square_m,
    )


def _rim_px(estimate: Estimate) -> np.ndarray:
    """(4, 2): from the picture's centre to near each of its corners."""
    half = 0.95 * np.array(estimate.size) / 2
    return _QUADRANTS * half * min(1.0, _WIDEST * estimate.shared[FOCAL_PX].mean() / np.linalg.norm(half))


def corners_reached(estimate: Estimate, pixels: np.ndarray) -> np.ndarray:
    """Top left, top right, bottom left and bottom right."""
    rim = _rim_px(estimate)
    shares = (pixels - (np.array(estimate.size) - 1) / 2) @ rim.T / np.square(rim).sum(axis=1)
    return np.asarray((shares > _LEAST_REACH).any(axis=1).sum(axis=0) >= _LEAST_FRAMES)


def slanted(estimate: Estimate) -> np.ndarray:
    """Whether the board was seen leaning along the picture's rows, and along its columns."""
    return np.asarray(np.percentile(abs(estimate.attitudes[:, 2, :2]), 90, axis=0) > np.sin(_LEAST_SLANT_RAD))


def lens_doubts(sigmas: Sigmas, estimate: Estimate, pixels: np.ndarray) -> list[str]:
    """Sigmas flatter views that are all square on, and say nothing of a polynomial where nothing was seen."""
    return _failing(
        {
            "the focal length": sigmas.focal < LIMITS.focal and bool(slanted(estimate).any()),
            "the lens's distortion": sigmas.rim < LIMITS.rim
            and bool(corners_reached(estimate, pixels).any()),
        }
    )


def imu_doubts(sigmas: Sigmas) -> list[str]:
    return _failing(
        {
            "the camera's angle to the IMU": sigmas.mount_deg < LIMITS.mount_deg,
            "its distance from the IMU": sigmas.lever_m < LIMITS.lever_m,
            "the time offset": sigmas.offset_s < LIMITS.offset_s,
            "the shutter's readout": sigmas.readout_s < LIMITS.readout_s,
        }
    )


def _failing(checks: dict[str, bool]) -> list[str]:
    return [name for name, passed in checks.items() if not passed]
