"""One pass through a rig's samples: every stamp and reading, and the few frames that are worth decoding."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cairn_bringup.recordings.source import Sample, Shot
from cairn_core.measurements import GNSS, IMU, PRESSURE, GnssFix, ImuSample, Pressure

_BURST_FRAMES = 16
_LEAST_STEP_NS = 45_000_000  # within a burst: a faster camera's other frames add nothing
_BURSTS_AN_AXIS = 2
_GLANCES = 16


@dataclass(frozen=True)
class Evidence:
    """All in the order of arrival."""

    frames_ns: np.ndarray
    imu: np.ndarray
    gnss: np.ndarray
    pressure: np.ndarray
    imu_before: np.ndarray  # for each frame, how many IMU samples had arrived
    with_depth: int  # frames
    glances: list[tuple[Shot, Shot]]  # pairs of neighbours, spread evenly
    bursts: list[list[Shot]]  # runs of frames, where the rig turned most about each axis


def gather(samples: Iterable[Sample], frame_count: int) -> Evidence:
    tables: dict[type, list] = {ImuSample: [], GnssFix: [], Pressure: []}
    imu, bursts, last, with_depth = tables[ImuSample], _Bursts(), None, 0
    frames_ns, imu_before, glances = [], [], []
    wanted = set(np.linspace(1, frame_count, 2 * _GLANCES + 1)[1::2].astype(int).tolist())
    for sample in samples:
        if not isinstance(sample, Shot):
            tables[type(sample)].append(sample)
            continue
        if last and len(frames_ns) in wanted:
            glances.append((last, sample))
        frames_ns.append(sample.stamp_ns)
        imu_before.append(len(imu))
        bursts.add(sample, imu)
        last, with_depth = sample, with_depth + bool(sample.depth)
    return Evidence(
        np.array(frames_ns, np.int64),
        np.array(imu, IMU),
        np.array(tables[GnssFix], GNSS),
        np.array(tables[Pressure], PRESSURE),
        np.array(imu_before, int),
        with_depth,
        glances,
        bursts.best(),
    )


class _Bursts:
    """It goes by arrival and by ranks, so that neither the clocks nor the gyro's unit need be right."""

    def __init__(self) -> None:
        self._shots: list[Shot] = []
        self._since = 0
        self._kept: list[tuple[np.ndarray, list[Shot]]] = []

    def add(self, shot: Shot, imu: list[ImuSample]) -> None:
        if self._shots and 0 <= shot.stamp_ns - self._shots[-1].stamp_ns < _LEAST_STEP_NS:
            return
        self._shots.append(shot)
        if len(self._shots) == _BURST_FRAMES:
            self._kept.append((_sway(imu[self._since :]), self._shots))
            self._shots, self._since = [], len(imu)
            self._forget()

    def best(self) -> list[list[Shot]]:
        return [shots for _, shots in self._kept] or [self._shots]

    def _forget(self) -> None:
        sways, chosen = np.array([sway for sway, _ in self._kept]), []
        for axis in (*range(3),) * _BURSTS_AN_AXIS:
            chosen.append(int(sways[:, axis].argmax()))
            sways[chosen[-1]] = -1.0
        self._kept = [self._kept[index] for index in sorted(set(chosen))]


def _sway(imu: list[ImuSample]) -> np.ndarray:
    """How far the rig turned about each axis, apart from a steady turn, which may be the gyro's bias."""
    gyro = np.array([sample.gyro_rad_s for sample in imu]).reshape(-1, 3)
    gyro = gyro[np.isfinite(gyro).all(axis=1)]
    return (gyro - gyro.mean(axis=0)).cumsum(axis=0).std(axis=0) / len(gyro) if len(gyro) else np.zeros(3)
