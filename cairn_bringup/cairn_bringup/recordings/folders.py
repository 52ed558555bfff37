"""Recordings that are folders of image files: EuRoC's layout and TUM's."""

import heapq
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from cairn_bringup.recordings.settings import NONE, ReadingSettings
from cairn_bringup.recordings.source import DepthShot, Sample, Source, no_imu_message, paired
from cairn_core.calibration import Calibration
from cairn_core.clocks.tables import as_arrived
from cairn_core.depth_images import read_depth
from cairn_core.errors import InputError
from cairn_core.images import compressed_frame
from cairn_core.limits import LimitError, check_message_bytes
from cairn_core.measurements import DepthImage, Frame, ImuSample, Shot
from cairn_core.pixel_formats import BitDepth
from cairn_core.registration import Registration
from cairn_core.rig import Rig
from cairn_core.tables import NANOSECONDS, SECONDS, measured, read_table

_SUSPECT_M = 0.8  # a typical depth below this is too near for a depth camera
_SHUFFLED = 0.05  # of the rows going back in time; a list in alphabetical order has 0.1
_LISTING = {"filename": "file ?(name)?"}
_IMU_WORDS = {
    "gyro": "w|w rs s|g|omega|gyr[a-z]*|(.* )?angular velocity",
    "accel": "a|a rs s|alpha|acc[a-z]*|(.* )?linear acceleration",
}
_IMU_COLUMNS = {
    f"{name}_{axis}": f"({words}) ?{axis}" for name, words in _IMU_WORDS.items() for axis in "xyz"
}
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

    shots = _read_shots(camera / "data.csv", camera / "data", NANOSECONDS)
    imu_samples = _read_imu(imu / "data.csv") if imu else []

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

    shots = _read_shots(folder / "rgb.txt", folder, SECONDS)
    if not has_depth:
        return Source(rig, len(shots), shots.__iter__, shots.__iter__, [])
    decode = partial(_read_depth, cache(lambda: Registration(rig().camera)), settings.tum_depth_per_m)
    listed = sorted(_read_rows(folder / "depth.txt", _LISTING, SECONDS, str))
    depths = [DepthShot(stamp_ns, partial(decode, stamp_ns, folder, name)) for stamp_ns, (name,) in listed]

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


def _read_rows(
    path: Path, columns: dict[str, str], time_unit_ns: int, parse: Callable[[str], Any]
) -> list[tuple[int, list[Any]]]:
    """Sorted only if plainly out of order. A few steps back are the clock's, and tracking must see them."""
    stamps_ns, cells = read_table(path, columns, time_unit_ns, parse)
    rows = list(zip(stamps_ns, cells, strict=True))
    steps_back = sum(later < earlier for earlier, later in pairwise(stamps_ns))
    return sorted(rows, key=lambda row: row[0]) if steps_back > _SHUFFLED * len(rows) else rows


def _read_imu(path: Path) -> list[ImuSample]:
    rows = _read_rows(path, _IMU_COLUMNS, NANOSECONDS, measured)
    return [ImuSample(stamp_ns, (wx, wy, wz), (ax, ay, az)) for stamp_ns, (wx, wy, wz, ax, ay, az) in rows]


def _read_shots(listing: Path, images: Path, time_unit_ns: int) -> list[Shot]:
    rows, read = _read_rows(listing, _LISTING, time_unit_ns, str), partial(_read_frame, images, BitDepth())
    return [Shot(stamp_ns, partial(read, stamp_ns, name)) for stamp_ns, (name,) in rows]


def _read_frame(folder: Path, bit_depth: BitDepth, stamp_ns: int, name: str) -> Frame:
    path, data = _read_image(folder, name)
    try:
        return compressed_frame(stamp_ns, data, bit_depth=bit_depth)
    except LimitError:
        raise
    except InputError as error:
        raise InputError(
            f"{path} is no whole JPEG, PNG or TIFF. Restore it, or take it off the list."
        ) from error


def _read_depth(
    registration: Callable[[], Registration], units_per_m: float, stamp_ns: int, folder: Path, name: str
) -> DepthImage:
    (path, data), register = _read_image(folder, name), registration()
    try:
        return register(read_depth(stamp_ns, data, units_per_m))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_image(folder: Path, name: str) -> tuple[Path, bytes]:
    """A list may have been made on Windows, or with the paths of the place where the folder was then."""
    parts = PureWindowsPath(name).parts
    places = [folder / name, *(folder.joinpath(*parts[start:]) for start in range(len(parts)))]
    path = next(filter(os.path.isfile, places), None)
    try:
        if path:
            check_message_bytes(path.stat().st_size, str(path))
            return path, path.read_bytes()
        cause = "there is no such file"
    except OSError as error:
        cause = str(error.strerror)
    raise InputError(f"Cannot read {places[0]}: {cause}. Restore it, or take it off the list.")
