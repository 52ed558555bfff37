"""What calibration tells of a camera and the IMU that it is fixed to."""

from dataclasses import dataclass

from cairn_core.camera import Camera
from cairn_core.geometry import Pose


@dataclass(frozen=True)
class ImuNoise:
    """Continuous-time densities, as Kalibr states them. Zero is unknown; tracking has a floor under each."""

    gyro_rad_s_rthz: float = 0.0
    accel_m_s2_rthz: float = 0.0
    gyro_walk_rad_s2_rthz: float = 0.0
    accel_walk_m_s3_rthz: float = 0.0


@dataclass(frozen=True)
class Rig:
    """The body is the IMU, or the camera itself where there is no IMU."""

    camera: Camera
    body_from_camera: Pose
    imu_noise: ImuNoise = ImuNoise()
    time_offset_s: float = 0.0  # IMU clock minus camera clock; tracking refines it
    has_imu: bool = True
    has_depth: bool = False  # whether frames come with a depth camera's images; any one may lack its own
