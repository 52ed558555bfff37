"""Observations as the estimators take them: on the plane z = 1, with their noise."""

from typing import Any

import numpy as np

from cairn_core.camera import Camera
from cairn_core.jit import kernel, lean_kernel
from cairn_tracking.corrections import DISTORTION, FOCAL, READOUT_S
from cairn_tracking.tracks import pixels_by_point, shrink_factor

SIGHTING = np.dtype(
    [
        ("track", "i8"),
        ("node", "i8"),  # the keyframe's place in the adjustment
        ("point", "f8", 2),
        ("whitening", "f8", (2, 2)),  # makes its noise that of a usual corner in the middle of the image
        ("by_rig", "f8", (3, 2)),  # how far the readout and the lens's two corrections have moved it
        ("growth", "f8", 3),  # and how much they have magnified the image there
        ("told", "f8", 2),  # an inverse depth read from the map or a depth frame, and 1 / its sigma, or 0
    ]
)


def make_sightings(observations: np.ndarray, camera: Camera, node: int) -> np.ndarray:
    sightings, lens = np.zeros(len(observations), SIGHTING), camera.pinhole
    pixels = observations["pixel"].astype(float)
    points = camera.unproject(pixels)
    by_point = pixels_by_point(camera, points)
    sightings["track"], sightings["node"], sightings["point"] = observations["track"], node, points
    sightings["whitening"] = observations["sharpness"] @ by_point / lens.fx

    radius = np.hypot(*points.T)[:, None] + 1e-12
    angle = np.arctan(radius) if camera.model == "equidistant" else radius
    moves = np.empty((len(pixels), 3, 2))
    moves[:, READOUT_S] = observations["flow_px_s"] * (pixels[:, 1:] / lens.height - 0.5)
    moves[:, FOCAL] = pixels - (lens.cx, lens.cy)
    moves[:, DISTORTION] = points / radius * angle**3 * (lens.fx, lens.fy)
    sightings["by_rig"] = moves @ np.linalg.inv(by_point).swapaxes(1, 2)
    sightings["growth"][:, FOCAL], sightings["growth"][:, DISTORTION] = 1.0, 2 * angle[:, 0] ** 2
    return sightings


@kernel
def corrected(sightings: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    """The points as the true lens would have seen them at one moment."""
    points = np.empty((len(sightings), 2))
    for n in range(len(sightings)):
        points[n, 0], points[n, 1], _ = correct(sightings[n], corrections)
    return points


@lean_kernel
def correct(sighting: Any, corrections: np.ndarray) -> tuple[float, float, float]:
    """One such point, and how much the lens magnifies it.

    Errors are weighed by that, or a longer lens would seem to fit better just for shrinking the noise.
    """
    x, y, size = 0.0, 0.0, 1.0
    for i in range(3):
        x, y = x + sighting.by_rig[i, 0] * corrections[i], y + sighting.by_rig[i, 1] * corrections[i]
        size += sighting.growth[i] * corrections[i]
    return sighting.point[0] - x / size, sighting.point[1] - y / size, size


def pixel_size(camera: Camera) -> float:
    """Of the images that corners are followed in, on the plane z = 1."""
    return shrink_factor(camera) / camera.pinhole.fx
