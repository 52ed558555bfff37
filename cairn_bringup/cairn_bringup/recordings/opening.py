"""Tells a recording's layout from the files in it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from cairn_bringup.recordings.bag_source import open_bag
from cairn_bringup.recordings.folders import open_euroc, open_tum
from cairn_bringup.recordings.one_clock import on_one_clock
from cairn_bringup.recordings.outside_poses import OutsidePoses
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.source import Source, check_rates
from cairn_bringup.recordings.storage.parts import METADATA, find_bags
from cairn_core.errors import InputError

Opener = Callable[[Path, Sequence[Path], ReadingSettings, bool], Source]


def open_recording(
    path: Path,
    calibration: Sequence[Path],
    poses: Path | None,
    settings: ReadingSettings,
    needs_imu: bool = True,
) -> Recording:
    """Whatever can be known to be wrong before reading the recording through is an InputError here."""
    if poses:
        return Recording(_as_recorded(path, calibration, settings, False), OutsidePoses(poses))
    return Recording(open_source(path, calibration, settings, needs_imu), None)


def open_source(
    path: Path, calibration: Sequence[Path], settings: ReadingSettings, needs_imu: bool = False
) -> Source:
    """Unchecked, and whether or not it has a calibration."""
    return on_one_clock(_as_recorded(path, calibration, settings, needs_imu))


def _as_recorded(
    path: Path, calibration: Sequence[Path], settings: ReadingSettings, needs_imu: bool
) -> Source:
    try:
        opener, root = _layout(path) or _refuse(path)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    source = opener(root, calibration, settings, needs_imu)
    check_rates(source.samples())
    return source


def _layout(path: Path) -> tuple[Opener, Path] | None:
    if (path / "mav0").is_dir():
        return open_euroc, path / "mav0"
    if any(path.glob("cam[0-9]*/data.csv")):
        return open_euroc, path
    if (path / "rgb.txt").is_file():
        return open_tum, path
    return (open_bag, path) if find_bags(path) or (path / METADATA).is_file() else None


def _refuse(path: Path) -> NoReturn:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    inside = sorted(path.iterdir()) if path.is_dir() else [path.parent]
    nearby = [other for other in inside if other.name != "__MACOSX" and _layout(other)]
    nearby += [
        other for other in path.absolute().parents if other.name == "mav0" or (other / "rgb.txt").is_file()
    ]
    hint = f", such as {nearby[0]}" if nearby else ""
    raise InputError(
        f"{path} is no recording. Name a bag (its folder, or a .mcap, .db3 or .bag file), "
        f"an EuRoC folder (with mav0) or a TUM folder (with rgb.txt){hint}."
    )
