"""A node's ROS parameters. All are read once, at the start."""

import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from cairn_core.errors import InputError
from cairn_core.files import typed_path
from cairn_core.settings import TOPIC_NAME, Settings, configure, listed, read_configs, tidy_name

# The package is looked for, not imported: it lies above this one.
_BRINGUP = importlib.util.find_spec("cairn_bringup")
_PROFILES = Path(_BRINGUP.origin).parent / "share/config" if _BRINGUP and _BRINGUP.origin else Path("config")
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
    return [typed_path(name) for name in listed(names)]


def frame(node: Node, role: str) -> str:
    return text(node, f"{role}_frame", _FRAMES[role], f"The name of the {role} frame in TF.")


def remapped(node: Node, topic: str) -> bool:
    return node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)


def rig_topic(node: Node, topic: str) -> str:
    """The full name that a remapping, or else `config`, gives one of the rig's topics; "none"; or ""."""
    if remapped(node, topic):
        return node.resolve_topic_name(topic)
    name = tidy_name(str(_config(node).get("reading", {}).get(topic.removesuffix("_image"), "")))
    if name not in ("", "none") and not TOPIC_NAME.fullmatch(name):
        raise InputError(f"{name!r} in the settings is no topic name. Give one like /rig/{topic}.")
    return name if name in ("", "none") else "/" + name.lstrip("/")


def rig_topics(node: Node, topic: str) -> list[str]:
    """Where to look for it. The node's own name comes last: a replay plays there, whatever the settings."""
    named = rig_topic(node, topic)
    return list(dict.fromkeys([named] * named.startswith("/") + [node.resolve_topic_name(topic)]))


def settings(node: Node, kind: type[Settings], stage: str) -> Settings:
    """Each field becomes a parameter, which wins over `config`. Empty text means not given."""
    defaults = configure(kind, stage, _config(node).get(stage, {}))
    values = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        default = getattr(defaults, field.name)
        given = declare(node, field.name, default, field.metadata["why"])
        values[field.name] = default if given == "" else given
    return configure(kind, stage, values)


def _config(node: Node) -> dict[str, dict[str, Any]]:
    names = text(node, "config", "", "Settings files or profiles, with commas between them.")
    return read_configs([names], _PROFILES)


def declare(node: Node, name: str, default: Any, why: str) -> Any:
    if node.has_parameter(name):
        return node.get_parameter(name).value
    # Any type is let in, so that a wrong one gets our message, and 2 may stand for 2.0.
    descriptor = ParameterDescriptor(description=why, read_only=True, dynamic_typing=True)
    return node.declare_parameter(name, default, descriptor).value
