"""The notes of a scan, as format 1 fixes them. These names are the file's, whatever the code calls things.

A note is checked when it is read. Notes and keys that are not listed here are kept, and not looked at.
"""

import json
from dataclasses import astuple
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
from msgspec import Meta

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import pose_from_row, row_from_pose
from cairn_core.limits import check_pixels
from cairn_core.rig import ImuNoise, Rig

# Bounds lie far beyond any flight. They keep out NaN, and sizes that would fill the memory.
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Count = Annotated[int, Meta(ge=0, le=1 << 53)]
Index = Annotated[int, Meta(ge=0, le=1 << 22)]  # of a keyframe, a segment or a run
Stamp = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Offset = Annotated[float, Meta(ge=-4e9, le=4e9)]  # seconds between two clocks
Place = tuple[Number, Number, Number]
PoseRow = tuple[Number, Number, Number, Number, Number, Number, Number]
_Side = Annotated[int, Meta(ge=1, le=65_535)]
_Focal = Annotated[float, Meta(ge=1, le=1e7)]
_Small = Annotated[float, Meta(gt=-1e3, lt=1e3)]
_Growth = Annotated[float, Meta(gt=-1, lt=1e3)]
_Corrections = tuple[_Small, _Growth, _Small, _Small, _Small, _Small]  # see cairn_tracking/corrections.py


class _Pinhole(TypedDict):
    width: _Side
    height: _Side
    fx: _Focal
    fy: _Focal
    cx: Number
    cy: Number


class CameraNote(TypedDict):
    pinhole: _Pinhole
    model: Literal["radtan", "equidistant"]
    distortion: list[Number]
    readout_s: _Small


class _ImuNoise(TypedDict):
    gyro_rad_s_rthz: Amount
    accel_m_s2_rthz: Amount
    gyro_walk_rad_s2_rthz: Amount
    accel_walk_m_s3_rthz: Amount


class _Rig(TypedDict):
    camera: CameraNote
    body_from_camera: PoseRow
    imu_noise: _ImuNoise
    time_offset_s: Offset
    has_imu: bool
    has_depth: bool


class _Flight(TypedDict):
    duration_s: Number
    frames: Count
    frames_dropped: Count
    imu_samples: Count
    time_offset_s: Offset
    corrections: _Corrections
    imu_noise: _ImuNoise | None
    depth_noise: Amount
    loops: Count
    outside_poses: bool
    warnings: list[str]
    advice: str
    epoch_ns: NotRequired[Stamp]
    fault: NotRequired[str]
    began_ns: NotRequired[Stamp | None]
    loop_ends: NotRequired[list[tuple[Index, Index]]]
    ambiguous: NotRequired[bool]
    first_keyframe: NotRequired[Index]
    shift_ns: NotRequired[Annotated[int, Meta(ge=-(1 << 62), le=1 << 62)]]


class _Tracking(_Flight):
    earlier: NotRequired[list[_Flight]]


class _Fusion(TypedDict):
    newest: Annotated[int, Meta(ge=-1)]
    samples: Count


class _Network(TypedDict, total=False):
    passes: Count
    warnings: list[str]


class _Earth(TypedDict):
    latitude_deg: Annotated[float, Meta(ge=-90, le=90)]
    longitude_deg: Annotated[float, Meta(ge=-180, le=180)]
    horizontal_sigma_m: Amount
    altitude_m: Number | None
    altitude_sigma_m: Amount | None
    heading_deg: Number | None
    heading_sigma_deg: Amount | None


class Report(TypedDict, total=False):
    """What is read back of report.json."""

    scale_sigma: Amount | None
    earth: _Earth | None
    fault: str
    warnings: list[str]


class _Final(TypedDict):
    surfels: Count
    samples: Count
    corrections: _Corrections
    report: NotRequired[Report]


class _Tape(TypedDict):
    keyframes: tuple[Index, Index]
    ends_camera_m: tuple[Place, Place]
    taped_m: Annotated[float, Meta(gt=0, le=1e6)]


class _Launch(TypedDict):
    token: str
    standing: Literal["flying", "paused", "left"]


class SurveyHeader(TypedDict):
    """No note, but the line of JSON with which a survey begins."""

    camera: CameraNote
    typical_m: Annotated[float, Meta(gt=0, le=1e12)]
    neighbours: Annotated[list[Index], Meta(min_length=1)]
    from_reference: list[PoseRow]


_SHAPES: dict[str, Any] = {  # by a note's name, up to any dot
    "scan": Stamp,
    "runs": Index,
    "launch": _Launch,
    "rig": _Rig,
    "mask": bytes,  # in base64, like the tail's FRAME_POSEs
    "tail": tuple[int, bytes],
    "tracking": _Tracking,
    "fusion": _Fusion,
    "network": _Network,
    "final": _Final | None,
    "tapes": list[_Tape],
    "points": dict[Annotated[str, Meta(pattern=r"\A[0-9]{1,15}\Z")], tuple[Index, Place]],
    "settings": dict[str, Any],
    "cpu_s": Number,
}


def parsed(name: str, text: str) -> Any:
    """Raises ValueError if it is malformed."""
    note = json.loads(text)
    msgspec.convert(note, _SHAPES.get(name.partition(".")[0], Any))
    if name == "tracking":
        firsts = [flight.get("first_keyframe", 0) for flight in (*note.get("earlier", []), note)]
        if firsts[0] or firsts != sorted(firsts):
            raise ValueError("its flights are out of order")
    earth = note.get("report", {}).get("earth") if name == "final" and note else None
    if earth and earth["heading_deg"] is not None and earth["heading_sigma_deg"] is None:
        raise ValueError("its heading lacks a sigma")
    return note


def camera_note(camera: Camera) -> dict:
    return {
        "pinhole": _named(_Pinhole, camera.pinhole),
        "model": camera.model,
        "distortion": list(camera.distortion),
        "readout_s": camera.readout_s,
    }


def noted_camera(note: Any) -> Camera:
    """Raises ValueError if it is malformed."""
    lens = msgspec.convert(note, CameraNote)
    if len(lens["distortion"]) not in ((4, 5, 8) if lens["model"] == "radtan" else (4,)):
        raise ValueError("the distortion does not fit its model")
    pinhole = Pinhole(*_values(_Pinhole, lens["pinhole"]))
    check_pixels(pinhole.width, pinhole.height, "The camera")
    return Camera(pinhole, lens["model"], tuple(lens["distortion"]), lens["readout_s"])


def rig_note(rig: Rig) -> dict:
    return {
        "camera": camera_note(rig.camera),
        "body_from_camera": row_from_pose(rig.body_from_camera).tolist(),
        "imu_noise": _named(_ImuNoise, rig.imu_noise),
        "time_offset_s": rig.time_offset_s,
        "has_imu": rig.has_imu,
        "has_depth": rig.has_depth,
    }


def noted_rig(note: dict) -> Rig:
    camera, noise = noted_camera(note["camera"]), noted_noise(note["imu_noise"])
    rest = note["time_offset_s"], note["has_imu"], note["has_depth"]
    return Rig(camera, pose_from_row(note["body_from_camera"]), noise, *rest)


def noted_noise(note: dict | None) -> ImuNoise:
    return ImuNoise(*_values(_ImuNoise, note)) if note else ImuNoise()


def _named(shape: type, record: Any) -> dict:
    return dict(zip(shape.__annotations__, astuple(record), strict=True))


def _values(shape: type, note: Any) -> list:
    return [note[name] for name in shape.__annotations__]
