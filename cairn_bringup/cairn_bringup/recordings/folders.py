"""Recordings that are folders of image files: EuRoC's layout and TUM's."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from cairn_bringup.recordings.listings import read_depth_shots, read_imu, read_shots
from cairn_bringup.recordings.settings import NONE, ReadingSettings
from cairn_bringup.recordings.source import DepthShot, Sample, Source, no_imu_message, paired
from cairn_core.calibration import Calibration
from cairn_core.clocks.tables import as_arrived
from cairn_core.errors import InputError
from cairn_core.measurements import Shot
from cairn_core.registration import Registration
from cairn_core.rig import Rig
from cairn_core.tables import NANOSECONDS, SECONDS

_TUM_PER_M = 5000
_SUSPECT_M = 0.8  # few depth cameras are held nearer than this all through a recording
_SAMPLED = 5  # depth images
_EUROC_DEPTH = "The folder depth0 is not used, since this layout states no unit for it. Record a bag instead."


def open_euroc(folder: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    """`folder` is the one that holds cam0 and imu0."""
    camera = _sensor_folder(folder, "cam", "image", settings.image)
    no_imu = settings.imu == NONE or not (settings.imu or any(folder.glob("imu[0-9]*/")))
    imu = None if no_imu else _sensor_folder(folder, "imu", "imu", settings.imu)
    if needs_imu and not imu:
        raise InputError(no_imu_message(folder))
    own_files = _existing([sensor / "sensor.yaml" for sensor in (camera, imu) if sensor])

    def rig() -> Rig:
        return Calibration([*own_files, *files], camera.name).rig("", "" if imu else None)

    shots = read_shots(camera / "data.csv", camera / "data", NANOSECONDS)
    imu_samples = read_imu(imu / "data.csv") if imu else []

    samples = partial(as_arrived, imu_samples, shots)
    return Source(
        rig, len(shots), shots.__iter__, samples, [_EUROC_DEPTH] if (folder / "depth0").is_dir() else []
    )


def open_tum(folder: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    has_depth = settings.depth != NONE and (folder / "depth.txt").is_file()
    if needs_imu and not has_depth:
        raise InputError(no_imu_message(folder))

    @cache
    def rig() -> Rig:
        calibration = Calibration([*_existing([folder / "camera.yaml"]), *files])
        return replace(calibration.rig("", None), has_depth=has_depth)

    shots = read_shots(folder / "rgb.txt", folder, SECONDS)
    if not has_depth:
        return Source(rig, len(shots), shots.__iter__, shots.__iter__, [])
    registration = cache(lambda: Registration(rig().camera))
    depths = read_depth_shots(folder / "depth.txt", registration, settings.tum_depth_per_m or _TUM_PER_M)
    if not settings.tum_depth_per_m:
        _check_unit(depths)

    def samples() -> Iterator[Sample]:
        streams: list[Sequence[Shot | DepthShot]] = [depths, shots]
        return paired(heapq.merge(*streams, key=lambda sample: sample.stamp_ns))

    return Source(rig, len(shots), shots.__iter__, samples, [])


def _check_unit(shots: list[DepthShot]) -> None:
    """Folders in TUM's layout often hold millimetres, and nothing in them says so."""
    medians_m = []
    for shot in shots[:: len(shots) // _SAMPLED + 1]:
        with suppress(InputError):
            if (depth_m := shot.decode().depth_m).any():
                medians_m.append(np.median(depth_m[depth_m > 0]))
    if medians_m and (typical_m := np.median(medians_m)) < _SUSPECT_M:
        raise InputError(
            f"In TUM's unit the depth is typically only {typical_m:.2f} m, so it may hold millimetres. "
            f"If the scene is {typical_m * _TUM_PER_M / 1000:.1f} m away, give --set "
            f"reading.tum_depth_per_m=1000; if it is that near, give {_TUM_PER_M}."
        )


def _sensor_folder(folder: Path, kind: str, setting: str, name: str) -> Path:
    """The one that is named, or else the first of its kind. A topic such as /cam1/image_raw names cam1."""
    found = sorted(path.parent.name for path in folder.glob("*/data.csv"))
    of_kind = (sensor for sensor in found if sensor.startswith(kind))
    name = name.strip("/").partition("/")[0] or next(of_kind, f"{kind}0")
    if name not in found:
        raise InputError(
            f"{folder} has no sensor {name}; it has {', '.join(found) or 'none'} with a data.csv. "
            f"Name one with --set reading.{setting}=NAME."
        )
    return folder / name


def _existing(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.is_file()]
