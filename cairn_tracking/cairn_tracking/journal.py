"""What befell a flight, for its report."""

from collections import Counter

from cairn_tracking.flights import APART_NS
from cairn_tracking.plausibility import AIMED_AWAY, DISAGREE, REMEDY

_NOTABLE_FRAMES, _NOTABLE_SHARE = 10, 0.05


class Journal:
    def __init__(self) -> None:
        self.began_ns: int | None = None  # the first frame's stamp
        self._warnings: list[str] = []
        self._troubles = Counter[str]()

    def begins(self, stamp_ns: int) -> bool:
        """For each frame before the first keyframe, since a driver may stamp its first frame 0."""
        if begins := self.began_ns is None or stamp_ns > self.began_ns + APART_NS:
            self.began_ns = stamp_ns
        return begins

    def time_s(self, stamp_ns: int) -> float:
        return (stamp_ns - (self.began_ns or 0)) * 1e-9

    def note_start(self, advice: str) -> None:
        if not self._warnings and advice.startswith(AIMED_AWAY):
            self._warnings.append(f"{advice.split('.')[0].replace('faces', 'faced')} at the start.")

    def note_frame(self, advice: str) -> None:
        """Where there is no IMU to carry a frame that is in trouble."""
        self._troubles[advice] += 1

    def note_loss(self, stamp_ns: int, reason: str) -> None:
        remedy = f" {REMEDY}" if reason == DISAGREE else ""
        at_s = self.time_s(stamp_ns)
        self._warnings.append(f"Tracking was lost {at_s:.1f} s into the flight: {reason}.{remedy}")

    def warnings(self, frames: int) -> list[str]:
        notable = min(_NOTABLE_FRAMES, _NOTABLE_SHARE * frames)
        troubles = (f"In {n} frames: {why}" for why, n in self._troubles.items() if why and n >= notable)
        return [*self._warnings, *troubles]
