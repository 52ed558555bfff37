"""The depth stage: keyframes in, one depth frame for each out."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from cairn_core.records import DepthFrame, Keyframe, KeyframePoses
from cairn_depth.sensor import is_sensed
from cairn_depth.settings import DepthSettings
from cairn_depth.survey import SKIPPED, pack, unpack
from cairn_depth.surveyor import Surveyor

_AHEAD = 4  # keyframes that one waits for, live, so that it has neighbours on both sides
_BEHIND = 12
_USUAL_LAG = 8  # keyframes; tracking's start sends about as many at once
_MOST_THRIFT = 4.0  # still four or five depth maps of each spot


def thrift_for(lag_keyframes: int, hot: bool) -> float:
    """How many times further apart than usual to measure, so as to keep up with the flight."""
    return min(max(lag_keyframes / _USUAL_LAG, 1.0 + hot), _MOST_THRIFT)


class Depth:
    """Measures keyframes as they come, against those just before and after."""

    def __init__(self, settings: DepthSettings):
        self.thrift = 1.0  # what it leaves out for this, finishing measures
        self._settings = settings
        self._poses: KeyframePoses | None = None
        self._recent: dict[int, Keyframe] = {}  # of one stretch of unbroken tracking
        self._waiting: list[int] = []
        self._surveys: list[tuple[int, bytes]] = []
        self._surveyor = Surveyor(self._recent.__getitem__, settings)

    def set_poses(self, poses: KeyframePoses) -> None:
        if self._poses is None or poses.scan != self._poses.scan:
            self._recent.clear()
            self._waiting.clear()
            self._surveyor = Surveyor(self._recent.__getitem__, self._settings)
        elif poses.revision < self._poses.revision:
            return
        self._poses = poses

    def add(self, keyframe: Keyframe) -> list[DepthFrame]:
        """The frames that are ready, in order. The poses must already list the keyframe."""
        index, frames = keyframe.key.keyframe, []
        if self._recent:
            newest = self._recent[max(self._recent)].key
            if index <= newest.keyframe:
                return []
            if keyframe.key.segment != newest.segment:
                frames = self.flush()
                self._recent.clear()
        self._recent[index] = keyframe
        self._waiting.append(index)
        if len(self._recent) > _BEHIND + 1 + _AHEAD:
            del self._recent[min(self._recent)]
        return frames + self._release(0 if is_sensed(keyframe) else _AHEAD)

    def flush(self) -> list[DepthFrame]:
        """Measure what was held back for later neighbours."""
        return self._release(0)

    def take_surveys(self) -> list[tuple[int, bytes]]:
        """What the scan should keep of the keyframes that were measured since the last call."""
        surveys, self._surveys = self._surveys, []
        return surveys

    def _release(self, hold: int) -> list[DepthFrame]:
        frames = []
        while self._poses is not None and len(self._waiting) > hold:
            index, survey = self._waiting.pop(0), None
            if is_sensed(self._recent[index]):
                pass
            elif self._waiting and self._surveyor.adds_little(index, self._poses, self.thrift):
                self._surveys += [(index, SKIPPED)] * (self.thrift == 1)
            elif survey := self._surveyor.survey(index, np.array([*self._recent]), self._poses):
                self._surveys.append((index, pack(survey)))
            frames.append(self._surveyor.frame(index, survey))
        return frames


def measure_flight(
    load: Callable[[int], Keyframe],
    poses: KeyframePoses,
    settings: DepthSettings,
    stored: Callable[[int], bytes | None] = lambda _: None,
) -> Iterator[DepthFrame]:
    """Every keyframe's depth frame on the final poses, from its `stored` survey where that still serves.

    The others take their neighbours from anywhere in their segment.
    """
    load = lru_cache(maxsize=1)(load)  # each keyframe is asked for several times in a row
    surveyor = Surveyor(load, settings)
    for index, segment in enumerate(poses.segments):
        candidates, packed, survey = np.flatnonzero(poses.segments == segment), stored(index), None
        if is_sensed(load(index)):
            pass
        elif packed and (earlier := unpack(packed)) and np.isin(earlier.neighbours, candidates).all():
            survey = surveyor.revise(index, earlier, candidates, poses)
        elif packed != SKIPPED and (index == candidates[-1] or not surveyor.adds_little(index, poses)):
            survey = surveyor.survey(index, candidates, poses)
        yield surveyor.frame(index, survey)
