"""Writes measurements as a ROS 2 bag, in the messages that a rig's drivers would publish."""

from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.geometry import row_from_pose
from cairn_core.measurements import GnssFix, ImuSample, Pressure
from cairn_core.rig import Rig

IMU_FRAME, CAMERA_FRAME = "imu_link", "camera_optical_frame"
_DEPTH = "/camera/aligned_depth/image_raw"
_TRANSPORT_HEADER = np.zeros(12, np.uint8)  # of compressedDepth; only floats use it
_UNSET = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _UNSET,
    _UNSET,
    QosLiveliness.AUTOMATIC,
    _UNSET,
    False,
)


class Bag:
    """Call its methods in the order of logging."""

    def __init__(self, folder: Path, plan: FlightPlan, rig: Rig):
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin[plan.storage.upper()])
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._connections: dict[str, Connection] = {}
        self._raw_images, self._rig = plan.raw_images, rig

    def __enter__(self) -> Self:
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def write_mount(self, stamp_ns: int) -> None:
        row = row_from_pose(self._rig.body_from_camera)
        rotation = self._make("geometry_msgs/Quaternion", *row[3:])
        transform = self._make("geometry_msgs/Transform", self._vector(*row[:3]), rotation)
        header = self._header(stamp_ns, IMU_FRAME)
        stamped = self._make("geometry_msgs/TransformStamped", header, CAMERA_FRAME, transform)
        self._write("/tf_static", stamp_ns, self._make("tf2_msgs/TFMessage", [stamped]), _LATCHED)

    def write_sample(self, sample: ImuSample | GnssFix | Pressure) -> None:
        header = self._header(sample.stamp_ns, IMU_FRAME)
        match sample:
            case ImuSample():
                self._write("/imu/data_raw", sample.stamp_ns, self._imu(header, sample))
            case GnssFix():
                self._write("/gnss/fix", sample.stamp_ns, self._fix(header, sample))
            case Pressure():
                message = self._make("sensor_msgs/FluidPressure", header, sample.pressure_pa, 0.0)
                self._write("/baro/pressure", sample.stamp_ns, message)

    def write_image(self, picture: bytes, stamp_ns: int, logged_ns: int) -> None:
        header, data = self._header(stamp_ns, CAMERA_FRAME), np.frombuffer(picture, np.uint8)
        width, height = self._rig.camera.pinhole.width, self._rig.camera.pinhole.height
        self._write("/camera/camera_info", logged_ns, self._camera_info(header))
        if self._raw_images:
            image = self._make("sensor_msgs/Image", header, height, width, "rgb8", 0, 3 * width, data)
            self._write("/camera/image_raw", logged_ns, image)
        else:
            image = self._make("sensor_msgs/CompressedImage", header, "rgb8; jpeg compressed bgr8", data)
            self._write("/camera/image_raw/compressed", logged_ns, image)

    def write_depth(self, stamp_ns: int, depth_mm: np.ndarray, logged_ns: int) -> None:
        header, (height, width) = self._header(stamp_ns, CAMERA_FRAME), depth_mm.shape
        if self._raw_images:
            data = depth_mm.view(np.uint8).ravel()
            image = self._make("sensor_msgs/Image", header, height, width, "16UC1", 0, 2 * width, data)
            self._write(_DEPTH, logged_ns, image)
        else:
            data = np.append(_TRANSPORT_HEADER, cv2.imencode(".png", depth_mm)[1])
            image = self._make("sensor_msgs/CompressedImage", header, "16UC1; compressedDepth png", data)
            self._write(f"{_DEPTH}/compressedDepth", logged_ns, image)

    def _imu(self, header: Any, sample: ImuSample) -> Any:
        return self._make(
            "sensor_msgs/Imu",
            header,
            orientation=self._make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0),
            orientation_covariance=np.array([-1.0] + [0.0] * 8),  # there is no orientation
            angular_velocity=self._vector(*sample.gyro_rad_s),
            angular_velocity_covariance=np.zeros(9),
            linear_acceleration=self._vector(*sample.accel_m_s2),
            linear_acceleration_covariance=np.zeros(9),
        )

    def _fix(self, header: Any, fix: GnssFix) -> Any:
        return self._make(
            "sensor_msgs/NavSatFix",
            header,
            status=self._make("sensor_msgs/NavSatStatus", status=0, service=1),  # a plain GPS fix
            latitude=fix.latitude_deg,
            longitude=fix.longitude_deg,
            altitude=fix.altitude_m,
            position_covariance=np.diag(np.square(fix.sigma_m)).ravel(),
            position_covariance_type=2,  # the diagonal is known
        )

    def _camera_info(self, header: Any) -> Any:
        pinhole = self._rig.camera.pinhole
        return self._make(
            "sensor_msgs/CameraInfo",
            header,
            height=pinhole.height,
            width=pinhole.width,
            distortion_model="plumb_bob" if self._rig.camera.model == "radtan" else "equidistant",
            d=np.array(self._rig.camera.distortion),
            k=pinhole.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=np.column_stack([pinhole.matrix, np.zeros(3)]).ravel(),
            binning_x=0,
            binning_y=0,
            roi=self._make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
        )

    def _header(self, stamp_ns: int, frame: str) -> Any:
        stamp = self._make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
        return self._make("std_msgs/Header", stamp, frame)

    def _vector(self, *xyz: float) -> Any:
        return self._make("geometry_msgs/Vector3", *xyz)

    def _make(self, kind: str, *fields: Any, **named: Any) -> Any:
        return self._types.types[kind.replace("/", "/msg/")](*fields, **named)

    def _write(self, topic: str, logged_ns: int, message: Any, *qos: Qos) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._types, offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], logged_ns, self._types.serialize_cdr(message, kind))
