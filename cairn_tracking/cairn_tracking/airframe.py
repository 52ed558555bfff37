"""Where the drone's own propellers and legs are in view: as the user painted them, or as they are found."""

import dataclasses
import math

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.measurements import Frame
from cairn_core.records import Keyframe
from cairn_tracking.fixtures import Fixtures
from cairn_tracking.mask_file import fitted, read_mask
from cairn_tracking.tracks import Tracks, shrunk

_SEARCHING = {"auto": True, "": True, "none": False}  # the settings that name no file
_MARGIN = 0.005  # of the width, round what was painted: legs tremble, and JPEG smears them
_SMALL_PIXELS = 40_000  # at most, in the pictures that are searched
_EAGER_VIEWS = 40  # the airframe is there from the start, so after them the search is slow
_EAGER_STEP_S, _STEP_S = 0.18, 1.5
_NOTABLE_CHANGE = 0.03  # of the mask's area


class Airframe:
    def __init__(self, camera: Camera, setting: str, may_search: bool = True, stored: bytes = b""):
        """`setting` is `tracking.mask`. A search needs to be told how the camera turns.

        The mask that is `stored` with a scan serves until the search finds one.
        """
        lens, self._factor = camera.pinhole, 1
        self._size = lens.width, lens.height
        while lens.width * lens.height > _SMALL_PIXELS * self._factor**2:
            self._factor *= 2
        width, height = (math.ceil(side / self._factor) for side in self._size)
        self._lens = Pinhole(width, height, *(v / self._factor for v in dataclasses.astuple(lens)[2:]))
        searching = _SEARCHING.get(setting.lower())
        small = dataclasses.replace(camera, pinhole=self._lens)
        self._fixtures = Fixtures(small) if searching and may_search else None
        self._found = np.zeros((height, width), bool)
        self._world_from_camera, self._shift_px = np.eye(3), np.zeros(2)
        self._views, self._due_s = 0, -math.inf
        self.mask = _painted(setting, self._size) if searching is None else stored * searching

    def watch(self, frame: Frame, camera_from_previous: np.ndarray, tracks: Tracks) -> bool:
        """On every frame, once the tracks have followed into it. Returns whether the mask has changed."""
        if self._fixtures is None:
            return False
        self._world_from_camera = self._world_from_camera @ camera_from_previous.T
        self._shift_px = self._shift_px + tracks.mean_step() * self._lens.fx
        time_s = frame.stamp_ns * 1e-9
        if time_s < self._due_s or not self._fixtures.is_new(self._shift_px):
            return False
        self._views += 1
        self._due_s = time_s + (_EAGER_STEP_S if self._views < _EAGER_VIEWS else _STEP_S)
        self._fixtures.add(shrunk(frame.grey, self._factor), time_s, self._shift_px, self._world_from_camera)
        return self._views % 2 == 0 and self._adopt(self._fixtures.find())

    def warnings(self) -> list[str]:
        if not self._found.any():
            return []
        return [
            f"{max(self._found.mean(), 0.01):.0%} of the picture moved with the camera, as legs do, "
            "and was left out. Spinning propellers are not found that way: to hide them, set tracking.mask."
        ]

    def _adopt(self, found: np.ndarray) -> bool:
        if np.count_nonzero(found ^ self._found) <= _NOTABLE_CHANGE * np.count_nonzero(self._found):
            return False
        self._found = found
        self.mask = masks.pack(cv2.resize(found.view(np.uint8) * 255, self._size) > 127)
        return True


def clear_observations(keyframe: Keyframe) -> np.ndarray:
    """Less those that were made on the airframe before it was found."""
    if not keyframe.mask:
        return keyframe.observations
    size = keyframe.camera.pinhole.width, keyframe.camera.pinhole.height
    columns, rows = keyframe.observations["pixel"].astype(int).clip(0, np.subtract(size, 1)).T
    return keyframe.observations[masks.clear(keyframe.mask, size)[rows, columns] > 0]


def check_mask(setting: str) -> None:
    """Refuse a bad file before the camera is known."""
    if setting.lower() not in _SEARCHING:
        read_mask(setting)


def _painted(name: str, size: tuple[int, int]) -> bytes:
    side = 2 * math.ceil(_MARGIN * size[0]) + 1
    hidden = fitted(read_mask(name), size, name).view(np.uint8)
    return masks.pack(cv2.dilate(hidden, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))) > 0)
