"""The prior stage: it decides when the network runs, and keeps each guess until stereo has had its turn."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import DepthFrame, Key, Keyframe, KeyframePoses, ModelView
from cairn_depth.network.prediction import Predictor
from cairn_depth.photo import prepare
from cairn_depth.prior.fit import Fitter
from cairn_depth.prior.guess import Guess, predict
from cairn_depth.prior.inference import infer
from cairn_depth.prior.picture import Picture
from cairn_depth.prior.sky import sky
from cairn_depth.sensor import is_sensed
from cairn_depth.settings import DepthSettings

Job = Callable[[], Guess | None]

PERIOD_S = 2.0  # a pass and its fit then take half a core of the board

_MOST_PERIODS = 8  # between passes that no hole asks for
_WORTH_A_PASS = 0.03  # the share of the picture that is blank wall
_LAG_KEYFRAMES = 4  # after which stereo has measured a view twice, and the map shows it
_MIN_YIELD = 0.25  # of a depth frame's pixels; below it in all recent frames, stereo lacks parallax
_RECENT_KEYFRAMES = 6
_MOST_WAITING = 12  # while fusion does not answer, older guesses are left to finishing

REJECTED = (
    "The depth network's predictions do not match what stereo measured, so none was used. "
    "Check that depth.model names a depth model, or set it to none."
)


class Prior:
    """Times are the caller's: the clock's in flight, the recording's in `cairn map`."""

    def __init__(self, settings: DepthSettings):
        self._settings, self._fitter = settings, Fitter()
        self._passes = 0
        self._newest: tuple[Keyframe, np.ndarray] | None = None  # with its up; until it is looked at
        self._waiting: deque[Guess] = deque(maxlen=_MOST_WAITING)
        self._added = self._surveyed = -1  # the newest keyframe, and the newest that stereo has passed
        self._yields: deque[float] = deque(maxlen=_RECENT_KEYFRAMES)
        self._looked_s = self._passed_s = self._rested_s = -np.inf
        self._periods = 1

    @property
    def settled(self) -> bool:
        """Whether all is done, but for any job that is out."""
        return self._newest is None and not self._waiting

    def progress(self) -> dict:
        """For the scan's note `network`."""
        rejected = self._fitter.refuted >= 2 and not self._fitter.believed
        return {"passes": self._passes, "warnings": [REJECTED] * rejected}

    def add(self, keyframe: Keyframe, poses: KeyframePoses) -> None:
        if (index := keyframe.key.keyframe) > self._added:
            self._added = index
            self._newest = None if is_sensed(keyframe) else (keyframe, poses.map_from_camera[index, 2, :3])

    def follow_stereo(self, frame: DepthFrame) -> None:
        if frame.key.keyframe > self._surveyed:
            self._surveyed = frame.key.keyframe
            self._yields.append(np.count_nonzero(frame.depth_m) / max(frame.depth_m.size, 1))

    def take_job(self, network: Predictor, now_s: float, closed: bool = False) -> Job | None:
        """For any thread. Accept its result before taking another. A `closed` flight waits out no period."""
        if (
            self._newest is None
            or now_s < self._rested_s
            or (now_s < self._looked_s + PERIOD_S and not closed)
        ):
            return None
        due = now_s >= self._passed_s + self._periods * PERIOD_S
        if not due and self._fitter.discredited:
            self._newest = None
            return None
        starved = max(self._yields, default=0.0) < _MIN_YIELD
        job = partial(_look, network, *self._newest, self._settings.max_pixels, due or starved)
        self._newest, self._looked_s = None, now_s
        return job

    def accept(self, guess: Guess | None, now_s: float) -> None:
        """The network then rests for as long as the job took."""
        self._rested_s = now_s + (now_s - self._looked_s)
        if guess:
            self._passes, self._passed_s = self._passes + 1, self._looked_s
            self._periods = min(2 * self._periods, _MOST_PERIODS)
            self._waiting.append(guess)

    def wanted_view(self) -> tuple[Key, Pinhole] | None:
        """The model view that `learn` needs next, once stereo has done what it can for that keyframe."""
        if not self._waiting:
            return None
        key, view = self._waiting[0].keyframe.key, self._waiting[0].picture.view
        return (key, view) if self._surveyed >= min(key.keyframe + _LAG_KEYFRAMES, self._added) else None

    def learn(self, model: ModelView) -> DepthFrame | None:
        """A view that is not the wanted one does nothing."""
        if not self._waiting or model.key != self._waiting[0].keyframe.key:
            return None
        trusted = not self._fitter.discredited
        frame = infer(self._waiting.popleft(), model, self._fitter)
        if trusted and self._fitter.discredited:
            self._periods = 1  # a second chance comes soon
        return frame


def _look(
    network: Predictor, keyframe: Keyframe, up: np.ndarray, max_pixels: int, insist: bool
) -> Guess | None:
    """Looking for blank wall costs a twentieth of a pass, and mostly spares it."""
    photo = prepare(keyframe, max_pixels)
    picture = Picture.of(photo, up)
    if not insist and np.mean(picture.blank & ~sky(picture, ~picture.blank)) < _WORTH_A_PASS:
        return None
    return Guess(keyframe, picture, predict(network, photo, picture))
