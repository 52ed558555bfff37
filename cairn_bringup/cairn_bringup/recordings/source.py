"""What each layout of recording has to offer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from cairn_bringup.recordings.bag import Bag
from cairn_bringup.recordings.topics import Topics
from cairn_core.lens_doubts import lens_warnings
from cairn_core.limits import MOST_IMAGE_HZ, MOST_IMU_HZ, RateCheck
from cairn_core.measurements import DepthImage, GnssFix, ImuSample, Pressure, Shot
from cairn_core.pairing import Pairing
from cairn_core.rig import Rig

_PATIENCE_NS = 2_000_000_000
_IMU_WAIT = 30  # frames; a recording may have no IMU
WITHOUT_DEPTH = "To map without the depth images, give --set reading.depth=none; that needs an IMU or poses."


class DepthShot(NamedTuple):
    stamp_ns: int
    decode: Callable[[], DepthImage]  # raises InputError


Sample = Shot | ImuSample | GnssFix | Pressure


@dataclass(frozen=True)
class Source:
    """All but the rig and the depth can be read with no calibration."""

    calibrate: Callable[[], Rig]
    frame_count: int
    shots: Callable[[], Iterator[Shot]]  # with no depth
    samples: Callable[[], Iterator[Sample]]  # the shots and all else, in the order of recording
    warnings: list[str]  # reading the samples to their end may add to them
    bag: Bag | None = None
    topics: Topics | None = None

    @cached_property
    def rig(self) -> Rig:
        """Raises InputError if the calibration is unusable."""
        rig = self.calibrate()
        self.warnings.extend(lens_warnings(rig.camera))
        return rig


def paired(samples: Iterable[Sample | DepthShot], has_depth: bool = True) -> Iterator[Sample]:
    """With each depth shot taken into the shot that it belongs to."""
    pairing: Pairing[Shot, Callable[[], DepthImage]] = Pairing(_PATIENCE_NS)
    for sample in samples:
        if isinstance(sample, DepthShot):
            pairs = pairing.add_depth(*sample)
        elif has_depth and isinstance(sample, Shot):
            pairs = pairing.add_image(sample.stamp_ns, sample)
        else:
            yield sample
            continue
        yield from (shot._replace(depth=depth) for shot, depth in pairs)
    yield from (shot._replace(depth=depth) for shot, depth in pairing.flush())


def check_rates(samples: Iterable[Sample]) -> None:
    """Reads no further than it takes to tell, which is a few frames."""
    camera, imu, shots = RateCheck("camera", MOST_IMAGE_HZ), RateCheck("IMU", MOST_IMU_HZ), 0
    for sample in islice(samples, MOST_IMU_HZ):
        if isinstance(sample, Shot):
            camera.add(sample.stamp_ns)
            shots += 1
        elif isinstance(sample, ImuSample):
            imu.add(sample.stamp_ns)
        if (camera.passed and (imu.passed or shots > _IMU_WAIT)) or shots > MOST_IMAGE_HZ:
            return


def no_imu_message(where: object, poses: str = "give the camera's poses with --poses FILE.tum") -> str:
    return (
        f"{where} has no IMU to read, so nothing gives the map its scale. Record the IMU (in a bag, as "
        f"sensor_msgs/Imu or PX4's SensorCombined) or a depth camera, or {poses}."
    )
