"""One pass through a rig's samples: every stamp and reading, and the few frames that are worth decoding."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cairn_bringup.recordings.source import Sample
from cairn_core.errors import InputError
from cairn_core.measurements import GNSS, IMU, PRESSURE, Frame, GnssFix, ImuSample, Pressure, Shot
from cairn_tracking.checkup.following import BURST_FRAMES, LEAST_STEP_NS
from cairn_tracking.checkup.values import possible

_BURSTS_AN_AXIS = 2
_GLANCES = 16
_BLOCK = 2048  # samples, which take a tenth of the room once they are in a table


@dataclass(frozen=True)
class Evidence:
    """All in the order of arrival."""

    frames_ns: np.ndarray
    imu_before: np.ndarray  # for each frame, how many IMU samples had arrived
    imu: np.ndarray
    gnss: np.ndarray
    pressure: np.ndarray


@dataclass(frozen=True)
class Footage:
    glances: list[tuple[Shot, Shot]]  # pairs of neighbours, spread evenly
    bursts: list[list[Shot]]  # runs of frames, where the rig turned most about each axis


class Log:
    def __init__(self) -> None:
        self.frames_ns, self._imu_before = list[int](), list[int]()
        self._others: dict[type, list] = {GnssFix: [], Pressure: []}
        self._blocks, self._imu = list[np.ndarray](), list[ImuSample]()

    def add(self, sample: Sample) -> None:
        if isinstance(sample, ImuSample):
            self._imu.append(sample)
            if len(self._imu) == _BLOCK:
                self._blocks.append(np.array(self._imu, IMU))
                self._imu.clear()
        elif isinstance(sample, Shot):
            self.frames_ns.append(sample.stamp_ns)
            self._imu_before.append(_BLOCK * len(self._blocks) + len(self._imu))
        else:
            self._others[type(sample)].append(sample)

    def evidence(self) -> Evidence:
        return Evidence(
            np.array(self.frames_ns, np.int64),
            np.array(self._imu_before, int),
            np.concatenate([*self._blocks, np.array(self._imu, IMU)]),
            np.array(self._others[GnssFix], GNSS),
            np.array(self._others[Pressure], PRESSURE),
        )


def decoded(shots: Sequence[Shot]) -> list[Frame]:
    frames = []
    for shot in shots:
        with suppress(InputError):
            frames.append(shot.decode())
    return frames


def gather(samples: Iterable[Sample], frame_count: int) -> tuple[Evidence, Footage]:
    log, bursts, glances, last = Log(), _Bursts(), list[tuple[Shot, Shot]](), None
    wanted = set(np.linspace(1, frame_count, 2 * _GLANCES + 1)[1::2].astype(int).tolist())
    for sample in samples:
        if isinstance(sample, Shot):
            glances += [(last, sample)] if last and len(log.frames_ns) in wanted else []
            bursts.add(last := sample)
        elif isinstance(sample, ImuSample) and last:
            bursts.rates.append(sample.gyro_rad_s)
        log.add(sample)
    return log.evidence(), Footage(glances, bursts.best())


class _Bursts:
    """It goes by arrival and by ranks, so that neither the clocks nor the gyro's unit need be right."""

    def __init__(self) -> None:
        self.rates: list[tuple[float, float, float]] = []  # the gyro's, during this burst
        self._shots: list[Shot] = []
        self._kept: list[tuple[np.ndarray, list[Shot]]] = []

    def add(self, shot: Shot) -> None:
        if self._shots and 0 <= shot.stamp_ns - self._shots[-1].stamp_ns < LEAST_STEP_NS:
            return
        self._shots.append(shot)
        if len(self._shots) == BURST_FRAMES:
            self._kept.append((_sway(np.array(self.rates).reshape(-1, 3)), self._shots))
            self._shots, self.rates = [], []
            self._forget()

    def best(self) -> list[list[Shot]]:
        return [shots for _, shots in self._kept] or [self._shots]

    def _forget(self) -> None:
        sways, chosen = np.array([sway for sway, _ in self._kept]), []
        for axis in (*range(3),) * _BURSTS_AN_AXIS:
            chosen.append(int(sways[:, axis].argmax()))
            sways[chosen[-1]] = -1.0
        self._kept = [self._kept[index] for index in sorted(set(chosen))]


def _sway(gyro: np.ndarray) -> np.ndarray:
    """How far the rig turned about each axis, apart from a steady turn, which may be the gyro's bias."""
    gyro = gyro[possible(gyro)]
    return (gyro - gyro.mean(axis=0)).cumsum(axis=0).std(axis=0) / len(gyro) if len(gyro) else np.zeros(3)
