"""Observations as the estimators take them: on the plane z = 1, with their noise."""

import numpy as np

from cairn_core.camera import Camera
from cairn_tracking.corrections import DISTORTION, FOCAL, LENS, READOUT_S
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


def corrected(sightings: np.ndarray, corrections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points as the true lens would have seen them at one moment, and how much it magnifies them.

    Errors are weighed by the second, or a longer lens would seem to fit better just for shrinking the noise.
    """
    rig = corrections[: LENS.stop]
    size = 1 + sightings["growth"] @ rig
    return sightings["point"] - np.einsum("nij,i->nj", sightings["by_rig"], rig) / size[:, None], size


def pixel_size(camera: Camera) -> float:
    """Of the images that corners are followed in, on the plane z = 1."""
    return shrink_factor(camera) / camera.pinhole.fx
