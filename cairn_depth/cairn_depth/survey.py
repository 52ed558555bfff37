"""What stereo found for one keyframe, and what it rested on. The scan keeps it, packed, for finishing."""

import json
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, pose_from_row, row_from_pose
from cairn_core.images import decompress
from cairn_core.scan_notes import SurveyHeader, camera_note, noted_camera
from cairn_core.sensed_depth import LEAST_M, from_steps, to_steps

SKIPPED = b""  # stored for a keyframe that was not worth measuring

_LEAST_SIGMA = 1e-5  # as a share of the depth
_SIGMA_STEPS = 8


class Survey(NamedTuple):
    camera: Camera
    typical_m: float
    neighbours: list[int]  # keyframes
    from_reference: Pose  # one for each
    depth_m: np.ndarray  # (H, W) float32; 0 where unknown
    sigma_m: np.ndarray


def pack(survey: Survey) -> bytes:
    """A line of JSON, then a 16-bit PNG of the depth's logarithm above that of sigma's share of it."""
    header = {
        "camera": camera_note(survey.camera),
        "typical_m": survey.typical_m,
        "neighbours": survey.neighbours,
        "from_reference": row_from_pose(survey.from_reference).tolist(),
    }
    shares = survey.sigma_m / np.maximum(survey.depth_m, np.float32(LEAST_M))
    sigmas = _SIGMA_STEPS * np.log(np.maximum(shares, np.float32(_LEAST_SIGMA)) / _LEAST_SIGMA) + 0.5
    image = np.vstack([to_steps(survey.depth_m), np.where(sigmas < 2**16 - 1, sigmas, 0).astype(np.uint16)])
    return json.dumps(header).encode() + b"\n" + cv2.imencode(".png", image)[1].tobytes()


def unpack(packed: bytes) -> Survey | None:
    """None if it is damaged: the photos can be measured again."""
    try:
        return _unpacked(packed)
    except (ValueError, InputError):
        return None


def _unpacked(packed: bytes) -> Survey:
    line, _, png = packed.partition(b"\n")
    header, image = msgspec.json.decode(line, type=SurveyHeader), decompress(png, cv2.IMREAD_UNCHANGED)
    if len(header["neighbours"]) != len(header["from_reference"]) or image.ndim != 2:
        raise ValueError("The survey's parts do not fit together.")
    depths, shares = np.split(image.astype(np.float32), 2)
    depth_m = from_steps(depths)
    return Survey(
        noted_camera(header["camera"]),
        header["typical_m"],
        header["neighbours"],
        pose_from_row(np.array(header["from_reference"])),
        depth_m,
        np.exp(shares / _SIGMA_STEPS) * _LEAST_SIGMA * depth_m,
    )
