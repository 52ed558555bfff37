"""A stage's one settings class feeds its ROS parameters, YAML files, `--set` and the reference page."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from cairn_core.errors import InputError
from cairn_core.files import typed_path
from cairn_core.text import read_yaml

Settings = TypeVar("Settings")
Value = TypeVar("Value", int, float, str)

TOPIC_NAME = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def setting(default: Value, why: str, within: tuple[float, float] | None = None) -> Value:
    """A field of a frozen dataclass. Its name carries the unit; numbers state their range."""
    return dataclasses.field(default=default, metadata={"why": why, "within": within})


def configure(kind: type[Settings], stage: str, values: Mapping[str, Any]) -> Settings:
    """Build a stage's settings from values that users typed, as text or as numbers."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for name in sorted(values.keys() - fields.keys()):
        raise InputError(f"There is no setting {stage}.{name}. Use one of: {', '.join(fields)}.")
    return kind(**{name: _checked(fields[name], stage, value) for name, value in values.items()})


def read_configs(names: Sequence[str], profiles: Path) -> dict[str, dict[str, Any]]:
    """Files, or shipped profiles by name, also several with commas between them. Later ones win."""
    merged: dict[str, dict[str, Any]] = {}
    for listed in names:
        whole = os.path.isfile(typed_path(listed))  # noqa: PTH113 (it never raises)
        for name in filter(None, [listed] if whole else map(str.strip, listed.split(","))):
            for stage, values in read_config(_config_file(name, profiles)).items():
                merged.setdefault(stage, {}).update(values)
    return merged


def read_config(path: Path) -> dict[str, dict[str, Any]]:
    """A YAML file of `stage: {name: value}`."""
    config = read_yaml(path) or {}
    if not isinstance(config, dict) or not all(isinstance(v, dict | None) for v in config.values()):
        raise InputError(f"{path} is no settings file. Write each stage, with `name: value` lines under it.")
    return {str(stage): {str(k): v for k, v in (values or {}).items()} for stage, values in config.items()}


def _config_file(name: str, profiles: Path) -> Path:
    """A bare word is a profile, whatever lies in the working folder; `./word` is a file."""
    shipped = {path.stem: path for path in sorted(profiles.glob("*.yaml"))}
    if name in shipped:
        return shipped[name]
    if re.fullmatch(r"[\w-]+", name) and not os.path.isfile(name):  # noqa: PTH113
        known = f", or one of the profiles: {', '.join(shipped)}" if shipped else ""
        raise InputError(f"There is no profile or file called {name}. Name a settings file{known}.")
    return typed_path(name)


def _checked(field: dataclasses.Field, stage: str, given: Any) -> Any:
    if isinstance(field.default, str):
        return "" if given is None else str(given)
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
