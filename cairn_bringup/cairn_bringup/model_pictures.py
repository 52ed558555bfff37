"""The pictures on which `cairn model` tries a network."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.errors import InputError
from cairn_core.images import decode_photo
from cairn_core.measurements import Frame

_SUFFIXES = (".jpg", ".jpeg", ".png")
_MAX_FRAMES = 2000  # of a recording, since all up to the last one used are decoded
_MAX_SIDE_PX = 1280


def own_pictures(path: Path, calibration: Sequence[Path], count: int) -> list[np.ndarray]:
    """Up to `count` RGB pictures of one size, from one file, or spread over a folder or a recording."""
    files = [each for each in sorted(path.glob("[!.]*")) or [path] if each.suffix.lower() in _SUFFIXES]
    if files:
        pictures = [_read(file) for file in files[:: max(len(files) // count, 1)][:count]]
    else:
        recording = open_recording(path, calibration, None, ReadingSettings(), needs_imu=False)
        frames = (each for each in recording.measurements() if isinstance(each, Frame))
        stride = max(min(recording.frame_count, _MAX_FRAMES) // count, 1)
        pictures = [decode_photo(frame.photo()) for frame in islice(frames, 0, stride * count, stride)]
    height, width = pictures[0].shape[:2]
    scale = min(_MAX_SIDE_PX / max(width, height), 1.0)
    size_px = max(round(width * scale), 1), max(round(height * scale), 1)
    return [cv2.resize(picture, size_px, interpolation=cv2.INTER_AREA) for picture in pictures]


def simulated_pictures(count: int) -> list[np.ndarray]:
    from cairn_bringup.simulator.plan import SHORT
    from cairn_bringup.simulator.simulation import Simulation

    simulation = Simulation(SHORT)
    times_s = np.linspace(0.0, simulation.motion.duration_s, count + 2)[1:-1]
    return [simulation.render(pose).rgb for pose in simulation.world_from_camera(times_s)]


def _read(file: Path) -> np.ndarray:
    try:
        return decode_photo(file.read_bytes())
    except (OSError, InputError) as error:
        raise InputError(f"Cannot read {file} as a picture. Name whole JPEG or PNG files.") from error
