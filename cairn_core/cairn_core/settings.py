"""A stage's one settings class feeds its ROS parameters, YAML files, `--set` and the reference page."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from cairn_core.errors import InputError
from cairn_core.text import read_yaml

Settings = TypeVar("Settings")
Value = TypeVar("Value", int, float, str)


def setting(default: Value, why: str, within: tuple[float, float] | None = None) -> Value:
    """A field of a frozen dataclass. Its name carries the unit; numbers state their range."""
    return dataclasses.field(default=default, metadata={"why": why, "within": within})


def configure(kind: type[Settings], stage: str, values: Mapping[str, Any]) -> Settings:
    """Build a stage's settings from values that users typed, as text or as numbers."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for name in sorted(values.keys() - fields.keys()):
        raise InputError(f"There is no setting {stage}.{name}. Use one of: {', '.join(fields)}.")
    return kind(**{name: _checked(fields[name], stage, value) for name, value in values.items()})


def read_config(path: Path) -> dict[str, dict[str, Any]]:
    """A YAML file of `stage: {name: value}`."""
    config = read_yaml(path) or {}
    if not isinstance(config, dict) or not all(isinstance(v, dict | None) for v in config.values()):
        raise InputError(f"{path} is no settings file. Write each stage, with `name: value` lines under it.")
    return {str(stage): {str(k): v for k, v in (values or {}).items()} for stage, values in config.items()}


def _checked(field: dataclasses.Field, stage: str, given: Any) -> Any:
    if isinstance(field.default, str):
        return str(given)
    low, high = field.metadata["within"]
    whole = isinstance(field.default, int)
    try:
        value = int(str(given)) if whole else float(given)
        if low <= value <= high:
            return value
    except (TypeError, ValueError):
        pass
    number = "a whole number" if whole else "a number"
    raise InputError(f"{stage}.{field.name} cannot be {given!r}. Give {number} from {low} to {high}.")
