"""A folder keeps each sensor in a table of its own, so the order of arrival has to be guessed."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from cairn_core.clocks.pictures import Seam, seam
from cairn_core.clocks.stamps import LEAST_JUMP_NS, OTHER_EPOCH_NS
from cairn_core.measurements import ImuSample, Shot

_MOST_DETOUR = 3  # jumps, as when two runs of rows have changed places
_LEAST_OVERRUN_NS = 1_500_000_000  # by less, one sensor may simply have been stopped later
_SURE_OVERRUN_NS = 60_000_000_000
_AVERAGED, _COMPARED = 2, 25  # samples, against vibration; and such means, either side of a jump
_UNUSUAL = 2.5  # times the median change between them
_FEW_JUMPS = 3
_MOST_STEPS = 8  # each takes five pictures to decode
_TOGETHER_NS = 300_000_000


def as_arrived(imu: Sequence[ImuSample], shots: Sequence[Shot]) -> Iterator[ImuSample | Shot]:
    """By their stamps, but for the steps that would part the two sensors. A timeline then finds those."""
    imu_ns, shots_ns = (np.array([row.stamp_ns for row in table], np.int64) for table in (imu, shots))
    if min(len(imu), len(shots)) > 2:
        for times_ns in (imu_ns, shots_ns):
            _close_steps_back(times_ns)
        _close_unbroken_film(shots_ns, shots, imu_ns)
        _close_overrun(imu_ns, shots_ns, partial(_turns_on, imu))
        _close_overrun(shots_ns, imu_ns, lambda _: False)
    tables: list = [zip(imu_ns.tolist(), imu, strict=True), zip(shots_ns.tolist(), shots, strict=True)]
    return (sample for _, sample in heapq.merge(*tables, key=lambda timed: timed[0]))


def _jumps_ns(times_ns: np.ndarray) -> dict[int, int]:
    """By row: how much later it is than it was due."""
    steps_ns = np.diff(times_ns)
    jumps_ns = steps_ns - int(np.median(steps_ns))
    rows = np.flatnonzero((abs(jumps_ns) > LEAST_JUMP_NS) & ((jumps_ns > 0) | (steps_ns < 0)))
    return dict(zip((rows + 1).tolist(), jumps_ns[rows].tolist(), strict=True))


def _close_steps_back(times_ns: np.ndarray) -> None:
    """And the jumps ahead that lead to a stray or a detour, or from one."""
    jumps_ns = _jumps_ns(times_ns)
    detours = _detours(jumps_ns)
    for row, jump_ns in jumps_ns.items():
        undone = row in detours or any(jumps_ns.get(other, 0) < -jump_ns / 2 for other in (row - 1, row + 1))
        if row == 1 and abs(jump_ns) > OTHER_EPOCH_NS and not undone:
            times_ns[0] += jump_ns
        elif jump_ns < 0 or undone:
            times_ns[row:] -= jump_ns


def _detours(jumps_ns: dict[int, int]) -> set[int]:
    """The rows of successive jumps that end on the line that they left."""
    rows, found = list(jumps_ns), set[int]()
    for count, first in product(range(2, _MOST_DETOUR + 1), range(len(rows))):
        run = rows[first : first + count]
        if found.isdisjoint(run) and abs(sum(jumps_ns[row] for row in run)) < LEAST_JUMP_NS / 2:
            found.update(run)
    return found


def _close_unbroken_film(shots_ns: np.ndarray, shots: Sequence[Shot], imu_ns: np.ndarray) -> None:
    """The camera's jumps ahead across which its pictures go on, unless the IMU's stamps jump there too."""
    shared_ns, jumps_ns = imu_ns[list(_jumps_ns(imu_ns))], _jumps_ns(shots_ns)
    if len(jumps_ns) > _FEW_JUMPS:  # it drops frames, and some short gap will look unbroken by chance
        jumps_ns = {row: jump_ns for row, jump_ns in jumps_ns.items() if jump_ns > _LEAST_OVERRUN_NS}
    for row, jump_ns in heapq.nlargest(_MOST_STEPS, jumps_ns.items(), key=lambda jump: jump[1]):
        alone = not (abs(shared_ns - shots_ns[row]) < _TOGETHER_NS).any()
        if alone and seam(shots[max(row - 3, 0) : row], shots[row : row + 2]) is Seam.UNBROKEN:
            shots_ns[row:] -= jump_ns


def _close_overrun(times_ns: np.ndarray, others_ns: np.ndarray, unbroken: Callable[[int], bool]) -> None:
    """A jump ahead by which one sensor outlasts the other. A short one may be a gap that does by chance."""
    for row, jump_ns in _jumps_ns(times_ns).items():
        slack_ns = jump_ns // 4 if jump_ns > _SURE_OVERRUN_NS else _TOGETHER_NS
        outlasts = jump_ns > _LEAST_OVERRUN_NS and abs(times_ns[-1] - others_ns[-1] - jump_ns) < slack_ns
        if outlasts and (jump_ns > OTHER_EPOCH_NS or unbroken(row)):
            times_ns[row:] -= jump_ns


def _turns_on(imu: Sequence[ImuSample], row: int) -> bool:
    """Whether the gyro's reading changes about as little across that row as it does nearby."""
    if not (reach := min(row, len(imu) - row, _AVERAGED * _COMPARED) // _AVERAGED * _AVERAGED):
        return False
    rates = np.array([sample.gyro_rad_s for sample in imu[row - reach : row + reach]])
    changes = np.linalg.norm(np.diff(rates.reshape(-1, _AVERAGED, 3).mean(axis=1), axis=0), axis=1)
    return bool(changes[len(changes) // 2] <= _UNUSUAL * np.median(changes))
