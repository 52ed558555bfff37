"""Reads the part of `ros2 launch`'s YAML that Cairn's launch files use."""

import os
import re
import shutil
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import yaml

from cairn_bringup import SHARE
from cairn_bringup.dds import confined
from cairn_core.errors import InputError
from cairn_core.settings import TOPIC_NAME

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_INDEX = "share/ament_index/resource_index/packages"
_REMEDIES = {
    "rviz2": "Install ros-jazzy-rviz2 and source ROS, or run it on another machine, as docs/ros.md shows.",
    "camera_ros": "Build camera_ros with Raspberry Pi's libcamera and source it; see docs/first_flight.md.",
}


@dataclass(frozen=True)
class Program:
    name: str
    command: list[str]  # ends within --ros-args
    environment: dict[str, str]
    parameters: dict[str, object]
    essential: bool  # the others end when it does
    respawn: bool  # it is started again if it ends


def read_launch(name: str, arguments: list[str]) -> list[Program]:
    files = {path.name.partition(".")[0]: path for path in sorted(SHARE.glob("launch/*.launch.yaml"))}
    if not (file := files.get(name.removesuffix(".launch.yaml"))):
        raise InputError(f"There is no launch file called {name}. Use one of: {', '.join(files)}.")
    given = {}
    for argument in arguments:
        key, _, value = argument.partition(":=")
        given[key] = value
        if not key or not value:
            raise InputError(f"Cannot read the argument {argument}. Write it as name:=value.")
    reader = _Reader(dict(given))
    reader.read(file)
    for unknown in sorted(given.keys() - reader.declared):
        raise InputError(
            f"{name} has no argument {unknown}. Use one of: {', '.join(sorted(reader.declared))}."
        )
    return reader.programs


class _Reader:
    def __init__(self, values: dict[str, str]):
        self.declared: set[str] = set()  # the arguments that a user may give
        self._fixed: set[str] = set()  # those that an including file gives
        self.programs: list[Program] = []
        self._values, self._environment = values, dict(os.environ)
        self._anonymous = f"cairn_{uuid.uuid4().hex}"

    def read(self, file: Path) -> None:
        for entry in yaml.safe_load(file.read_text())["launch"]:
            ((action, fields),) = entry.items()
            if self._holds(fields.get("if", "true")) and not self._holds(fields.get("unless", "false")):
                getattr(self, f"_{action}")(fields)

    def _arg(self, fields: dict) -> None:
        name = fields["name"]
        if name not in self._fixed:
            self.declared.add(name)
        if name not in self._values:
            if "default" not in fields:
                raise InputError(f"The argument {name}:= is missing. {fields['description']}")
            self._values[name] = self._text(fields["default"])

    def _let(self, fields: dict) -> None:
        self._values[fields["name"]] = self._text(fields["value"])

    def _set_env(self, fields: dict) -> None:
        self._environment[fields["name"]] = self._text(fields["value"])

    def _include(self, fields: dict) -> None:
        for argument in fields.get("arg", []):
            self._let(argument)
            self._fixed.add(argument["name"])
        # Those in Python only hand dds.py and restarts.py to `ros2 launch`.
        if (file := Path(self._text(fields["file"]))).suffix != ".py":
            self.read(file)

    def _node(self, fields: dict) -> None:
        words = re.findall(r"(?:\$\(.*?\)|\S)+", fields.get("args", ""))
        command = [*_executable(fields["pkg"], fields["exec"]), *map(self._text, words), "--ros-args"]
        command += ["-r", f"__ns:=/{fields.get('namespace', '')}"]
        for remap in fields.get("remap", []):
            if not TOPIC_NAME.fullmatch(topic := self._text(remap["to"])):
                raise InputError(
                    f"{topic!r} is no topic name. Give one like {remap['from']}:=/rig/{remap['from']}."
                )
            command += ["-r", f"{remap['from']}:={topic}"]
        parameters = {param["name"]: self._value(param) for param in fields.get("param", [])}
        ending = fields.get("on_exit") == "shutdown", self._holds(fields.get("respawn", "false"))
        self.programs.append(
            Program(fields["exec"], command, confined(self._environment), parameters, *ending)
        )

    def _value(self, param: dict) -> object:
        if not isinstance(param["value"], str):
            return param["value"]
        text = self._text(param["value"])
        try:
            return text if param.get("type") == "str" else yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise InputError(
                f"{param['name']}:= cannot be {text!r}. Give a number, true or false."
            ) from error

    def _text(self, template: str) -> str:
        known = {f"var {name}": value for name, value in self._values.items()}
        known["find-pkg-share cairn_bringup"] = str(SHARE)
        known["anon cairn"] = self._anonymous
        return re.sub(r"\$\((.*?)\)", lambda match: known[match[1]], template)

    def _holds(self, condition: str) -> bool:
        if (word := self._text(condition).lower()) not in _TRUTH:
            raise InputError(
                f"{condition.removeprefix('$(var ')[:-1]}:= cannot be {word!r}. Give true or false."
            )
        return _TRUTH[word]


def _executable(package: str, name: str) -> list[str]:
    if package.startswith("cairn_"):
        # A stage's one node is in its node.py, and page_node in cairn_bringup/page/node.py.
        within = f"{package}.{name.removesuffix('_node')}" if package == "cairn_bringup" else package
        return [sys.executable, "-P", "-m", f"{within}.node"]
    prefixes = map(Path, filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)))
    folders = [prefix / "lib" / package for prefix in prefixes if (prefix / _INDEX / package).exists()]
    if not (program := shutil.which(name, path=os.pathsep.join(map(str, [*folders, *os.get_exec_path()])))):
        remedy = _REMEDIES.get(package, f"Install ros-jazzy-{package.replace('_', '-')}, and source ROS.")
        raise InputError(f"{name} is not installed, or not sourced. {remedy}")
    return [program]
