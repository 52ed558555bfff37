"""Records to cairn_msgs and back. An array is copied once into a message, and read from it in place."""

import dataclasses
from array import array

import numpy as np
from builtin_interfaces.msg import Time
from cairn_msgs import msg
from cairn_msgs.srv import GetSight

from cairn_core.camera import Camera, Pinhole
from cairn_core.decoding import stamp_ns
from cairn_core.geometry import pose_from_row, row_from_pose
from cairn_core.records import (
    OBSERVATION,
    SURFEL,
    DepthFrame,
    Key,
    Keyframe,
    KeyframePoses,
    MapUpdate,
    ModelView,
    Sight,
    Submap,
)


def fill(field: array, values: np.ndarray) -> None:
    """Copy into a message's empty array. Assigning to the field would visit every element in Python."""
    field.frombytes(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def time_to_msg(time_ns: int) -> Time:
    sec, nanosec = divmod(int(time_ns), 1_000_000_000)
    return Time(sec=sec, nanosec=nanosec)


def key_to_msg(key: Key) -> msg.Key:
    return msg.Key(scan=int(key.scan), segment=int(key.segment), keyframe=int(key.keyframe))


def key_from_msg(message: msg.Key) -> Key:
    return Key(message.scan, message.segment, message.keyframe)


def pinhole_to_msg(view: Pinhole) -> msg.Pinhole:
    lens = {name: float(getattr(view, name)) for name in ("fx", "fy", "cx", "cy")}
    return msg.Pinhole(width=int(view.width), height=int(view.height), **lens)


def pinhole_from_msg(message: msg.Pinhole) -> Pinhole:
    return Pinhole(*(getattr(message, field.name) for field in dataclasses.fields(Pinhole)))


def keyframe_to_msg(keyframe: Keyframe) -> msg.Keyframe:
    message = msg.Keyframe(
        key=key_to_msg(keyframe.key),
        stamp=time_to_msg(keyframe.stamp_ns),
        pinhole=pinhole_to_msg(keyframe.camera.pinhole),
        distortion_model=keyframe.camera.model,
        distortion=keyframe.camera.distortion,
        readout_s=keyframe.camera.readout_s,
    )
    message.photo.frombytes(keyframe.photo)
    message.mask.frombytes(keyframe.mask)
    message.depth.frombytes(keyframe.depth)
    fill(message.observations, keyframe.observations)
    return message


def keyframe_from_msg(message: msg.Keyframe) -> Keyframe:
    camera = Camera(
        pinhole_from_msg(message.pinhole),
        message.distortion_model,
        tuple(message.distortion),
        message.readout_s,
    )
    observations = np.frombuffer(message.observations, OBSERVATION)
    key, photo, mask = key_from_msg(message.key), message.photo.tobytes(), message.mask.tobytes()
    return Keyframe(key, stamp_ns(message.stamp), camera, photo, observations, mask, message.depth.tobytes())


def sight_to_msg(sight: Sight | None) -> GetSight.Response:
    message = GetSight.Response()
    if sight:
        message.frame = keyframe_to_msg(sight.frame)
        if sight.keyframe_from_camera is not None:
            fill(message.keyframe_from_camera, row_from_pose(sight.keyframe_from_camera))
    return message


def sight_from_msg(message: GetSight.Response) -> Sight | None:
    row = np.frombuffer(message.keyframe_from_camera)
    pose = pose_from_row(row) if len(row) else None
    return Sight(keyframe_from_msg(message.frame), pose) if message.frame.photo else None


def poses_to_msg(poses: KeyframePoses) -> msg.KeyframePoses:
    newest = Key(poses.scan, poses.segments[-1] if len(poses) else 0, len(poses) - 1)
    message = msg.KeyframePoses(newest=key_to_msg(newest), revision=poses.revision, closed=poses.closed)
    fill(message.segments, poses.segments.astype(np.int32))
    fill(message.map_from_camera, row_from_pose(poses.map_from_camera))
    return message


def poses_from_msg(message: msg.KeyframePoses) -> KeyframePoses:
    segments = np.frombuffer(message.segments, np.int32)
    map_from_camera = pose_from_row(np.frombuffer(message.map_from_camera).reshape(-1, 7))
    return KeyframePoses(message.newest.scan, message.revision, segments, map_from_camera, message.closed)


def depth_frame_to_msg(frame: DepthFrame) -> msg.DepthFrame:
    message = msg.DepthFrame(
        key=key_to_msg(frame.key),
        stamp=time_to_msg(frame.stamp_ns),
        view=pinhole_to_msg(frame.view),
        inferred=frame.inferred,
        sensed=frame.sensed,
    )
    fill(message.depth_m, frame.depth_m)
    fill(message.sigma_m, frame.sigma_m)
    fill(message.rgb, frame.rgb)
    return message


def depth_frame_from_msg(message: msg.DepthFrame) -> DepthFrame:
    view = pinhole_from_msg(message.view)
    images = _image(message.depth_m, view), _image(message.sigma_m, view), _image(message.rgb, view, 3)
    return DepthFrame(
        key_from_msg(message.key), stamp_ns(message.stamp), view, *images, message.inferred, message.sensed
    )


def map_update_to_msg(update: MapUpdate) -> msg.MapUpdate:
    changed = [msg.Submap(key=key_to_msg(submap.key)) for submap in update.changed]
    for message, submap in zip(changed, update.changed, strict=True):
        fill(message.surfels, submap.surfels)
    return msg.MapUpdate(
        newest=key_to_msg(update.newest),
        revision=update.revision,
        changed=changed,
        removed=update.removed,
        samples=int(update.samples),
    )


def map_update_from_msg(message: msg.MapUpdate) -> MapUpdate:
    changed = [Submap(key_from_msg(m.key), np.frombuffer(m.surfels, SURFEL)) for m in message.changed]
    newest = key_from_msg(message.newest)
    return MapUpdate(newest, message.revision, changed, list(message.removed), message.samples)


def model_view_to_msg(model: ModelView) -> msg.ModelView:
    message = msg.ModelView(key=key_to_msg(model.key), view=pinhole_to_msg(model.view))
    fill(message.depth_m, model.depth_m)
    fill(message.sigma_m, model.sigma_m)
    fill(message.normal, model.normal)
    return message


def model_view_from_msg(message: msg.ModelView) -> ModelView:
    view = pinhole_from_msg(message.view)
    images = _image(message.depth_m, view), _image(message.sigma_m, view), _image(message.normal, view, 3)
    return ModelView(key_from_msg(message.key), view, *images)


def _image(field: array, view: Pinhole, *channels: int) -> np.ndarray:
    size = (view.height, view.width) if field else (0, 0)
    return np.frombuffer(field, field.typecode).reshape(*size, *channels)
