from dataclasses import dataclass

from cairn_core.settings import setting

NONE = "none"  # in place of a topic, it leaves the sensor out


@dataclass(frozen=True)
class ReadingSettings:
    image: str = setting("", "The camera's topic, or its folder in EuRoC's layout; empty finds it")
    imu: str = setting(
        "", "The same for the IMU; `none` leaves it out, so that outside poses are the camera's"
    )
    depth: str = setting("", "The depth camera's topic; empty finds it, and `none` leaves depth images out")
    pressure: str = setting("", "The barometer's topic; empty finds it, and `none` leaves it out")
    gnss: str = setting("", "The same for the GNSS receiver")
    tum_depth_per_m: float = setting(
        0.0,
        "A metre in a TUM folder's depth images: 1000 for millimetres; 0 takes 5000, if plausible",
        (0.0, 1e6),
    )
