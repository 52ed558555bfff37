"""What a recording shows of the board, and what its IMU felt meanwhile."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.detection import Detection, detect_board
from cairn_bringup.calibrating.lattice import LEAST_CORNERS
from cairn_bringup.recordings.source import Sample
from cairn_core.errors import InputError
from cairn_core.measurements import IMU, ImuSample, Shot

_LEAST_INTERVAL_NS = 80_000_000  # frames that are closer tell little that is new


@dataclass(frozen=True)
class Views:
    """The frames in which the board was found. Times count from the recording's first frame."""

    size: tuple[int, int]
    times_s: np.ndarray
    pixels: np.ndarray  # (frames, corners, 2); NaN where unseen
    smears: np.ndarray
    searched_s: np.ndarray  # the times of all frames that were looked at
    stamps_s: np.ndarray  # and of all that were recorded
    imu_times_s: np.ndarray
    imu_readings: np.ndarray  # (samples, 6): gyro, then accelerometer

    def keeping(self, corners: np.ndarray) -> tuple["Views", np.ndarray]:
        """With only those (frames, corners); and which frames are left."""
        pixels = np.where(corners[..., None], self.pixels, np.nan)
        left = np.isfinite(pixels[..., 0]).sum(axis=1) >= LEAST_CORNERS
        return replace(self, times_s=self.times_s[left], pixels=pixels[left], smears=self.smears[left]), left


def gather_views(samples: Iterable[Sample], warnings: list[str]) -> Views:
    imu: list[ImuSample] = []
    stamps_ns: list[int] = []
    searched: dict[int, Detection | None] = {}
    faults: list[InputError] = []
    sizes: set[tuple[int, int]] = set()
    latest_ns = -_LEAST_INTERVAL_NS
    for sample in samples:
        if isinstance(sample, ImuSample):
            imu.append(sample)
        elif isinstance(sample, Shot):
            stamps_ns.append(sample.stamp_ns)
            if abs(sample.stamp_ns - latest_ns) < _LEAST_INTERVAL_NS:
                continue
            try:
                grey = sample.decode().grey
            except InputError as error:
                faults.append(error)
                continue
            sizes.add((grey.shape[1], grey.shape[0]))
            latest_ns, searched[sample.stamp_ns] = sample.stamp_ns, detect_board(grey)
    _check_pictures(sizes, list(searched.values()), faults, stamps_ns)
    if faults:
        warnings.append(f"{len(faults)} unusable images were skipped. {faults[0]}")

    def seconds(stamps: Iterable[int]) -> np.ndarray:
        return (np.fromiter(stamps, np.int64) - stamps_ns[0]) * 1e-9

    found = {stamp: seen for stamp, seen in sorted(searched.items()) if seen and not seen.mirrored}
    table = np.array(imu, IMU)
    readings = np.hstack([table["gyro_rad_s"], table["accel_m_s2"]])
    sound = np.isfinite(readings).all(axis=1)
    imu_stamps_ns, first = np.unique(table["stamp_ns"][sound], return_index=True)
    return Views(
        sizes.pop(),
        seconds(found),
        np.reshape([seen.pixels for seen in found.values()], (-1, len(board.CORNERS), 2)),
        np.array([seen.smear for seen in found.values()]),
        seconds(sorted(searched)),
        seconds(sorted(stamps_ns)),
        seconds(imu_stamps_ns),
        readings[sound][first],
    )


def _check_pictures(
    sizes: set[tuple[int, int]],
    searched: list[Detection | None],
    faults: list[InputError],
    stamps_ns: list[int],
) -> None:
    if not sizes:
        raise faults[0] if faults else InputError("The recording holds no images. Record the camera.")
    if len(set(stamps_ns)) == 1 < len(stamps_ns):
        raise InputError("All images have the same stamp. Have the camera's driver stamp each one.")
    if len(sizes) > 1:
        listed = " and ".join(f"{width} x {height}" for width, height in sorted(sizes))
        raise InputError(
            f"The images have {listed} pixels. Record at one size: the one that you will fly with."
        )
    mirrored = [seen.mirrored for seen in searched if seen]
    if sum(mirrored) > len(mirrored) / 2:
        raise InputError(
            "The board is mirrored in the pictures. Turn off the camera's horizontal or vertical flip (both "
            "together do no harm), or print the board without mirroring."
        )
