"""report.json: what a run did, and what its user should know of it."""

from itertools import compress

import numpy as np

from cairn_bringup.meter import PARTS, Meter
from cairn_core.scan import Scan
from cairn_depth.settings import DepthSettings
from cairn_tracking.checkup.calibration import foreign_lens
from cairn_tracking.corrections import (
    DISTORTION,
    FOCAL,
    HOPELESS_FOCAL,
    MOUNT_TURN_RAD,
    READOUT_S,
    corrected_lens,
    lens_error,
)
from cairn_tracking.flights import Flight, flights_of, timeline
from cairn_tracking.navigation.factors import place_on_earth
from cairn_tracking.plausibility import DISAGREE, REMEDY
from cairn_tracking.whole_flight import AdjustedFlight

_COUNTS = ("duration_s", "frames", "frames_dropped", "imu_samples", "loops")
_NOTABLE_YIELD = 0.15
_NOTABLE_FRAMES = 10
_NOTABLE_MOUNT_TURN_DEG = 1.0
_NOTABLE_LENS_ERROR = 0.01
_SPOILING_SHARE = 0.25
_NOTABLE_SCALE_SIGMA = 0.015
_NOTABLE_OFFSET_S = 0.03
_NOTABLE_JITTER_S = 0.003
_NOTABLE_MISFIT, _HOPELESS_MISFIT = 1.2, 1.5  # good rigs leave 0.3 to 0.9
_STRAINED_FOCAL = 0.06  # with a misfit left; a wide lens's correction stalls not far beyond
_MISFIT = (
    "Camera and IMU disagree by more than Cairn can allow for, so the map's size may be several percent off. "
    "Run `cairn calibrate`: the principal point, the camera's distance from the IMU or a gain may be wrong."
)
_UNTRUSTED = "The map's size and shape cannot be trusted."
_UNSEEN = (
    "It is not joined to the earlier flights, since none of their wall was recognised. "
    "Resume with a flight that passes wall of both."
)
_REPEATS = (
    "It is not joined to the earlier flights, since the wall repeats and it would fit in several places. "
    "Resume with a flight that shows a corner, a door or anything else that is there only once."
)


def make_report(scan: Scan, final: AdjustedFlight, posed: int, shifts_ns: list[int], counts: dict) -> dict:
    """`posed` frames have a pose; `shifts_ns` are the flights' clocks'; `counts` are those of the surface."""
    tracking, main = scan.note("tracking"), final.poses.segments == final.poses.main_segment()
    network = scan.note("network", {})
    flights = flights_of(scan)
    legs = [(keyframe.stamp_ns, leg.gnss) for keyframe, leg in timeline(scan, final.poses)]
    stamps_ns, fixes = zip(*compress(legs, main), strict=True)
    fault = _fault(scan, flights, final)
    totals = {name: sum(flight.progress[name] for flight in flights) for name in _COUNTS}
    return {
        **totals,
        "keyframes": len(final.poses),
        "surfels": counts["surfels"],
        "samples": counts["samples"],
        "network_model": scan.settings(DepthSettings, "depth").model if network.get("passes") else None,
        "network_passes": network.get("passes", 0),
        "inferred_frames": counts.get("inferred_frames", 0),
        "ties": final.ties,
        "segments": len(np.unique(final.poses.segments)),
        "flights": [_flight(*pair, final) for pair in zip(flights, shifts_ns, strict=True)],
        "scale_sigma": final.scale_sigma,
        "time_offset_s": _time_offset_s(flights[-1], final),
        "time_offset_drift_s": float(final.offsets_s[-1] - final.offsets_s[flights[-1].keyframes[0]]),
        "readout_s": float(final.corrections[READOUT_S]),
        "mount_error_deg": np.degrees(final.corrections[MOUNT_TURN_RAD]).round(3).tolist(),
        "focal_error": round(float(final.corrections[FOCAL]), 6) + 0.0,
        "distortion_error": round(float(final.corrections[DISTORTION]), 6) + 0.0,
        "imu_noise": tracking["imu_noise"],
        "earth": place_on_earth(np.array(stamps_ns), final.map_from_body[main], np.concatenate(fixes)),
        "fault": fault,
        "warnings": [
            *(told for told in _flight_warnings(flights, shifts_ns, final) if told not in fault),
            # With a fault, the lens and the mount have only bent to fit it.
            *([f"{_UNTRUSTED} {fault}"] if fault else _rig_warnings(scan, final)),
            *_map_warnings(scan, final, totals["frames"] - totals["frames_dropped"] - posed, counts),
            *network.get("warnings", []),
        ],
    }


def cpu_s(scan: Scan, meter: Meter) -> dict[str, float]:
    """After a live flight the nodes' own time is in the scan."""
    return {part: round(meter.cpu_s[part] + scan.note(f"cpu_s.{part}", 0.0), 3) for part in PARTS}


def _fault(scan: Scan, flights: list[Flight], final: AdjustedFlight) -> str:
    """What spoils the main map. A short flight with a fault does not spoil a scan that is mostly others'."""
    main = final.poses.segments == final.poses.main_segment()
    for flight in flights:
        if flight.progress.get("fault") and main[flight.keyframes].sum() > _SPOILING_SHARE * main.sum():
            return flight.progress["fault"]
    stated_px, error = scan.rig().camera.pinhole.fx, final.corrections[FOCAL]
    if abs(error) > (_STRAINED_FOCAL if final.imu_misfit > _NOTABLE_MISFIT else HOPELESS_FOCAL):
        return foreign_lens(stated_px, stated_px * (1 + error), bounded=True).text
    # An IMU that is merely uncalibrated may misfit as much, but on a path whose size is plain.
    broken = final.imu_misfit > _HOPELESS_MISFIT and (final.scale_sigma or 0.0) > _NOTABLE_SCALE_SIGMA
    return f"Over much of the flight, {DISAGREE}. {REMEDY}" * broken


def _flight(flight: Flight, shift_ns: int, final: AdjustedFlight) -> dict:
    return {
        **{name: flight.progress[name] for name in _COUNTS},
        "keyframes": len(flight.keyframes),
        "segments": np.unique(final.poses.segments[flight.keyframes]).tolist(),
        "time_offset_s": _time_offset_s(flight, final),
        "clock_shift_s": shift_ns // 10**9,
    }


def _time_offset_s(flight: Flight, final: AdjustedFlight) -> float:
    return float(final.offsets_s[flight.keyframes[-1]] + flight.progress.get("epoch_ns", 0) * 1e-9)


def _flight_warnings(flights: list[Flight], shifts_ns: list[int], final: AdjustedFlight) -> list[str]:
    if len(flights) == 1:
        return flights[0].progress["warnings"]
    warnings, segments = [], final.poses.segments
    for number, (flight, shift_ns) in enumerate(zip(flights, shifts_ns, strict=True), 1):
        own = [*flight.progress["warnings"]]
        if number > 1 and not np.isin(segments[flight.keyframes], segments[: flight.keyframes.start]).any():
            later = np.isin(segments[flight.keyframes], segments[flight.keyframes.stop :]).any()
            own += [_REPEATS if flight.progress["ambiguous"] else _UNSEEN] * (not later)
        if shift_ns:
            own.append(
                f"Its clock overlaps an earlier flight's, so trajectories add {shift_ns // 10**9} s to it."
            )
        warnings += [f"Flight {number}: {sentence}" for sentence in own]
    return warnings


def _rig_warnings(scan: Scan, final: AdjustedFlight) -> list[str]:
    if final.imu_misfit > _NOTABLE_MISFIT:  # the corrections have only bent to fit what they cannot mend
        return [_MISFIT]
    rig, warnings = scan.rig(), []
    allowed = "Cairn allowed for it; calibrating again would do better."
    if (turn_deg := np.degrees(np.linalg.norm(final.corrections[MOUNT_TURN_RAD]))) > _NOTABLE_MOUNT_TURN_DEG:
        warnings.append(f"The camera is mounted {turn_deg:.1f} degrees off its calibration. {allowed}")
    if (error := lens_error(rig.camera, final.corrections)) > _NOTABLE_LENS_ERROR:
        found = corrected_lens(rig.camera, final.corrections)
        warnings.append(
            f"The lens is {100 * error:.1f} % off its calibration: the flight shows a focal length of "
            f"{found.pinhole.fx:.1f} px and a first distortion term of {found.distortion[0]:.3f}, not "
            f"{rig.camera.pinhole.fx:.1f} and {rig.camera.distortion[0]:.3f}. The finished map allows for "
            "it, but the live one is bowed. Calibrate the camera again."
        )
    if final.jitter_s > _NOTABLE_JITTER_S:
        warnings.append(
            f"The camera's stamps jitter by {1e3 * final.jitter_s:.0f} ms. Cairn allowed for it, at some "
            "cost in accuracy. Have the driver stamp each frame at its exposure, not on arrival."
        )
    by_arrival = scan.note("tracking").get("epoch_ns")  # then it is only the camera's latency
    if abs(late_s := final.offsets_s[-1] - rig.time_offset_s) > _NOTABLE_OFFSET_S and not by_arrival:
        warnings.append(f"The camera-IMU time offset is {1e3 * late_s:.0f} ms off its calibration. {allowed}")
    return warnings


def _map_warnings(scan: Scan, final: AdjustedFlight, unposed: int, counts: dict) -> list[str]:
    segments, warnings = len(np.unique(final.poses.segments)), []
    if unposed >= _NOTABLE_FRAMES:
        why = ": scale was not yet known, or the camera or IMU had failed" * scan.rig().has_imu
        warnings.append(f"{unposed} frames have no pose{why}.")
    if counts["samples"] < _NOTABLE_YIELD * counts["pixels"]:
        share = f"only {counts['samples'] / counts['pixels']:.0%} of the pixels"
        warnings.append(
            f"There was depth for {share}. Keep the depth camera within range, and out of the sun."
            if scan.rig().has_depth
            else f"Stereo found depth for {share}. "
            "Unless they show sky or blank wall, the calibration or the poses are wrong."
        )
    if final.scale_sigma and final.scale_sigma > _NOTABLE_SCALE_SIGMA:
        warnings.append(
            f"The map's size is uncertain by {100 * final.scale_sigma:.0f} % or more. Fly longer, speed up "
            "and slow down more, or damp the IMU's vibration."
        )
    warnings += [
        f"A loss of {lost_s:.0f} s was bridged by the IMU, so the parts may be {100 * sigma_m:.0f} cm off."
        for lost_s, sigma_m in final.bridges
    ]
    if segments > 1:
        warnings.append(
            f"The flight is in {segments} unjoined segments; all but the longest are in segments/."
        )
    return warnings
