"""One sensor's stamps. From a jump on, its samples are held until it is known what the jump was."""

from bisect import bisect_right
from itertools import pairwise
from statistics import median_low
from typing import Any

LEAST_JUMP_NS = 90_000_000  # tracking follows a smaller step as a change of the time offset
OTHER_EPOCH_NS = 10_000_000_000  # no sensor arrives this late

_REMEMBERED = 8192
_PERIODS = 32


class Stamps:
    """Samples are named tuples. They come out in their order, with `shift_ns` added to their stamps."""

    def __init__(self) -> None:
        self.shift_ns = 0
        self.held: list[Any] = []
        self.jump_ns = 0  # by how much the first that is held is later than it was due
        self.jump_arrival = 0
        self.period_ns = 0  # as it was before the jump
        self.last: Any = None  # the newest that was let through, as it came
        self._strays = 0  # since then
        self._arrivals: list[int] = []
        self._stamps_ns: list[int] = []  # shifted; the held ones' too

    @property
    def newest_ns(self) -> int:
        return self._stamps_ns[-1]

    @property
    def held_ns(self) -> int:
        return self.held[-1].stamp_ns - self.held[0].stamp_ns if self.held else 0

    def at(self, arrival: int) -> int | None:
        """The newest stamp that had arrived by then."""
        count = bisect_right(self._arrivals, arrival)
        return self._stamps_ns[count - 1] if count else None

    def add(self, sample: Any, arrival: int, hold: bool = False) -> list[Any]:
        """Returns the samples that can go on. With `hold`, this one waits though it is in step."""
        stamp_ns, ready = sample.stamp_ns + self.shift_ns, []
        if not sample.stamp_ns and self.last and self.last.stamp_ns:
            self._strays += not self.held
            return [self._repeating(sample)]
        if self.held and self._is_stray_run(stamp_ns):
            ready = self._drop_held()
        if not self.held:
            self.jump_ns, self.jump_arrival = self._jump_ns(stamp_ns), arrival
        self._remember(stamp_ns, arrival)
        if self.held or self.jump_ns or hold:
            self.held.append(sample)
            return ready
        self.last, self._strays = sample, 0
        return [*ready, self._shifted(sample)]

    def release(self, step_ns: int) -> list[Any]:
        """Let the held samples go on, without the step that their clock made."""
        if step_ns and abs(self.shift_ns - step_ns) < LEAST_JUMP_NS:  # the clock is back where it was
            step_ns = self.shift_ns
        held, self.held, self.jump_ns = self.held, [], 0
        self.shift_ns -= step_ns
        if held:
            self.last, self._strays = held[-1], 0
            self._stamps_ns[-len(held) :] = [sample.stamp_ns + self.shift_ns for sample in held]
        return [self._shifted(sample) for sample in held]

    def _jump_ns(self, stamp_ns: int) -> int:
        """0 if it is in step with the last."""
        if not self._stamps_ns or 0 <= (since_ns := stamp_ns - self.newest_ns) <= LEAST_JUMP_NS:
            return 0
        steps_ns = [b - a for a, b in pairwise(self._stamps_ns[-_PERIODS:]) if b > a]
        self.period_ns = median_low(steps_ns or [since_ns * (0 < since_ns < OTHER_EPOCH_NS)])
        jump_ns = since_ns - (1 + self._strays) * self.period_ns
        return jump_ns if jump_ns > LEAST_JUMP_NS or (jump_ns < -LEAST_JUMP_NS and since_ns < 0) else 0

    def _is_stray_run(self, stamp_ns: int) -> bool:
        """Whether this one leaves the held ones' line by more than a gap, or goes back to the old line."""
        off_ns = stamp_ns - self.newest_ns - self.period_ns
        returns = abs(off_ns + self.jump_ns) < LEAST_JUMP_NS / 2 < abs(self.jump_ns)
        return returns or not -LEAST_JUMP_NS - self.period_ns < off_ns < OTHER_EPOCH_NS

    def _drop_held(self) -> list[Any]:
        strays, self.held = self.held, []
        self._strays += len(strays)
        del self._stamps_ns[-len(strays) :], self._arrivals[-len(strays) :]
        return [self._repeating(stray) for stray in strays] if self.last else strays

    def _remember(self, stamp_ns: int, arrival: int) -> None:
        self._stamps_ns.append(stamp_ns)
        self._arrivals.append(arrival)
        if len(self._arrivals) > 2 * _REMEMBERED and not self.held:
            del self._stamps_ns[:_REMEMBERED], self._arrivals[:_REMEMBERED]

    def _repeating(self, stray: Any) -> Any:
        """As a repeat of the last good stamp, which tracking leaves out and counts."""
        return stray._replace(stamp_ns=self.last.stamp_ns + self.shift_ns)

    def _shifted(self, sample: Any) -> Any:
        return sample._replace(stamp_ns=sample.stamp_ns + self.shift_ns) if self.shift_ns else sample
