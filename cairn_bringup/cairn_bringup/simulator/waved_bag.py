"""What the sensors of a waved rig send, as samples or as a bag."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cairn_bringup.simulator.bag import Bag
from cairn_bringup.simulator.board_film import BoardFilm
from cairn_bringup.simulator.camera import frame_times_s
from cairn_bringup.simulator.imu import simulate_imu
from cairn_bringup.simulator.plan import EPOCH_NS, stamp_ns
from cairn_bringup.simulator.waving import HandMotion, Waving
from cairn_core.camera import Camera
from cairn_core.measurements import ImuSample
from cairn_core.rig import Rig


class Picture(NamedTuple):
    stamp_ns: int  # on the camera's clock
    jpeg: bytes


def waved_pictures(waving: Waving) -> Iterator[Picture]:
    flight, film = waving.flight, BoardFilm(waving)
    times_s = frame_times_s(flight, waving.duration_s)
    stamps_s = (
        times_s
        - flight.time_offset_s
        + flight.random("stamps").normal(0, 1, len(times_s)) * waving.stamp_jitter_s
    )
    return (Picture(stamp_ns(stamp_s), film.take(t)) for stamp_s, t in zip(stamps_s, times_s, strict=True))


def waved_imu(waving: Waving) -> list[ImuSample]:
    """The gyro's errors are symmetric: its axes are what defines the IMU's frame."""
    gyro, accel = np.eye(3) + waving.flight.random("gains").normal(0, 1, (2, 3, 3)) * waving.imu_error
    gyro = (gyro + gyro.T) / 2
    return [
        ImuSample(stamp, tuple(gyro @ turn), tuple(accel @ force))
        for stamp, turn, force in simulate_imu(waving.flight, HandMotion(waving))
    ]


def write_waving(folder: Path, waving: Waving) -> None:
    write_uncalibrated(folder, waving, waved_pictures(waving), waved_imu(waving))


def write_uncalibrated(
    folder: Path, waving: Waving, pictures: Iterable[Picture], imu: Iterable[ImuSample]
) -> None:
    """A bag as an uncalibrated rig records it: with zeros in camera_info, and a wrong /tf_static."""
    zeros = replace(waving.rig.camera.pinhole, fx=0.0, fy=0.0, cx=0.0, cy=0.0)
    streams: list[Iterable[Picture | ImuSample]] = [pictures, imu]
    with Bag(folder, replace(waving.flight, raw_images=False), Rig(Camera(zeros), np.eye(4))) as bag:
        bag.write_mount(EPOCH_NS)
        for entry in heapq.merge(*streams, key=lambda entry: entry.stamp_ns):
            if isinstance(entry, Picture):
                bag.write_image(entry.jpeg, entry.stamp_ns, entry.stamp_ns)
            else:
                bag.write_sample(entry)
