"""How much of a jump in the stamps was the clock's doing, and how much was time that passed.

A frame's lag is the motion sensor's newest stamp when the frame arrived, less its own and the
calibrated offset. A gap leaves the lag as it was. A step of one clock changes it by that step.
"""

from collections.abc import Callable, Sequence
from statistics import median_low
from typing import NamedTuple

from cairn_core.clocks.pictures import Seam
from cairn_core.clocks.stamps import LEAST_JUMP_NS, OTHER_EPOCH_NS, Stamps

# Left where the time that passed is unknown: so long that tracking does not reckon across it.
CUT_NS = 100_000_000_000
_LONGEST_QUEUE_NS = 1_000_000_000  # of a driver's: by so much may a sensor's latency change
_LONGEST_PAUSE_NS = 60_000_000_000
_LONGEST_GAP_NS = 6 * 3600 * 1_000_000_000
_MOST_OFFSET_NS = 450_000_000  # that tracking can start with
_JITTER_NS = 30_000_000
_RECENT = 30


class LagChange(NamedTuple):
    change_ns: int  # 0 unless it is clear
    doubt_ns: int
    nearer: bool = False  # whether the stamps now agree better with their arrival

    @staticmethod
    def between(usual_ns: Sequence[int], new_ns: Sequence[int]) -> "LagChange":
        """A small one is clear if the new lags agree, and lie outside nearly all of the usual ones."""
        ranked, recent, now_ns = sorted(usual_ns), sorted(usual_ns[-_RECENT:]), median_low(new_ns)
        change_ns, rare, quarter = now_ns - median_low(recent), len(ranked) // 20, len(recent) // 4
        spread_ns = recent[-1 - quarter] - recent[quarter]  # wide where samples come in batches
        doubt_ns = _JITTER_NS + spread_ns
        outside_ns = max(ranked[rare] - now_ns, now_ns - ranked[-1 - rare])
        steady = len(new_ns) > 2 and max(new_ns) - min(new_ns) < doubt_ns + abs(change_ns) / 4
        clear = steady and 2 * outside_ns > abs(change_ns) > LEAST_JUMP_NS / 2 + 2 * spread_ns
        nearer = abs(now_ns) < abs(now_ns - change_ns)
        if nearer and abs(now_ns - change_ns) > _MOST_OFFSET_NS:  # a wrong clock has been set right
            return LagChange(0, doubt_ns)
        return LagChange(change_ns if clear or abs(change_ns) > _LONGEST_QUEUE_NS else 0, doubt_ns, nearer)


def find_steps_ns(
    camera: Stamps, motion: Stamps, lag: LagChange | None, seam: Callable[[], Seam]
) -> tuple[int, int]:
    """The camera's step and the motion sensor's. `lag` is None if one of the two has been silent."""
    if camera.jump_ns and motion.jump_ns:
        return _of_both(camera, motion, lag or LagChange(motion.jump_ns - camera.jump_ns, 0), seam())
    if lag is None:
        may_be_gap = 0 < motion.jump_ns < _LONGEST_GAP_NS
        return _of_camera_alone(camera.jump_ns, seam), 0 if may_be_gap else motion.jump_ns
    if motion.jump_ns:
        return 0, 0 if lag.nearer and motion.jump_ns > 0 else _of_one(motion, lag.change_ns, lag.doubt_ns)
    step_ns = _of_one(camera, -lag.change_ns, lag.doubt_ns)
    # A driver that empties its queue looks like a small step ahead, but for its pictures.
    doubted = 0 < step_ns < _LONGEST_QUEUE_NS and seam() < (Seam.UNBROKEN if lag.nearer else Seam.STILL)
    return 0 if doubted else step_ns, 0


def _of_one(stamps: Stamps, by_lag_ns: int, doubt_ns: int) -> int:
    """The stamps tell the step more finely than the lag does, unless samples were lost with it."""
    jump_ns, lost_ns = stamps.jump_ns, stamps.jump_ns - by_lag_ns
    if not (jump_ns and by_lag_ns):
        return 0
    if abs(lost_ns) < max(doubt_ns, 0.75 * stamps.period_ns):
        return jump_ns
    if jump_ns > 0 and -OTHER_EPOCH_NS < by_lag_ns < _LONGEST_QUEUE_NS:  # a gap, and a change of latency
        return 0
    period_ns = max(stamps.period_ns, 1)
    return jump_ns - max(round(lost_ns / period_ns), 0) * period_ns


def _of_both(camera: Stamps, motion: Stamps, lag: LagChange, seam: Seam) -> tuple[int, int]:
    jumps_ns = camera.jump_ns, motion.jump_ns
    together = abs(jumps_ns[1] - jumps_ns[0]) < lag.doubt_ns + LEAST_JUMP_NS
    if together and _is_seamless(motion.jump_ns, seam):
        return motion.jump_ns, motion.jump_ns  # one step for both keeps their time offset
    passed_ns = min((jump_ns for jump_ns in jumps_ns if 0 < jump_ns < _LONGEST_GAP_NS), default=CUT_NS)
    mere_gaps = min(jumps_ns) > 0 and abs(lag.change_ns) < OTHER_EPOCH_NS  # latency changes with them too
    change_ns = 0 if together or mere_gaps else lag.change_ns
    if passed_ns == motion.jump_ns:
        return -change_ns, 0
    if passed_ns == camera.jump_ns:
        return 0, change_ns
    step_ns = min(jumps_ns[0] + change_ns, jumps_ns[1]) - passed_ns
    return step_ns - change_ns, step_ns


def _of_camera_alone(jump_ns: int, seam: Callable[[], Seam]) -> int:
    if 0 <= jump_ns < _LONGEST_PAUSE_NS:  # frames come irregularly, and a gap harms nothing
        return 0
    if _is_seamless(jump_ns, seam()):
        return jump_ns
    return 0 if 0 < jump_ns < _LONGEST_GAP_NS else jump_ns - CUT_NS


def _is_seamless(jump_ns: int, seam: Seam) -> bool:
    """A short jump ahead is a gap, unless the pictures prove otherwise."""
    return seam >= (Seam.UNBROKEN if 0 < jump_ns < _LONGEST_PAUSE_NS else Seam.STILL)
