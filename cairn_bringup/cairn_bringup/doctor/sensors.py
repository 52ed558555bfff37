"""All the checks of a rig's sensors. Each goes as far as what it needs is there."""

from collections.abc import Iterator
from typing import NamedTuple

from cairn_bringup.doctor.evidence import Evidence, Footage, decoded, gather
from cairn_bringup.doctor.inputs import Input
from cairn_bringup.doctor.listing import subjects
from cairn_bringup.doctor.offset import check_offset
from cairn_bringup.doctor.pictures import check_depth, check_pictures
from cairn_bringup.doctor.readings import check_imu, check_navigation, check_vibration, usable
from cairn_bringup.doctor.streams import check_stream, in_order, streams_of
from cairn_bringup.doctor.trial import try_tracking
from cairn_core.clocks.words import ONE_CLOCK
from cairn_core.errors import InputError
from cairn_tracking.airframe import Airframe
from cairn_tracking.checkup.alignment import align
from cairn_tracking.checkup.calibration import check_against_gyro
from cairn_tracking.checkup.findings import NOTE, PROBLEM, UNCHECKED, Finding
from cairn_tracking.checkup.following import follow
from cairn_tracking.checkup.mount import check_lever
from cairn_tracking.settings import TrackingSettings

_BY_TURNS = ("Clocks", "Lens", "Mount", "Tracking")


class Examined(NamedTuple):
    findings: list[Finding]
    pixels: int  # of a frame; 0 if unknown
    duration_s: float


def check_sensors(given: Input, settings: TrackingSettings, live: bool, trial: bool = True) -> Examined:
    findings, rig, mask = list(given.findings), given.rig, b""
    try:
        evidence, footage = gather(given.samples(), given.frame_count)
    except InputError as error:
        return Examined([*findings, Finding(PROBLEM, "Input", str(error))], 0, 0.0)
    said = {finding.text for finding in findings}
    unsaid = [warning for warning in given.warnings if warning not in said]
    findings += [Finding(NOTE, "Clocks" if ONE_CLOCK in warning else "Input", warning) for warning in unsaid]
    try:
        mask = Airframe(rig.camera, settings.mask, may_search=False).mask if rig else b""
    except InputError as error:
        findings.append(Finding(PROBLEM, "Picture", str(error)))
    findings += _check(given, evidence, footage, mask, settings.coast_s, live)
    if subjects(findings, PROBLEM):
        findings = _put_off(findings)
    elif trial and rig and (rig.has_imu or rig.has_depth):
        findings.append(try_tracking(given.samples(), usable(evidence.imu), rig, settings))
    rate_hz = streams_of(evidence, {})[0].rate_hz
    pixels = rig.camera.pinhole.width * rig.camera.pinhole.height if rig else 0
    return Examined(findings, pixels, len(evidence.frames_ns) / rate_hz if rate_hz else 0.0)


def _put_off(findings: list[Finding]) -> list[Finding]:
    """Advice on how to turn the rig would only mislead, while a problem may be what hides the turns."""
    kept = [
        finding for finding in findings if finding.level is not UNCHECKED or finding.subject not in _BY_TURNS
    ]
    told = {finding.subject for finding in kept}
    waiting = [subject for subject in _BY_TURNS if subject not in told]
    return kept + [Finding(UNCHECKED, subject, "") for subject in waiting]


def _check(
    given: Input, evidence: Evidence, footage: Footage, mask: bytes, coast_s: float, live: bool
) -> Iterator[Finding]:
    rig, imu, (camera, inertial) = given.rig, usable(evidence.imu), streams_of(evidence, given.names)
    has_depth = bool(rig and rig.has_depth)
    # Without either, a recording's frames may be single photographs.
    streams = [inertial] * bool(len(evidence.imu)) + [camera] * bool(len(evidence.imu) or has_depth or live)
    timing = [f for stream in streams if len(stream.stamps_ns) for f in check_stream(stream, live, coast_s)]
    yield from timing
    if len(evidence.imu):
        yield from check_imu(evidence.imu)
        yield check_vibration(imu, live)
    yield from check_navigation(evidence, given.names)
    if not len(evidence.frames_ns):
        return
    if has_depth:
        yield check_depth(footage, given.names.get("Depth", "The depth camera"), len(evidence.imu) > 0)
    kept_ns = evidence.frames_ns[in_order(evidence.frames_ns)]  # not those after the clock was set back
    runs = [
        shots for shots in footage.bursts if len(evidence.imu) and shots and shots[-1].stamp_ns in kept_ns
    ]
    bursts = [burst for shots in runs if (burst := follow(decoded(shots), mask))]
    yield from check_pictures(evidence, footage, bursts, rig, mask)
    if rig:
        yield from check_lever(rig)
    if not len(evidence.imu):
        yield Finding(UNCHECKED, "Lens", "There is no gyro to hold it against.")
        return
    if rig and bursts:
        lens = rig.camera.pinhole
        rig = rig if bursts[0].picture.shape == (lens.height, lens.width) else None
    alignment = align(imu, bursts, rig, camera.lag_s)
    yield from check_against_gyro(rig, alignment)
    if "Clocks" not in subjects(timing, PROBLEM):
        yield from check_offset(camera, rig, alignment, given.arrived)
