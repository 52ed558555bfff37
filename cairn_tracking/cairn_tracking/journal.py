"""What befell a flight, for its report."""

import re
from collections import Counter

from cairn_tracking.flights import APART_NS
from cairn_tracking.plausibility import AIMED_AWAY, DISAGREE, REMEDY

_NOTABLE_FRAMES, _NOTABLE_SHARE = 10, 0.05


class Journal:
    def __init__(self) -> None:
        self.began_ns: int | None = None  # the first frame's stamp
        self._aim = ""
        self._losses: dict[str, list[tuple[float, str]]] = {}  # times and reasons, by the reason's words
        self._troubles = Counter[str]()

    def begins(self, stamp_ns: int) -> bool:
        """For each frame before the first keyframe, since a driver may stamp its first frame 0."""
        if begins := self.began_ns is None or stamp_ns > self.began_ns + APART_NS:
            self.began_ns = stamp_ns
        return begins

    def time_s(self, stamp_ns: int) -> float:
        return (stamp_ns - (self.began_ns or 0)) * 1e-9

    def note_start(self, advice: str) -> None:
        if not (self._aim or self._losses) and advice.startswith(AIMED_AWAY):
            self._aim = f"{advice.split('.')[0].replace('faces', 'faced')} at the start."

    def note_frame(self, advice: str) -> None:
        """Where there is no IMU to carry a frame that is in trouble."""
        self._troubles[advice] += 1

    def note_loss(self, stamp_ns: int, reason: str) -> None:
        self._losses.setdefault(re.sub(r"[\d.]", "", reason), []).append((self.time_s(stamp_ns), reason))

    def warnings(self, frames: int) -> list[str]:
        notable = min(_NOTABLE_FRAMES, _NOTABLE_SHARE * frames)
        troubles = (f"In {n} frames: {why}" for why, n in self._troubles.items() if why and n >= notable)
        return [*filter(None, [self._aim]), *map(_told, self._losses.values()), *troubles]


def _told(losses: list[tuple[float, str]]) -> str:
    """One sentence for each reason, however often it came."""
    at_s, reason = losses[0]
    often, remedy = f"{len(losses)} times, first " * (len(losses) > 1), f" {REMEDY}" * (reason == DISAGREE)
    return f"Tracking was lost {often}{at_s:.1f} s into the flight: {reason}.{remedy}"
