"""What crosses the link, made small. A parcel is JSON whose values may be bytes; nothing in it is run."""

import dataclasses
import io
import json
import zlib
from typing import Any, NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.images import decode_resized, decompress
from cairn_core.measurements import GNSS, IMU, PRESSURE
from cairn_core.records import FRAME_POSE, OBSERVATION, DepthFrame, Key, Keyframe, Leg, ModelView

VERSION = 1

_MOST_BYTES = 64 << 20


class Coding(NamedTuple):
    most_pixels: int
    format: str
    options: tuple[int, ...]


# As many pixels as depth matches. At so few bytes WebP loses less than JPEG, but it flattens plaster.
PHOTO = Coding(420_000, ".jpg", (cv2.IMWRITE_JPEG_QUALITY, 55, cv2.IMWRITE_JPEG_OPTIMIZE, 1))
THRIFTY_PHOTO = Coding(420_000, ".webp", (cv2.IMWRITE_WEBP_QUALITY, 50))
GLIMPSE = Coding(50_000, ".webp", (cv2.IMWRITE_WEBP_QUALITY, 25))  # the live image, which is only looked at

_STORED_QUALITY = 92
_SURFACE_PIXELS = 20_000
_LEG = {"frames": FRAME_POSE, "imu": IMU, "gnss": GNSS, "pressure": PRESSURE}
# These columns hold far more digits than were measured, and the rest would be noise that does not compress.
_ROUNDED = {"gyro_rad_s": "f4", "accel_m_s2": "f4", "previous_from_body": "f4"}
_ROUNDED |= {"flow_px_s": "f2", "sharpness": "f2", "sigma_m": "f2"}


def pack(parcel: dict) -> bytes:
    blobs: list[bytes] = []

    def set_aside(blob: bytes) -> dict:
        blobs.append(blob)
        return {"$": len(blob)}

    text = json.dumps(parcel | {"version": VERSION}, default=set_aside, separators=(",", ":"))
    return zlib.compress(b"".join([text.encode(), b"\n", *blobs]))


def unpack(packed: bytes) -> dict:
    try:
        rest = io.BytesIO(zlib.decompressobj().decompress(packed, _MOST_BYTES))
        parcel = json.loads(rest.readline(), object_hook=lambda d: rest.read(d["$"]) if "$" in d else d)
        if parcel["version"] == VERSION:
            return parcel
    except (zlib.error, ValueError, KeyError, TypeError):
        pass
    raise InputError(
        "The other end of the link cannot be understood. Install the same Cairn on both machines."
    )


def planes(table: np.ndarray) -> bytes:
    """Each row's first byte, then each one's second: alike bytes lie together, and compress."""
    table = table.copy()
    for name in _ROUNDED.keys() & set(table.dtype.names or ()):
        with np.errstate(over="ignore"):
            table[name] = table[name].astype(_ROUNDED[name])
    return table.reshape(-1).view(np.uint8).reshape(-1, table.itemsize).T.tobytes()


def from_planes(packed: bytes, kind: Any) -> np.ndarray:
    return np.frombuffer(
        np.frombuffer(packed, np.uint8).reshape(np.dtype(kind).itemsize, -1).T.tobytes(), kind
    )


def pack_keyframe(keyframe: Keyframe, coding: Coding) -> dict:
    """Without its camera and mask, which the scan's notes hold."""
    lens = keyframe.camera.pinhole
    rgb = decode_resized(keyframe.photo, _size(lens), _size(lens, coding.most_pixels), colour=True)
    photo = cv2.imencode(coding.format, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), coding.options)[1]
    return {
        "key": [int(number) for number in keyframe.key],
        "stamp_ns": int(keyframe.stamp_ns),
        "photo": photo.tobytes(),
        "observations": planes(keyframe.observations),
        "depth": keyframe.depth,
    }


def unpack_keyframe(packed: dict, camera: Camera, mask: bytes = b"") -> Keyframe:
    photo, size = packed["photo"], _size(camera.pinhole)
    image = decompress(photo, cv2.IMREAD_COLOR)
    is_webp = photo.startswith(b"RIFF")
    if is_webp or image.shape[1::-1] != size:  # a scan holds JPEG, at its calibration's size
        image = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
        photo = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _STORED_QUALITY])[1].tobytes()
    observations = from_planes(packed["observations"], OBSERVATION)
    return Keyframe(
        Key(*packed["key"]), packed["stamp_ns"], camera, photo, observations, mask, packed["depth"]
    )


def pack_leg(leg: Leg) -> dict:
    tables = {name: planes(getattr(leg, name)) for name in _LEG}
    return tables | {
        "motion": leg.motion.tolist(),
        "time_offset_s": leg.time_offset_s,
        "at_rest": leg.at_rest,
    }


def unpack_leg(packed: dict) -> Leg:
    tables: dict = {name: from_planes(packed[name], kind) for name, kind in _LEG.items()}
    tables["motion"] = np.array(packed["motion"])
    return Leg(**packed | tables)


def pack_surface(surface: DepthFrame | ModelView) -> dict:
    """Coarse depth and sigma, which is all that tracking reads of either."""
    view, step = surface.view, 1 + int((surface.depth_m.size / _SURFACE_PIXELS) ** 0.5 - 1e-9)
    images = np.array([surface.depth_m[::step, ::step], surface.sigma_m[::step, ::step]], np.float16)
    lens = Pinhole(*images.shape[:0:-1], *(value / step for value in (view.fx, view.fy, view.cx, view.cy)))
    return {"key": [int(n) for n in surface.key], "view": dataclasses.astuple(lens), "images": planes(images)}


def unpack_surface(packed: dict) -> tuple[Key, Pinhole, np.ndarray, np.ndarray]:
    view = Pinhole(*packed["view"])
    images = from_planes(packed["images"], np.float16).reshape(2, view.height, view.width).astype(np.float32)
    return Key(*packed["key"]), view, images[0], images[1]


def _size(lens: Pinhole, most_pixels: float = np.inf) -> tuple[int, int]:
    shrink = min(1.0, (most_pixels / (lens.width * lens.height)) ** 0.5)
    return round(lens.width * shrink), round(lens.height * shrink)
