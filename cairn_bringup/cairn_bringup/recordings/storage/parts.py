"""Which files make up the bags at a path. They say all else themselves, so metadata.yaml is only a help."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path, PurePath
from typing import NamedTuple

import yaml

from cairn_bringup.recordings.storage.files import begins_as_a_bag

METADATA = "metadata.yaml"
# With --split, rosbag puts each part's own time before its number.
_NAME = re.compile(
    r"(?!\.)(?P<bag>.*?)((_?\d{4}(-\d\d){5})?_(?P<part>\d+))?\.(?P<format>mcap|db3|bag)(\.active)?(?P<zstd>\.zstd?)?",
    re.IGNORECASE,
)


class Parts(NamedTuple):
    path: Path  # what to call the bag
    files: list[Path]  # in order
    warnings: list[str]
    listed_messages: int | None = 0  # by metadata.yaml; None if there should be one, and is none


class _Name(NamedTuple):
    bag: str
    format: str
    part: int | None
    plain: str  # the file's name before it was compressed


def find_bags(path: Path) -> list[Parts]:
    """The bag that `path` is, or else those that it holds."""
    if path.is_dir():
        inside = (folder for folder in sorted(path.glob("[!.]*")) if folder.is_dir())
        return _in_folder(path) or [bag for folder in inside for bag in _in_folder(folder)]
    if not path.is_file():
        return []
    if path.name == METADATA:
        return _in_folder(path.parent)
    if not (_NAME.fullmatch(path.name) or begins_as_a_bag(path)):
        return []
    others = next((len(bag.files) - 1 for bag in _in_folder(path.parent) if path in bag.files), 0)
    alone = (
        f"{path.name} is one of {others + 1} parts of a bag. To read them all, name a folder with just them."
    )
    return [Parts(path, [path], [alone] * bool(others))]


def _in_folder(folder: Path) -> list[Parts]:
    listed, messages = _metadata(folder)
    files: dict[_Name, Path] = {}
    # A part that was being compressed or unpacked is there twice, and whole only in its first form.
    for file in sorted(folder.glob("*"), key=lambda file: (file.name not in listed, file.name)):
        if (name := _parse(file.name)) and file.is_file():
            files.setdefault(name, file)
    named = {name for name in map(_parse, listed) if name}
    series = _series(files, folder, named)
    if known := [name for names in series if named.intersection(names) for name in names]:
        lost = [name.plain for name in sorted(named - files.keys(), key=_order)]
        return [Parts(folder, [files[name] for name in known], _missing(lost), messages)]
    if len(series) > 1:
        return [Parts(files[names[0]], [files[name] for name in names], _gaps(names)) for names in series]
    return [
        Parts(
            folder, [files[name] for name in names], _gaps(names), 0 if names[0].format == "bag" else messages
        )
        for names in series
    ]


def _series(files: dict[_Name, Path], folder: Path, named: set[_Name]) -> list[list[_Name]]:
    """Numbered files are one bag if they count from 0 or carry its name; else they are separate flights."""
    groups = defaultdict(list)
    for name in sorted(files, key=_order):
        groups[name.bag, name.format, name.part is None].append(name)
    series = []
    for names in groups.values():
        once_each = len({name.part for name in names}) == len(names)
        own = names[0].part == 0 or names[0].bag == folder.resolve().name or named.intersection(names)
        series += [names] if once_each and own else [[name] for name in names]
    return series


def _parse(file_name: str) -> _Name | None:
    if not (match := _NAME.fullmatch(file_name)):
        return None
    part = int(match["part"]) if match["part"] else None
    return _Name(match["bag"], match["format"].lower(), part, file_name.removesuffix(match["zstd"] or ""))


def _order(name: _Name) -> tuple[str, int, str]:
    """Numbers count by their value, so that part2 comes before part10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.bag), name.part or 0, name.plain


def _gaps(names: list[_Name]) -> list[str]:
    numbers = [-1, *(name.part or 0 for name in names)] if len(names) > 1 else []
    gaps = [(before + 1, after - 1) for before, after in pairwise(numbers) if after > before + 1]
    return _missing(
        [f"part {first}" if first == last else f"parts {first} to {last}" for first, last in gaps]
    )


def _missing(lost: list[str]) -> list[str]:
    return [f"The bag lacks {', '.join(lost)}. The rest was read; copy it again to map it all."] * bool(lost)


def _metadata(folder: Path) -> tuple[list[str], int | None]:
    """The files' names, and the number of messages."""
    try:
        values = yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"]
        # Before version 4 the paths began with the folder's name.
        names = [PurePath(path).name for path in values["relative_file_paths"]]
        return names, sum(int(topic["message_count"]) for topic in values["topics_with_message_count"])
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        return [], None
