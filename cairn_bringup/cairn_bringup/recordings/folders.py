"""Recordings that are folders of image files: EuRoC's layout and TUM's."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from cairn_bringup.recordings.settings import NO_DEPTH, NO_IMU, ReadingSettings
from cairn_bringup.recordings.source import DepthShot, Sample, Source, no_imu_message, paired
from cairn_core.calibration import Calibration
from cairn_core.depth_images import read_depth
from cairn_core.errors import InputError
from cairn_core.images import compressed_frame
from cairn_core.limits import LimitError
from cairn_core.measurements import DepthImage, Frame, ImuSample, Shot
from cairn_core.pixel_formats import BitDepth
from cairn_core.registration import Registration
from cairn_core.rig import Rig
from cairn_core.tables import NANOSECONDS, SECONDS, number, read_table
from cairn_core.text import read_text

_SUSPECT_M = 0.8
_EUROC_DEPTH = "The folder depth0 is not used, since this layout states no unit for it. Record a bag instead."


def open_euroc(folder: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    """`folder` is the one that holds cam0 and imu0."""
    camera = _sensor_folder(folder, "image", settings.image or "cam0")
    no_imu = settings.imu == NO_IMU or not (settings.imu or (folder / "imu0").is_dir())
    imu = None if no_imu else _sensor_folder(folder, "imu", settings.imu or "imu0")
    if needs_imu and not imu:
        raise InputError(no_imu_message(folder))
    own_files = _existing([sensor / "sensor.yaml" for sensor in (camera, imu) if sensor])

    def rig() -> Rig:
        return Calibration([*own_files, *files], camera.name).rig("", "" if imu else None)

    shots = _read_shots(camera / "data.csv", camera / "data", "nanoseconds filename", NANOSECONDS)
    imu_samples = _read_imu(imu / "data.csv") if imu else []

    def samples() -> Iterator[Sample]:
        streams: list[Sequence[Sample]] = [imu_samples, shots]
        return iter(heapq.merge(*streams, key=lambda sample: sample.stamp_ns))

    return Source(
        rig, len(shots), shots.__iter__, samples, [_EUROC_DEPTH] if (folder / "depth0").is_dir() else []
    )


def open_tum(folder: Path, files: Sequence[Path], settings: ReadingSettings, needs_imu: bool) -> Source:
    has_depth = settings.depth != NO_DEPTH and (folder / "depth.txt").is_file()
    if needs_imu and not has_depth:
        raise InputError(no_imu_message(folder))

    @cache
    def rig() -> Rig:
        calibration = Calibration([*_existing([folder / "camera.yaml"]), *files])
        return replace(calibration.rig("", None), has_depth=has_depth)

    shots = _read_shots(folder / "rgb.txt", folder, "seconds filename", SECONDS)
    if not has_depth:
        return Source(rig, len(shots), shots.__iter__, shots.__iter__, [])
    decode = partial(_read_depth, cache(lambda: Registration(rig().camera)), settings.tum_depth_per_m)
    listed = _read_listing(folder / "depth.txt", folder, "seconds filename", SECONDS)
    depths = [DepthShot(stamp_ns, partial(decode, stamp_ns, path)) for stamp_ns, path in sorted(listed)]

    def samples() -> Iterator[Sample]:
        streams: list[Sequence[Shot | DepthShot]] = [depths, shots]
        return paired(heapq.merge(*streams, key=lambda sample: sample.stamp_ns))

    usual_unit = settings.tum_depth_per_m == ReadingSettings.tum_depth_per_m
    warnings = _doubt_unit(depths[len(depths) // 2]) if usual_unit else []
    return Source(rig, len(shots), shots.__iter__, samples, warnings)


def _doubt_unit(shot: DepthShot) -> list[str]:
    """Folders in TUM's layout often hold millimetres, and nothing in them says so."""
    with suppress(InputError):
        depth_m = shot.decode().depth_m
        if depth_m.any() and (typical_m := float(np.median(depth_m[depth_m > 0]))) < _SUSPECT_M:
            return [
                f"The depth is typically only {typical_m:.2f} m. If its files hold millimetres, the map is "
                "five times too small: give --set reading.tum_depth_per_m=1000."
            ]
    return []


def _sensor_folder(folder: Path, setting: str, name: str) -> Path:
    if not (folder / name).is_dir():
        found = ", ".join(sorted(path.parent.name for path in folder.glob("*/data.csv"))) or "none"
        raise InputError(
            f"{folder} has no sensor {name}; it has {found}. Name one with --set reading.{setting}=NAME."
        )
    return folder / name


def _existing(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.is_file()]


def _read_imu(path: Path) -> list[ImuSample]:
    columns = "nanoseconds gyro_x gyro_y gyro_z accel_x accel_y accel_z"
    header = read_text(path).partition("\n")[0]
    if re.search(r"(?i)\b(a_RS|acc|a_?x).*\b(w_RS|gyr|w_?x)", header):
        raise InputError(
            f"The header of {path} has the accelerometer before the gyro. Reorder it as: {columns}."
        )
    rows = zip(*read_table(path, columns, NANOSECONDS, number), strict=True)
    return [ImuSample(stamp_ns, (wx, wy, wz), (ax, ay, az)) for stamp_ns, (wx, wy, wz, ax, ay, az) in rows]


def _read_shots(listing: Path, images: Path, columns: str, time_unit_ns: int) -> list[Shot]:
    listed = _read_listing(listing, images, columns, time_unit_ns)
    bit_depth = BitDepth()
    return [Shot(stamp_ns, partial(_read_frame, stamp_ns, path, bit_depth)) for stamp_ns, path in listed]


def _read_listing(listing: Path, images: Path, columns: str, time_unit_ns: int) -> list[tuple[int, Path]]:
    rows = zip(*read_table(listing, columns, time_unit_ns, lambda name: name.replace("\\", "/")), strict=True)
    return [(stamp_ns, images / name) for stamp_ns, (name,) in rows]


def _read_frame(stamp_ns: int, path: Path, bit_depth: BitDepth) -> Frame:
    data = _read_image(path)
    try:
        return compressed_frame(stamp_ns, data, bit_depth=bit_depth)
    except LimitError:
        raise
    except InputError as error:
        raise InputError(
            f"{path} is no whole JPEG, PNG or TIFF. Restore it, or take it off the list."
        ) from error


def _read_depth(
    registration: Callable[[], Registration], units_per_m: float, stamp_ns: int, path: Path
) -> DepthImage:
    data, register = _read_image(path), registration()
    try:
        return register(read_depth(stamp_ns, data, units_per_m))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_image(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Restore it, or take it off the list."
        ) from error
