"""A ROS 2 bag in MCAP that is readable at every moment: each batch is a chunk with a checksum, synced."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from mcap.writer import CompressionType, Writer

from cairn_bringup.recordings.bag import Record, Topic, message_types
from cairn_core.errors import InputError
from cairn_core.files import replacing, sync

_VERSION = 8  # of rosbag2's metadata; Humble's and Jazzy's players both read its quality of service
_FOR_EVER = {"sec": 9223372036, "nsec": 854775807}


def new_folder(wanted: Path) -> Path:
    """Makes `wanted`, or if that exists, the first of `wanted-2`, `wanted-3`... that does not."""
    wanted = Path(os.path.abspath(wanted))  # noqa: PTH100 (links are to stay as typed)
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            folder = Path(f"{wanted}-{number}") if number > 1 else wanted
            with suppress(FileExistsError):
                folder.mkdir()
                break
    except OSError as error:
        raise InputError(f"Cannot record to {wanted}: {error.strerror}. Choose another bag:=.") from error
    return folder


class BagWriter:
    """Every method may wait for the card, and raise OSError."""

    def __init__(self, folder: Path):
        self._path = folder / f"{folder.name}_0.mcap"
        self._file = self._path.open("xb")
        self._mcap = Writer(self._file, compression=CompressionType.NONE)  # JPEG would not shrink
        self._mcap.start("ros2")
        self._mcap.add_metadata("rosbag2", {"serialized_metadata": yaml.safe_dump(self._bare_metadata())})
        self._channels: dict[Topic, tuple[int, str]] = {}
        self._counts = Counter[Topic]()
        self._span_ns: list[int] = []
        for directory in (folder, folder.parent):  # or a power cut could take the file's name
            sync(directory)

    def announce(self, topic: Topic, latched: bool) -> None:
        definition = message_types().generate_msgdef(topic.msgtype, ros_version=2)[0]
        schema = self._mcap.register_schema(topic.msgtype, "ros2msg", definition.encode())
        offer = _offer(latched)
        channel = self._mcap.register_channel(topic.name, "cdr", schema, {"offered_qos_profiles": offer})
        self._channels[topic] = channel, offer

    def write(self, records: Iterable[Record]) -> None:
        for topic, time_ns, cdr in records:
            self._mcap.add_message(self._channels[topic][0], time_ns, cdr, time_ns)
            self._counts[topic] += 1
            self._span_ns = [*(self._span_ns[:1] or [time_ns]), time_ns]
        self._sync()

    def close(self) -> None:
        with self._file:
            self._mcap.finish()
            self._sync()
        with replacing(self._path.with_name("metadata.yaml")) as partial:
            partial.write_text(yaml.safe_dump({"rosbag2_bagfile_information": self._metadata()}))

    def _sync(self) -> None:
        self._mcap.flush()
        os.fdatasync(self._file.fileno())

    def _metadata(self) -> dict[str, Any]:
        topics = [
            {
                "message_count": self._counts[topic],
                "topic_metadata": {
                    "name": topic.name,
                    "type": topic.msgtype,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": offer,
                    "type_description_hash": "",
                },
            }
            for topic, (_, offer) in self._channels.items()
        ]
        bare = self._bare_metadata(self._counts.total(), *self._span_ns)
        return bare | {"topics_with_message_count": topics}

    def _bare_metadata(self, messages: int = 0, first_ns: int = 0, last_ns: int = 0) -> dict[str, Any]:
        def extent() -> dict[str, Any]:
            return {
                "starting_time": {"nanoseconds_since_epoch": first_ns},
                "duration": {"nanoseconds": last_ns - first_ns},
                "message_count": messages,
            }

        return extent() | {
            "version": _VERSION,
            "storage_identifier": "mcap",
            "topics_with_message_count": [],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [extent() | {"path": self._path.name}],
            "custom_data": {},
            "ros_distro": "jazzy",
        }


def _offer(latched: bool) -> str:
    """How `ros2 bag play` is to offer a topic: reliable, which suits every subscriber."""
    terms: dict[str, Any] = {"history": 1, "depth": 100, "reliability": 1, "durability": 1 if latched else 2}
    terms |= {name: dict(_FOR_EVER) for name in ("deadline", "lifespan", "liveliness_lease_duration")}
    return yaml.safe_dump([terms | {"liveliness": 1, "avoid_ros_namespace_conventions": False}])
