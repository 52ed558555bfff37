"""The tables of EuRoC's and TUM's folders, and the image files that they list."""

import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from cairn_bringup.recordings.source import DepthShot
from cairn_core.depth_images import read_depth
from cairn_core.errors import InputError
from cairn_core.images import compressed_frame
from cairn_core.limits import LimitError, check_message_bytes
from cairn_core.measurements import DepthImage, Frame, ImuSample, Shot
from cairn_core.pixel_formats import BitDepth
from cairn_core.registration import Registration
from cairn_core.tables import NANOSECONDS, SECONDS, measured, read_table

_SHUFFLED = 0.05  # of the rows going back in time; a list in alphabetical order has 0.1
_LISTING = {"filename": "file ?(name)?"}
_IMU_WORDS = {
    "gyro": "w|w rs s|g|omega|gyr[a-z]*|(.* )?angular velocity",
    "accel": "a|a rs s|alpha|acc[a-z]*|(.* )?linear acceleration",
}
_IMU_COLUMNS = {
    f"{name}_{axis}": f"({words}) ?{axis}" for name, words in _IMU_WORDS.items() for axis in "xyz"
}


def _read_rows(
    path: Path, columns: dict[str, str], time_unit_ns: int, parse: Callable[[str], Any]
) -> list[tuple[int, list[Any]]]:
    """Sorted only if plainly out of order. A few steps back are the clock's, and tracking must see them."""
    stamps_ns, cells = read_table(path, columns, time_unit_ns, parse)
    rows = list(zip(stamps_ns, cells, strict=True))
    steps_back = sum(later < earlier for earlier, later in pairwise(stamps_ns))
    if steps_back > _SHUFFLED * len(rows):
        rows.sort(key=lambda row: row[0])
    elif steps_back:  # rows that were written again go beside their originals, or they would pass for a step
        places: dict[tuple, int] = {}
        rows.sort(key=lambda row: places.setdefault((row[0], *row[1]), len(places)))
    return rows


def read_imu(path: Path) -> list[ImuSample]:
    rows = _read_rows(path, _IMU_COLUMNS, NANOSECONDS, measured)
    return [ImuSample(stamp_ns, (wx, wy, wz), (ax, ay, az)) for stamp_ns, (wx, wy, wz, ax, ay, az) in rows]


def read_shots(listing: Path, images: Path, time_unit_ns: int) -> list[Shot]:
    rows, read = _read_rows(listing, _LISTING, time_unit_ns, str), partial(_read_frame, images, BitDepth())
    return [Shot(stamp_ns, partial(read, stamp_ns, name)) for stamp_ns, (name,) in rows]


def read_depth_shots(
    listing: Path, registration: Callable[[], Registration], units_per_m: float
) -> list[DepthShot]:
    rows = sorted(_read_rows(listing, _LISTING, SECONDS, str))
    read = partial(_read_depth, listing.parent, registration, units_per_m)
    return [DepthShot(stamp_ns, partial(read, stamp_ns, name)) for stamp_ns, (name,) in rows]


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
    folder: Path, registration: Callable[[], Registration], units_per_m: float, stamp_ns: int, name: str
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
