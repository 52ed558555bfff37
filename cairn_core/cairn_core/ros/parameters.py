"""A node's ROS parameters. All are read once, at the start."""

import dataclasses
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from cairn_core.errors import InputError
from cairn_core.files import typed_path
from cairn_core.settings import Settings, configure, read_config

_STAGES = ("reading", "tracking", "depth", "fusion", "render")
_FRAMES = {"map": "map", "odom": "odom", "body": "cairn_body", "camera": "cairn_camera"}


def text(node: Node, name: str, default: str, why: str) -> str:
    value = declare(node, name, default, why)
    if not isinstance(value, str):
        raise InputError(
            f"The parameter {name} must be text, not {value!r}. Quote it, or begin a path with ./"
        )
    return value


def path(node: Node, name: str, default: str, why: str) -> Path:
    return typed_path(text(node, name, default, why))


def out(node: Node) -> Path:
    return path(node, "out", "cairn-scan", "The folder that the scan is written to.")


def calibration_files(node: Node) -> list[Path]:
    names = text(node, "calibration", "", "Calibration files, with commas between them.")
    return [typed_path(name) for name in names.split(",") if name]


def frame(node: Node, role: str) -> str:
    return text(node, f"{role}_frame", _FRAMES[role], f"The name of the {role} frame in TF.")


def settings(node: Node, kind: type[Settings], stage: str) -> Settings:
    """Each field becomes a parameter, which wins over the `config` file. Empty text means not given."""
    name = text(node, "config", "", "A settings file, as `cairn map --config` takes.")
    config = read_config(typed_path(name)) if name else {}
    for unknown in sorted(config.keys() - _STAGES):
        raise InputError(f"{name} names no stage of Cairn's: {unknown}. Use one of: {', '.join(_STAGES)}.")
    filed = configure(kind, stage, config.get(stage, {}))
    values = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        default = getattr(filed, field.name)
        given = declare(node, field.name, default, field.metadata["why"])
        values[field.name] = default if given == "" else given
    return configure(kind, stage, values)


def declare(node: Node, name: str, default: Any, why: str) -> Any:
    # Any type is let in, so that a wrong one gets our message, and 2 may stand for 2.0.
    descriptor = ParameterDescriptor(description=why, read_only=True, dynamic_typing=True)
    return node.declare_parameter(name, default, descriptor).value
