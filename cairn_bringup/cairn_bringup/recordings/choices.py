"""Among a bag's topics of one kind: the one that was named, or the options that would name each."""

import re
from collections.abc import Iterable

from cairn_bringup.recordings.bag import Bag, Topic
from cairn_core.errors import InputError


def without_transport(name: str) -> str:
    """A topic's name less what image_transport adds, and with the leading slash that ROS 1 may omit."""
    return re.sub("/(compressed|compressedDepth|zstd|theora|h264)$", "", "/" + name.strip("/"))


def named(bag: Bag, topics: list[Topic], setting: str, name: str) -> Topic:
    by_name = {topic.name.strip("/"): topic for topic in topics}
    for transport in ("", "/compressed", "/compressedDepth"):
        if topic := by_name.get(name.strip("/") + transport):
            return topic
    if silence := silences(first_named(bag.silent, [name])):
        raise InputError(f"The bag {bag.path} has no {setting} topic {name}. {silence[0]}")
    remedy = f"Choose one: {options(topics, setting)}" if topics else "It has none, so leave the setting out"
    raise InputError(f"The bag {bag.path} has no {setting} topic {name}. {remedy}.")


def first_named(topics: list[Topic], names: Iterable[str]) -> list[Topic]:
    """Every transport of the first name that any of them has."""
    for name in map(without_transport, names):
        if found := [topic for topic in topics if without_transport(topic.name) == name]:
            return found
    return []


def silences(topics: Iterable[Topic]) -> list[str]:
    return [
        f"{topic.name} was recorded, but holds no message: check that its driver streams, and that the "
        "recorder's quality of service matches."
        for topic in topics
    ]


def several(bag: Bag, topics: list[Topic], setting: str, what: str) -> InputError:
    return InputError(f"The bag {bag.path} has several {what}. Choose one: {options(topics, setting)}.")


def options(topics: list[Topic], setting: str) -> str:
    return " or ".join(f"--set reading.{setting}={topic.name}" for topic in topics)
