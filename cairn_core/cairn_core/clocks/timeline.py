"""A rig's samples, in the order of their arrival, on the clock that its motion sensor had at first.

Only that order is used, so a bag's pace and the clock of its log do not matter. Samples of a rig whose
clocks are sound come out as they are.
"""

from dataclasses import replace
from statistics import median_low
from typing import Any

from cairn_core.clocks import words
from cairn_core.clocks.follower import Follower
from cairn_core.clocks.pictures import Seam, seam
from cairn_core.clocks.stamps import LEAST_JUMP_NS, OTHER_EPOCH_NS, Stamps
from cairn_core.clocks.steps import CUT_NS, LagChange, find_steps_ns
from cairn_core.measurements import DepthImage, Frame, GnssFix, ImuSample, OutsidePose, Pressure, Shot

_NAMES = {ImuSample: "IMU", OutsidePose: "odometry", GnssFix: "GNSS receiver", Pressure: "barometer"}
_USUAL_LAGS, _REMEMBERED_LAGS = 8, 1024  # with fewer, the clocks may not have been set yet
_TELLING_LAGS, _MOST_FRAMES = 4, 12  # after a jump
_LONGEST_HOLD_NS = 3_000_000_000  # while the camera is silent
_UNSET_NS = 500_000_000  # a simulated clock may truly begin at zero


class Timeline:
    def __init__(self, offset_s: float, outside_poses: bool = False):
        """`offset_s` is the calibration's: the motion sensor's clock less the camera's."""
        self.notes: dict[str, str] = {}  # by subject
        self._kind = OutsidePose if outside_poses else ImuSample
        self._offset_ns, self._epoch_ns = round(offset_s * 1e9), 0
        self._camera, self._motion = Stamps(), Stamps()
        self._followers = {kind: Follower() for kind in _NAMES if kind is not self._kind}
        self._following: list[tuple[Any, int]] = []  # held while the others are, with their arrivals
        self._lags_ns: list[int] = []
        self._since_jump: list[tuple[int, int | None]] = []  # each frame's arrival and lag
        self._shots: list[Shot] = []  # the last three that went on
        self._steps: dict[str, list[tuple[int, int]]] = {}
        self._now_ns: int | None = None  # the motion sensor's stamp as the last frame arrived
        self._count = self._began_ns = 0
        self._unstamped = False

    def add(self, sample: Any, arrival: int | None = None) -> list[Any]:
        """Returns the samples that can go on. Without `arrival`, they must come in its order."""
        self._count += 1
        arrival = self._count if arrival is None else arrival
        if isinstance(sample, self._kind):
            ready = self._motion.add(sample, arrival)
            return ready + self.flush() if self._motion.held_ns > _LONGEST_HOLD_NS else ready
        if isinstance(sample, Shot):
            return self._add_shot(sample, arrival)
        self._following.append((sample, arrival))
        return [] if self._camera.held or self._motion.held else self._follow()

    def flush(self) -> list[Any]:
        """Decide now on all that is held."""
        camera, motion, lags_ns = self._camera, self._motion, self._new_lags()[1]
        if self._may_be_unset():
            steps = -self._find_epoch_ns(lags_ns), 0
        else:
            lag = LagChange.between(self._lags_ns, lags_ns) if lags_ns and self._lags_ns else None
            steps = find_steps_ns(camera, motion, lag, self._seam)
            self._note_steps(*steps)
        self._since_jump.clear()
        samples, shots = motion.release(steps[1]), camera.release(steps[0])
        return samples + self._follow() + self._let_through(shots)

    def _add_shot(self, shot: Shot, arrival: int) -> list[Any]:
        now_ns = self._motion.at(arrival)
        lives, self._now_ns = now_ns != self._now_ns, now_ns
        unstamped, self._unstamped = self._unstamped and not shot.stamp_ns, not shot.stamp_ns
        if unstamped and now_ns and self._kind is ImuSample and now_ns > _UNSET_NS:
            self.notes["unstamped"] = words.UNSTAMPED
            lag_ns = self._offset_ns + (self._lags_ns[-1] if self._lags_ns else 0)
            shot = shot._replace(stamp_ns=now_ns - lag_ns - self._camera.shift_ns)
        due_ns = shot.stamp_ns + self._camera.shift_ns + self._offset_ns
        lag = now_ns - due_ns if lives and now_ns is not None else None
        apart = lag is not None and len(self._lags_ns) < _USUAL_LAGS and abs(lag) > OTHER_EPOCH_NS
        ready = self._let_through(self._camera.add(shot, arrival, hold=apart))
        if self._camera.held or (self._motion.held and arrival >= self._motion.jump_arrival):
            self._since_jump.append((arrival, lag))
            return ready + self.flush() if self._can_tell() else ready
        if lag is not None and shot.stamp_ns:
            self._lags_ns.append(lag)
            del self._lags_ns[:-_REMEMBERED_LAGS]
        self._since_jump.clear()
        return ready if self._motion.held else self._follow() + ready

    def _new_lags(self) -> tuple[int, list[int]]:
        """How many frames have come since the latest jump, and the lags that they show."""
        since = max((each.jump_arrival for each in (self._camera, self._motion) if each.held), default=0)
        lags = [lag for arrival, lag in self._since_jump if arrival >= since]
        return len(lags), [lag for lag in lags if lag is not None]

    def _can_tell(self) -> bool:
        (frames, lags_ns), jumps_ns = self._new_lags(), (self._camera.jump_ns, self._motion.jump_ns)
        if len(lags_ns) >= _TELLING_LAGS or frames >= (_MOST_FRAMES if self._motion.last else _TELLING_LAGS):
            return True
        # A mere gap of one sensor is common, and should delay nothing.
        if not (lags_ns and self._lags_ns) or min(jumps_ns) != 0:
            return False
        return abs(lags_ns[-1] - self._lags_ns[-1]) < min(max(jumps_ns), LEAST_JUMP_NS) / 2

    def _may_be_unset(self) -> bool:
        """At the start a jump is a clock being set, and stays; unless tracked frames would lie beyond it."""
        if not self._motion.last:
            return len(self._shots) < 3 and self._camera.jump_ns > 0
        return len(self._lags_ns) < _USUAL_LAGS and max(self._camera.jump_ns, self._motion.jump_ns) >= 0

    def _find_epoch_ns(self, lags_ns: list[int]) -> int:
        """What to add to the camera's shift.

        It is off by the camera's latency, which tracking finds; but not against outside poses.
        """
        if len(lags_ns) < 2 or abs(lag_ns := median_low(lags_ns)) <= OTHER_EPOCH_NS:
            return 0
        self._lags_ns.clear()
        self.notes.pop("epoch", None)
        epoch_ns, aligned = lag_ns + self._camera.shift_ns, self._kind is ImuSample
        if apart := abs(epoch_ns) > OTHER_EPOCH_NS:  # or else only the first frames were stale
            self.notes["epoch"] = words.other_epoch("camera", _NAMES[self._kind], epoch_ns, aligned)
        self._epoch_ns = epoch_ns * (apart and aligned)
        return self._epoch_ns - self._camera.shift_ns

    def _seam(self) -> Seam:
        found = seam(self._shots, self._camera.held)
        # Outside poses need no unbroken time, and may be those of separate photographs.
        return Seam.CUT if self._kind is OutsidePose and self._camera.jump_ns > 0 else found

    def _note_steps(self, camera_ns: int, motion_ns: int) -> None:
        if CUT_NS in (self._camera.jump_ns - camera_ns, self._motion.jump_ns - motion_ns):
            self.notes["cut"] = words.cut(self._camera.jump_ns, self._flown_ns(), CUT_NS)
            return
        steps_ns = {"camera": camera_ns, _NAMES[self._kind]: motion_ns}
        if camera_ns == motion_ns:
            steps_ns = {" and the ".join(steps_ns): camera_ns}
        for whose, step_ns in steps_ns.items():
            if step_ns:
                steps = self._steps.setdefault(whose, [])
                steps.append((step_ns, self._flown_ns()))
                self.notes[whose] = words.stepped(whose, *steps[0], len(steps))

    def _flown_ns(self) -> int:
        return self._shots[-1].stamp_ns - self._began_ns if self._shots else 0

    def _let_through(self, shots: list[Shot]) -> list[Shot]:
        for shot in shots:
            self._began_ns = shot.stamp_ns if len(self._shots) < 2 else self._began_ns
            if not self._shots or shot.stamp_ns != self._shots[-1].stamp_ns:
                self._shots = [*self._shots[-2:], shot]
        if not (self._camera.shift_ns or self.notes):
            return shots
        return [_restamped(shot, self._camera.shift_ns, self._epoch_ns) for shot in shots]

    def _follow(self) -> list[Any]:
        ready, shifts_ns = [], (self._motion.shift_ns, self._camera.shift_ns)
        for sample, arrival in self._following:
            if (now_ns := self._motion.at(arrival) or self._camera.at(arrival)) is not None:
                follower = self._followers[kind := type(sample)]
                sample = sample._replace(stamp_ns=follower.place(sample.stamp_ns, now_ns, shifts_ns))
                if follower.has_own_clock and _NAMES[kind] not in self.notes:
                    lead = _NAMES[self._kind] if self._motion.last else "camera"
                    self.notes[_NAMES[kind]] = words.other_epoch(_NAMES[kind], lead, follower.own_shift_ns)
            ready.append(sample)
        self._following.clear()
        return ready


def _restamped(shot: Shot, shift_ns: int, epoch_ns: int) -> Shot:
    """Its frame and its depth still have the stamps that they came with."""

    def depth() -> DepthImage:
        assert shot.depth
        image = shot.depth()
        return image._replace(stamp_ns=image.stamp_ns + shift_ns)

    def decode() -> Frame:
        return replace(shot.decode(), stamp_ns=shot.stamp_ns, epoch_ns=epoch_ns)

    return Shot(shot.stamp_ns, decode, depth if shot.depth else None)
