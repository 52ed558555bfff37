"""What the IMU, the GNSS receiver and the barometer read: invalid values, vibration, and no fix."""

from collections.abc import Iterator

import numpy as np

from cairn_bringup.doctor.evidence import Evidence
from cairn_bringup.doctor.streams import OTHER_EPOCH_S, in_order
from cairn_core.clocks.words import duration
from cairn_core.rig import ImuNoise
from cairn_tracking.checkup.findings import NOTE, OK, UNCHECKED, Finding, graded
from cairn_tracking.checkup.values import DAMP, check_values, valid
from cairn_tracking.navigation.readings import read_barometer, read_gnss
from cairn_tracking.vibration import Vibration

_INVALID_SHARE = (0.0, 0.5)  # each pair: a note and a problem above these
_ACCEL_NOISE_M_S2_RTHZ = (0.05, 0.2)
_GYRO_NOISE_RAD_S_RTHZ = (0.01, 0.1)
_STRETCH_S, _MOST_STRETCHES = 3.0, 40
_MOTORS_M_S2 = 0.15  # of shaking, which a hand does not reach


def usable(imu: np.ndarray) -> np.ndarray:
    imu = valid(imu)
    return imu[in_order(imu["stamp_ns"])]


def check_imu(imu: np.ndarray) -> Iterator[Finding]:
    if invalid := len(imu) - len(valid(imu)):
        text = f"{invalid} of {len(imu)} IMU samples hold NaN or absurd values. Check its driver's units."
        yield Finding(graded(invalid / len(imu), *_INVALID_SHARE), "IMU", text)
    yield from check_values(valid(imu))


def check_vibration(imu: np.ndarray, live: bool) -> Finding:
    """`imu` is usable."""
    edges = np.flatnonzero(np.diff((imu["stamp_ns"] - imu["stamp_ns"][:1]) // round(_STRETCH_S * 1e9))) + 1
    stretches, rows = np.split(imu, edges), []
    for stretch in stretches[:: len(stretches) // _MOST_STRETCHES + 1]:
        vibration = Vibration(ImuNoise())
        unmeasured = vibration.densities
        vibration.add(stretch, at_rest=False)
        if vibration.densities is not unmeasured:
            rows.append([*vibration.densities[:2], np.diff(stretch["accel_m_s2"], axis=0).std() / np.sqrt(2)])
    if not rows:
        return Finding(UNCHECKED, "Vibration", "It needs a second of the IMU without a gap.")
    gyro, accel, shaking = np.percentile(rows, 70, axis=0)  # part of a recording is spent on the ground
    if (level := graded(accel, *_ACCEL_NOISE_M_S2_RTHZ)) is not OK:
        text = f"The accelerometer's noise is {accel:.2g} m/s2/rtHz, which makes the map's size uncertain."
        return Finding(level, "Vibration", f"{text} {DAMP}")
    if (level := graded(gyro, *_GYRO_NOISE_RAD_S_RTHZ)) is not OK:
        return Finding(level, "Vibration", f"The gyro's noise is {gyro:.2g} rad/s/rtHz. {DAMP}")
    if live and shaking < _MOTORS_M_S2:
        return Finding(UNCHECKED, "Vibration", "The motors seem to be off. Check the bag of a short hover.")
    return Finding(OK, "Vibration", f"{shaking:.1f} m/s2, over a floor of {accel:.2g} m/s2/rtHz.")


def check_navigation(evidence: Evidence, names: dict[str, str]) -> Iterator[Finding]:
    """Neither sensor is needed, so neither is ever a problem."""
    gnss, pressure = evidence.gnss, evidence.pressure
    if name := names.get("GNSS"):
        if not (read := read_gnss(gnss)):
            text = f"{name} has no fix, so the map gets no place on Earth. Wait for one under open sky."
            yield Finding(NOTE, "GNSS", text)
        else:
            yield Finding(OK, "GNSS", f"{name} has a fix, to {np.median(read[1].sigma_m):.2g} m.")
    if len(pressure):
        name, typical = names.get("Barometer", "The barometer"), np.median(pressure["pressure_pa"])
        if len(read_barometer(pressure).stamps_ns):
            yield Finding(OK, "Barometer", f"{name} reads {typical / 100:.0f} hPa.")
        else:
            text = f"{name} reads {typical:.4g}, which is no air pressure, and is left out. Publish it in Pa."
            yield Finding(NOTE, "Barometer", text)
    own_ns = evidence.imu["stamp_ns"] if len(evidence.imu) else evidence.frames_ns
    for subject, stamps_ns in (("GNSS", gnss["stamp_ns"]), ("Barometer", pressure["stamp_ns"])):
        if len(stamps_ns) and len(own_ns):
            apart_s = max(stamps_ns.min() - own_ns.max(), own_ns.min() - stamps_ns.max()) * 1e-9
            if apart_s > OTHER_EPOCH_S / 10:
                text = f"{names.get(subject, subject)} is stamped {duration(apart_s)} from the flight"
                yield Finding(NOTE, subject, f"{text}, and left out. Have it stamp by the IMU's clock.")
