"""Distances that were taped on the building. The first sets the scale of an export; the others check it."""

import re
import unicodedata
from dataclasses import astuple, dataclass

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import invert, transform_points
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan

_UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
_UNIT_NAMES = {"cm": "centimetres", "mm": "millimetres", "ft": "feet", "in": "inches"}
_NUMBER = r"(\d+(?:[.,]\d*)?|[.,]\d+)"
_KEYS = "keyframes", "ends_camera_m", "taped_m"  # in the note
_PLAUSIBLE = 0.05  # the share by which a map's scale may well be off
_SHORT_M = 3.0  # a centimetre's slip in picking is then a third of a percent


@dataclass(frozen=True)
class Tape:
    """Each end hangs from a keyframe, so it stays on its spot when the scan is resumed or finished again."""

    keyframes: list[int]  # two
    ends_camera_m: list[list[float]]
    taped_m: float

    @staticmethod
    def between(ends_map_m: np.ndarray, taped_m: float, poses: KeyframePoses) -> "Tape":
        """From two points of the main segment."""
        hosts, ends = zip(*(hang(end, poses) for end in ends_map_m), strict=True)
        return Tape(list(hosts), list(ends), taped_m)

    def is_on_main(self, poses: KeyframePoses) -> bool:
        """A longer flight that was never joined to its own has another frame."""
        return all(poses.lists(keyframe, poses.main_segment()) for keyframe in self.keyframes)

    def ends_map_m(self, poses: KeyframePoses) -> np.ndarray:
        cameras = poses.map_from_camera[self.keyframes]
        return np.array([*map(transform_points, cameras, np.array(self.ends_camera_m))])

    def mapped_m(self, poses: KeyframePoses) -> float:
        return float(np.linalg.norm(np.subtract(*self.ends_map_m(poses))))


def hang(point_map_m: np.ndarray, poses: KeyframePoses) -> tuple[int, list[float]]:
    """The main segment's nearest keyframe, and the point in its camera's frame."""
    members = np.flatnonzero(poses.segments == poses.main_segment())
    host = members[np.linalg.norm(point_map_m - poses.map_from_camera[members, :3, 3], axis=1).argmin()]
    return int(host), transform_points(invert(poses.map_from_camera[host]), point_map_m).tolist()


def taped_scale(tapes: list[Tape], poses: KeyframePoses) -> float:
    """True metres for each of the map's."""
    return tapes[0].taped_m / max(tapes[0].mapped_m(poses), 1e-6) if tapes else 1.0


def typed_length_m(text: str) -> float:
    """As people type it: `12.4`, `12,40 m`, `1240 cm` or `40' 8"`."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("\u2032\u2032", '"')
    plain = re.sub('[\u201d"]|inch(es)?', "in", re.sub("[\u2019\u2032']|feet|foot", "ft", plain))
    plain = re.sub("met(re|er)s?", "m", plain).strip()
    length_m = 0.0
    if match := re.fullmatch(rf"{_NUMBER}\s*({'|'.join(_UNITS_M)})?", plain):
        length_m = float(match[1].replace(",", ".")) * _UNITS_M[match[2] or "m"]
    elif match := re.fullmatch(rf"(\d+)\s*ft[\s-]*{_NUMBER}\s*(in)?", plain):
        length_m = float(match[1]) * _UNITS_M["ft"] + float(match[2].replace(",", ".")) * _UNITS_M["in"]
    if not 0 < length_m < 1e6:
        raise InputError(
            f"Cannot read {text[:40]!r} as a length. Type metres, like 12.40, or add cm, mm or ft."
        )
    return length_m


def doubt(taped_m: float, mapped_m: float, sets_scale: bool) -> str:
    """Why that tape may be a mistake, if it may."""
    if abs(taped_m / mapped_m - 1) > _PLAUSIBLE:
        sentence = f"The tape says {taped_m:g} m, but the map has {mapped_m:.2f} m between those points."
        for unit, name in _UNIT_NAMES.items():
            if abs(taped_m * _UNITS_M[unit] / mapped_m - 1) <= _PLAUSIBLE:
                return f"{sentence} If you meant {name}, type {taped_m:g}{unit}."
        return f"{sentence} Check the number and both points."
    if sets_scale and taped_m < _SHORT_M:
        return f"Over {taped_m:g} m, a slip of 1 cm puts the map {1 / taped_m:.1f} % out. Tape a longer one."
    return ""


def read_tapes(scan: Scan) -> list[Tape]:
    return [Tape(*(note[key] for key in _KEYS)) for note in scan.note("tapes", [])]


def write_tapes(scan: Scan, tapes: list[Tape]) -> None:
    scan.set_note("tapes", [dict(zip(_KEYS, astuple(tape), strict=True)) for tape in tapes])
