"""Small messages, bags and folders for the readers' tests."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from cairn_bringup.recordings.bag import message_types

TYPES = message_types()
WIDTH, HEIGHT = 64, 48
START_NS = 1_790_000_000_123_456_789  # more digits than a double holds
FRAME_STEP_NS = 50_000_000
K = [50.0, 0, 31.5, 0, 51.0, 23.5, 0, 0, 1]

OST = f"""image_width: {WIDTH}
image_height: {HEIGHT}
camera_matrix: {{rows: 3, cols: 3, data: [60, 0, 30, 0, 61, 22, 0, 0, 1]}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: [-0.1, 0.02, 1e-5, 0, 0.003]}}
projection_matrix: {{rows: 3, cols: 4, data: [55, 0, 29, 0, 0, 56, 21, 0, 0, 0, 1, 0]}}
"""
KALIBR = f"""cam0:
  T_cam_imu:
  - [0, -1, 0, 0.1]
  - [0, 0, -1, 0.2]
  - [1, 0, 0, 0.3]
  - [0, 0, 0, 1]
  camera_model: pinhole
  intrinsics: [70, 71, 32, 24]
  distortion_model: equidistant
  distortion_coeffs: [0.01, 0.02, 0.03, 0.04]
  resolution: [{WIDTH}, {HEIGHT}]
  rostopic: /left/image_raw
  timeshift_cam_imu: 0.02
"""
EUROC_CAMERA = f"""sensor_type: camera
T_BS: {{cols: 4, rows: 4, data: [0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 1, 3, 0, 0, 0, 1]}}
resolution: [{WIDTH}, {HEIGHT}]
camera_model: pinhole
intrinsics: [80, 81, 32, 24] #fu, fv, cu, cv
distortion_model: radial-tangential
distortion_coefficients: [-0.2, 0.07, 0.0001, 1.7e-05]
"""
EUROC_IMU = """sensor_type: imu
T_BS: {cols: 4, rows: 4, data: [1, 0, 0, 0.5, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]}
gyroscope_noise_density: 1e-4
accelerometer_noise_density: 2e-3
gyroscope_random_walk: 3e-5
accelerometer_random_walk: 4e-3
"""


def make(msgtype, *fields):
    return TYPES.types[msgtype.replace("/", "/msg/")](*fields)


def header(stamp_ns, frame):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def picture(brightness=100):
    return np.full((HEIGHT, WIDTH), brightness, np.uint8)


def encoded(pixels, suffix=".png"):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def image(data, encoding="mono8", step=WIDTH, big_endian=0, stamp_ns=START_NS, width=WIDTH):
    data = np.frombuffer(data.tobytes(), np.uint8)
    return make(
        "sensor_msgs/Image", header(stamp_ns, "optical"), HEIGHT, width, encoding, big_endian, step, data
    )


def compressed(data, label="", stamp_ns=START_NS):
    return make(
        "sensor_msgs/CompressedImage", header(stamp_ns, "optical"), label, np.frombuffer(data, np.uint8)
    )


def imu(stamp_ns=START_NS, frame="imu", gyro_x=0.1):
    gyro, accel = make("geometry_msgs/Vector3", gyro_x, 0.2, 0.3), make("geometry_msgs/Vector3", 1, 2, 9.8)
    attitude, spread = make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.full(9, 7.0)
    return make("sensor_msgs/Imu", header(stamp_ns, frame), attitude, spread, gyro, spread, accel, spread)


def gnss(status=0, variances=(4, 9, 16), covariance_type=2):
    state, covariance = make("sensor_msgs/NavSatStatus", status, 1), np.diag(variances).astype(float).ravel()
    return make("sensor_msgs/NavSatFix", header(START_NS, ""), state, 47, 8, 450, covariance, covariance_type)


def pressure(pascals=96000.0):
    return make("sensor_msgs/FluidPressure", header(START_NS, ""), pascals, 0)


def camera_info(
    k=K, model="plumb_bob", d=(-0.1, 0.01, 0, 0, 0), binning=0, roi=(0, 0, 0, 0), frame="optical"
):
    p = [45, 0, 30, 0, 0, 46, 20, 0, 0, 0, 1, 0]
    arrays = [np.array(values, float).ravel() for values in (d, k, np.eye(3), p)]
    window = make("sensor_msgs/RegionOfInterest", *roi, False)
    fields = (header(START_NS, frame), HEIGHT, WIDTH, model, *arrays, binning, binning, window)
    return make("sensor_msgs/CameraInfo", *fields)


def transform(parent, child, row=(0.1, 0.2, 0.3, 0, 0, 0, 1)):
    parts = make("geometry_msgs/Vector3", *row[:3]), make("geometry_msgs/Quaternion", *row[3:])
    link = make(
        "geometry_msgs/TransformStamped", header(0, parent), child, make("geometry_msgs/Transform", *parts)
    )
    return make("tf2_msgs/TFMessage", [link])


def frame_stamps(count=4):
    return [START_NS + index * FRAME_STEP_NS for index in range(count)]


def rig_topics():
    """A whole rig's messages, by topic. Frame i has brightness 10 i."""
    return {
        "/tf_static": [transform("imu", "optical")],
        "/imu/data_raw": [imu(START_NS + index * FRAME_STEP_NS // 2) for index in range(8)],
        "/camera/camera_info": [camera_info()],
        "/camera/image_raw": [image(picture(10 * i), stamp_ns=t) for i, t in enumerate(frame_stamps())],
        "/fix": [gnss(), gnss(status=-1)],
        "/pressure": [pressure()],
    }


def serialized(message):
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def recorded_ns(message):
    """A second after its stamp."""
    stamp = getattr(message, "header", header(START_NS, "")).stamp
    return (stamp.sec + 1) * 10**9 + stamp.nanosec


def write_bag(path, topics, storage="MCAP", compression="NONE"):
    """A ROS 1 bag if the name ends in .bag."""
    ros1, types = path.suffix == ".bag", TYPES
    if ros1:
        writer, types = rosbag1.Writer(path), get_typestore(Stores.ROS1_NOETIC)
        types.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
        )
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        records = []
        for topic, messages in topics.items():
            connection = writer.add_connection(topic, messages[0].__msgtype__, typestore=types)
            for message in messages:
                data = serialized(message)
                data = TYPES.cdr_to_ros1(data, connection.msgtype) if ros1 else data
                records.append((connection, recorded_ns(message), data))
        for record in sorted(records, key=lambda record: record[1]):
            writer.write(*record)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_euroc(folder):
    for index, stamp_ns in enumerate(frame_stamps()):
        write(folder / f"mav0/cam0/data/{stamp_ns}.png", encoded(picture(10 * index)))
    write(
        folder / "mav0/cam0/data.csv",
        "#timestamp [ns],filename\n" + "".join(f"{t},{t}.png\n" for t in frame_stamps()),
    )
    rows = "".join(f"{START_NS + index * FRAME_STEP_NS // 2},0.1,0.2,0.3,1,2,9.8\n" for index in range(8))
    write(folder / "mav0/imu0/data.csv", "#t,w_RS_S_x,w_RS_S_y,w_RS_S_z,a_RS_S_x,a_RS_S_y,a_RS_S_z\n" + rows)
    write(folder / "mav0/cam0/sensor.yaml", EUROC_CAMERA)
    write(folder / "mav0/imu0/sensor.yaml", EUROC_IMU)
    return folder


def write_tum(folder):
    """Four photographs, at 1, 2, 3 and 4 s."""
    for index in range(4):
        write(folder / f"rgb/{index}.png", encoded(picture(10 * index)))
    write(
        folder / "rgb.txt", "# timestamp filename\n" + "".join(f"{i + 1}.0 rgb/{i}.png\n" for i in range(4))
    )
    write(folder / "camera.yaml", OST)
    return folder
