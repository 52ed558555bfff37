"""Parts of a recording, each on a clock of its own, as two batteries would leave them."""

import shutil
import struct
from decimal import Decimal

from rosbags.rosbag2 import Reader, Writer

_STAMP = struct.Struct("<iI")  # a header's, after the four bytes that begin any CDR message


def cut(recording, out, start_s, end_s, shift_s=0, without=()):
    """Of a ROS 2 bag, an EuRoC folder or a TUM folder. Times count from its start; `shift_s` is whole."""
    if (recording / "metadata.yaml").exists():
        _cut_bag(recording, out, start_s * 1e9, end_s * 1e9, shift_s, without)
        return out
    lists = [*recording.glob("mav0/*/data.csv"), *recording.glob("rgb.txt"), *recording.glob("depth.txt")]
    shutil.copytree(recording, out, copy_function=lambda source, copy: out.joinpath(copy).symlink_to(source))
    unit, gap = (10**9, ",") if lists[0].suffix == ".csv" else (1, " ")
    first = min(_rows(path, gap)[0][0] for path in lists)
    for path in [*lists, *recording.glob("truth.tum")]:
        (copy := out / path.relative_to(recording)).unlink()
        own_unit, own_gap = (1, " ") if path.suffix == ".tum" else (unit, gap)
        rows = [(stamp / own_unit - first / unit, stamp, rest) for stamp, rest in _rows(path, own_gap)]
        kept = [(stamp + shift_s * own_unit, rest) for at_s, stamp, rest in rows if start_s <= at_s < end_s]
        copy.write_text("".join(f"{stamp}{own_gap}{rest}\n" for stamp, rest in kept))
    return out


def _rows(path, gap):
    lines = [line.split(gap, 1) for line in path.read_text().splitlines() if not line.startswith("#")]
    return [(Decimal(stamp), rest) for stamp, rest in lines]


def _cut_bag(bag, out, start_ns, end_ns, shift_s, without):
    with Reader(bag) as reader, Writer(out, version=9) as writer:
        topics = [topic for topic in reader.connections if topic.topic not in without]
        copies = {
            t.id: writer.add_connection(t.topic, t.msgtype, msgdef=t.msgdef.data, rihs01=t.digest)
            for t in topics
        }
        for topic, logged_ns, cdr in reader.messages(topics):
            if topic.topic == "/tf_static":
                writer.write(copies[topic.id], reader.start_time + int(start_ns) + shift_s * 10**9, cdr)
            elif start_ns <= logged_ns - reader.start_time < end_ns:
                shifted, (seconds, nanoseconds) = bytearray(cdr), _STAMP.unpack_from(cdr, 4)
                _STAMP.pack_into(shifted, 4, seconds + shift_s, nanoseconds)
                writer.write(copies[topic.id], logged_ns + shift_s * 10**9, bytes(shifted))
