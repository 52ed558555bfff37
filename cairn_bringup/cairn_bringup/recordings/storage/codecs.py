"""Compressed chunks and messages, unpacked as far as they go and never past a given size."""

import bz2

import lz4.frame
import zstandard

from cairn_core.limits import MOST_MESSAGE_BYTES, check_message_bytes

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def unpack(codec: str, packed: bytes, most: int) -> bytes:
    """Raises ValueError for bytes that are wrong, but not for too few."""
    try:
        match codec:
            case "" | "none":
                return packed
            case "zstd":
                return zstandard.ZstdDecompressor().stream_reader(packed).read(most)
            case "lz4":
                return lz4.frame.LZ4FrameDecompressor().decompress(packed, most)
            case "bz2":
                return bz2.BZ2Decompressor().decompress(packed, most)
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise ValueError(error) from error
    raise ValueError(f"unknown codec {codec!r}")


def unpack_message(packed: bytes) -> bytes:
    """One that rosbag2 compressed by itself."""
    what = "A compressed message in the bag"
    try:
        stated = zstandard.frame_content_size(packed)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    check_message_bytes(stated, what)
    data = unpack("zstd", packed, stated if stated >= 0 else MOST_MESSAGE_BYTES + 1)
    check_message_bytes(len(data), what)
    return data
