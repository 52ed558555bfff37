"""A stage's one settings class feeds its ROS parameters, YAML files, `--set` and the reference page."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from cairn_core.errors import InputError
from cairn_core.files import typed_path
from cairn_core.text import may_be_thousands, number, read_text
from cairn_core.yaml_text import parse_yaml

Settings = TypeVar("Settings")
Value = TypeVar("Value", int, float, str)
Given = dict[str, dict[str, Any]]  # what users typed, by stage and name

STAGES = ("reading", "tracking", "depth", "fusion", "render")
TOPIC_NAME = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)

_KEYWORDS = ("none", "auto", "cpu", "vulkan")


def setting(default: Value, why: str, within: tuple[float, float] | None = None) -> Value:
    """A field of a frozen dataclass. Its name carries the unit; numbers state their range."""
    return dataclasses.field(default=default, metadata={"why": why, "within": within})


def configure(kind: type[Settings], stage: str, values: Mapping[str, Any]) -> Settings:
    """Build a stage's settings from values that users typed, as text or as numbers."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for name in sorted(values.keys() - fields.keys()):
        raise InputError(f"There is no setting {stage}.{name}. Use one of: {', '.join(fields)}.")
    return kind(**{name: _checked(fields[name], stage, value) for name, value in values.items()})


def read_configs(names: Sequence[str], profiles: Path, assignments: Sequence[str] = ()) -> Given:
    """Files, or shipped profiles by name, and then `stage.name=value`. Later ones win."""
    given: Given = {}
    for name in (name for text in names for name in listed(text)):
        path = _config_file(name, profiles)
        for key, value in _entries(path).items():
            _assign(given, key, value, str(path))
    for assignment in assignments:
        if not (parts := re.fullmatch(r"([^=:]+\.[^=:]+):?=\s*([\"']?)(.*)\2", assignment.strip())):
            raise InputError(f"Cannot read --set {assignment}. Write it as stage.name=value.")
        _assign(given, parts[1], parts[3], "--set")
    return given


def listed(text: str) -> list[str]:
    """Files with commas between them, unless there is one of that whole name."""
    whole = os.path.isfile(typed_path(text))  # noqa: PTH113 (it never raises)
    return [text] if whole else [name for name in map(str.strip, text.split(",")) if name]


def tidy_name(text: str) -> str:
    """A keyword counts in any case; the name of a file or a topic keeps its own."""
    return text.strip().lower() if text.strip().lower() in _KEYWORDS else text.strip()


def _entries(path: Path) -> dict[str, Any]:
    """By `stage.name`, from a YAML file that has the names under their stage, or is written that way."""
    config = parse_yaml(read_text(path), str(path))
    if not isinstance(config, dict):
        raise InputError(f"{path} is no settings file. Write each stage, with `name: value` lines under it.")
    entries: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            entries |= {f"{key}.{name}": each for name, each in value.items()}
        elif "." in key:
            entries[key] = value
        elif value:
            raise InputError(
                f"{path} has `{key[:40]}: {str(value)[:40]}` where a stage belongs. Write each stage, with "
                "indented `name: value` lines under it, and a space after each colon."
            )
    return entries


def _assign(given: Given, key: str, value: Any, source: str) -> None:
    stage, _, name = key.strip().lower().replace("-", "_").partition(".")
    if stage not in STAGES:
        raise InputError(
            f"There is no stage called {stage!r}, as in {source}. Use one of: {', '.join(STAGES)}."
        )
    given.setdefault(stage, {})[name] = value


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
    text, refusal = str(given).strip(), f"{stage}.{field.name} cannot be {str(given)[:80]!r}."
    if isinstance(field.default, str):
        if isinstance(given, list | dict):
            raise InputError(f"{refusal} Give one name, with no brackets.")
        return tidy_name(text)
    (low, high), whole = field.metadata["within"], isinstance(field.default, int)
    fitting = []
    with suppress(ValueError):
        readings = [number(text)]
        # A float that Python wrote is no one's way of writing thousands.
        if may_be_thousands(text) and isinstance(given, str) and (whole or "," in text):
            readings.append(round(1000 * readings[0]))
        fitting = [value for value in readings if low <= value <= high and not (whole and value % 1)]
    if len(fitting) == 1:
        return int(fitting[0]) if whole else float(fitting[0])
    if fitting:
        raise InputError(f"{refusal} Write {fitting[0]:g} or {fitting[1]:g}, whichever you mean.")
    raise InputError(f"{refusal} Give {'a whole number' if whole else 'a number'} from {low} to {high}.")
