"""A bag's files as rosbag2 and rosbag lay them out, which rosbags' writer does not in every way."""

import re
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import yaml
import zstandard
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import recording_makers as makers
from cairn_bringup.recordings.bag import Topic
from recording_makers import START_NS, TYPES

CHUNK_BYTES = 20_000
HUMBLE_TABLES = """
CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT NOT NULL);
CREATE TABLE metadata(id INTEGER PRIMARY KEY, metadata_version INTEGER NOT NULL, metadata TEXT NOT NULL);
CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
    serialization_format TEXT NOT NULL, offered_qos_profiles TEXT);
CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, timestamp INTEGER NOT NULL,
    data BLOB NOT NULL);
CREATE INDEX timestamp_idx ON messages (timestamp ASC);
INSERT INTO schema VALUES (3, 'humble');
"""


def records_of(topics):
    """What `Bag.messages` should give. No two are recorded at the same time."""
    records = [
        (Topic(name, message.__msgtype__), makers.recorded_ns(message) + rank, makers.serialized(message))
        for rank, (name, messages) in enumerate(topics.items())
        for message in messages
    ]
    return sorted(records, key=lambda record: record[1])


def noisy_flight(frames):
    """Frames of noise, so that a file is mostly frames however it is compressed."""
    rng = np.random.default_rng(0)
    pictures = rng.integers(1, 256, (frames, makers.HEIGHT, makers.WIDTH), np.uint8)
    return makers.rig_topics() | {
        "/camera/image_raw": [
            makers.image(picture, stamp_ns=stamp_ns)
            for picture, stamp_ns in zip(pictures, makers.frame_stamps(frames), strict=True)
        ],
        "/imu/data_raw": [makers.imu(START_NS + i * 25_000_000, gyro_x=i) for i in range(2 * frames)],
    }


def each_packed(records):
    return [(topic, time_ns, zstandard.compress(cdr)) for topic, time_ns, cdr in records]


def pack_file(path):
    """In a stream, so with no size in its header."""
    packed = path.with_name(f"{path.name}.zstd")
    with path.open("rb") as source, packed.open("wb") as target:
        zstandard.ZstdCompressor(1).copy_stream(source, target)
    path.unlink()
    return packed


def write_mcap(path, records, codec="NONE", indexed=True, encoding="cdr", **options):
    with makers.write(path, b"").open("wb") as file:
        indexes = IndexType.ALL if indexed else IndexType.NONE
        options = {"chunk_size": CHUNK_BYTES, "index_types": indexes} | options
        writer, channels = Writer(file, compression=CompressionType[codec], **options), {}
        writer.start("ros2")
        for topic, time_ns, data in records:
            if topic not in channels:
                schema = writer.register_schema(topic.msgtype, "unknown", b"")
                channels[topic] = writer.register_channel(topic.name, encoding, schema)
            writer.add_message(channels[topic], time_ns, data, time_ns)
        writer.finish()
    return path


def write_db3(path, records, page_bytes=4096):
    with closing(sqlite3.connect(makers.write(path, b""))) as db:
        db.executescript(f"PRAGMA page_size = {page_bytes}; PRAGMA synchronous = OFF; {HUMBLE_TABLES}")
        keys = {topic: key for key, topic in enumerate(dict.fromkeys(record[0] for record in records), 1)}
        db.executemany("INSERT INTO topics VALUES (?, ?, ?, 'cdr', '')", [(k, *t) for t, k in keys.items()])
        rows = [(keys[topic], time_ns, data) for topic, time_ns, data in records]
        db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
        db.commit()
    return path


@cache
def _ros1_types():
    types = get_typestore(Stores.ROS1_NOETIC)
    types.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    return types


def as_ros1(records):
    return [(topic, time_ns, bytes(TYPES.cdr_to_ros1(cdr, topic.msgtype))) for topic, time_ns, cdr in records]


def write_ros1(path, records, codec=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, connections = rosbag1.Writer(path), {}
    writer.chunk_threshold = CHUNK_BYTES
    if codec:
        writer.set_compression(writer.CompressionFormat[codec])
    with writer:
        for topic, time_ns, data in as_ros1(records):
            if topic not in connections:
                connections[topic] = writer.add_connection(*topic, typestore=_ros1_types())
            writer.write(connections[topic], time_ns, data)
    return path


def make_active(path):
    """As rosbag leaves it when it is killed: no index, and a last chunk whose two sizes are still zero."""
    data = bytearray(path.read_bytes())
    index_at = data.index(b"index_pos=") + 10
    data[index_at : index_at + 8] = bytes(8)
    size_at = list(re.finditer(b"\t\0\0\0size=", data))[-1].end()
    length = int.from_bytes(data[size_at + 4 : size_at + 8], "little")
    data[size_at : size_at + 8] = bytes(8)
    path.unlink()
    return makers.write(path.with_name(f"{path.name}.active"), bytes(data[: size_at + 8 + length]))


def write_metadata(folder, names, messages, **others):
    topic = {"name": "/any", "type": "std_msgs/msg/Empty", "serialization_format": "cdr"}
    values = {"version": 5, "storage_identifier": "sqlite3", "relative_file_paths": names}
    values |= {"topics_with_message_count": [{"topic_metadata": topic, "message_count": messages}]} | others
    return makers.write(folder / "metadata.yaml", yaml.safe_dump({"rosbag2_bagfile_information": values}))
