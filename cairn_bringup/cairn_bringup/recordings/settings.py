from dataclasses import dataclass

from cairn_core.settings import setting

NO_IMU = "none"


@dataclass(frozen=True)
class ReadingSettings:
    image: str = setting("", "The camera's topic, or its folder in EuRoC's layout; empty finds it")
    imu: str = setting(
        "", "The same for the IMU; `none` leaves it out, so that outside poses are the camera's"
    )
