"""Observations as the estimators take them: on the plane z = 1, and at the moment of their keyframe."""

import numpy as np

from cairn_core.camera import Camera
from cairn_tracking.corrections import OFFSET_S, READOUT_S
from cairn_tracking.tracks import shrink_factor

SIGHTING = np.dtype(
    [
        ("track", "i8"),
        ("node", "i8"),  # the keyframe's place in the adjustment
        ("point", "f8", 2),
        ("flow_s", "f8", 2),
        ("offset_s", "f8"),  # the time offset that its keyframe was stamped with
        ("row", "f8"),  # from -0.5 at the top of the image to 0.5
    ]
)


def make_sightings(observations: np.ndarray, camera: Camera, node: int, offset_s: float) -> np.ndarray:
    sightings, pixels, nudge_s = (
        np.empty(len(observations), SIGHTING),
        observations["pixel"].astype(float),
        0.01,
    )
    sightings["track"], sightings["node"], sightings["offset_s"] = observations["track"], node, offset_s
    sightings["point"] = camera.unproject(pixels)
    earlier = camera.unproject(pixels - nudge_s * observations["flow_px_s"])
    sightings["flow_s"] = (sightings["point"] - earlier) / nudge_s
    sightings["row"] = pixels[:, 1] / camera.pinhole.height - 0.5
    return sightings


def on_time(sightings: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    """Slide each point along its flow, to undo the time offset and the rolling shutter's readout."""
    late_s = corrections[OFFSET_S] - sightings["offset_s"] + corrections[READOUT_S] * sightings["row"]
    return sightings["point"] - late_s[:, None] * sightings["flow_s"]


def pixel_size(camera: Camera) -> float:
    """Of the images that corners are followed in, on the plane z = 1."""
    return shrink_factor(camera) / camera.pinhole.fx
