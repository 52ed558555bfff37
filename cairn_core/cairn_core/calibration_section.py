"""A mapping in a calibration file, whose values are checked as they are taken."""

import re
from typing import Any

import numpy as np

from cairn_core.calibration_checks import checked_pose
from cairn_core.errors import InputError
from cairn_core.geometry import Pose
from cairn_core.text import number


class Section:
    """Keys match whatever their case and underscores, so that `cameraMatrix` is `camera_matrix`."""

    def __init__(self, source: str, values: Any):
        self.source = source
        given = values.items() if isinstance(values, dict) else ()
        self._values = {_folded(key): value for key, value in given if value != ""}

    def __contains__(self, key: str) -> bool:
        return _folded(key) in self._values

    def first(self, *keys: str) -> str:
        """Of the names that programs have for one thing, the one that is here, or else the first."""
        return next((key for key in keys if key in self), keys[0])

    def under(self, key: str) -> "Section":
        return Section(f"{self.source} ({key})", self._values.get(_folded(key)))

    def numbered(self, prefix: str) -> dict[str, "Section"]:
        """cam0, cam1 and so on. Each also has what stands outside them, such as a line added at the end."""
        names = [key for key, value in self._values.items() if isinstance(value, dict)]
        return {
            name: Section(f"{self.source} ({name})", self.under(name)._values | self._values)
            for name in sorted(names)
            if re.fullmatch(prefix + r"\d+", name)
        }

    def text(self, key: str, default: str = "") -> str:
        return str(self._values.get(_folded(key), default)).strip()

    def word(self, key: str, default: str = "") -> str:
        return self.text(key, default).lower()

    def numbers(self, key: str, count: int | None = None) -> np.ndarray:
        """Flat, from a number, a list, a list of rows, or a matrix with `data`."""
        if key not in self:
            raise InputError(f"{self.source} has no {key}. Add it, or calibrate again.")
        value = self._values[_folded(key)]
        cells = _flat(value.get("data", "") if isinstance(value, dict) else value)
        wanted = "a number" if count == 1 else f"{count or 'a list of'} numbers"
        try:
            if count not in (None, len(cells)):
                raise ValueError(f"it has {len(cells)} values")
            return np.array([number(cell) for cell in cells])
        except ValueError as error:
            raise InputError(
                f"{key} in {self.source}: {error}. Give {wanted}, with decimal points."
            ) from error

    def number(self, key: str) -> float:
        return float(self.numbers(key, 1)[0])

    def pose(self, key: str) -> Pose:
        return checked_pose(f"{key} in {self.source}", self.numbers(key, 16).reshape(4, 4))


def _folded(key: str) -> str:
    return re.sub(r"[\s_]", "", key).lower()


def _flat(value: Any) -> list[str]:
    return [cell for item in value for cell in _flat(item)] if isinstance(value, list) else [str(value)]
