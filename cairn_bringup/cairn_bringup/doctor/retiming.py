"""A time offset beyond tracking's reach, found from the whole recording, so that it can be mapped again."""

from dataclasses import replace

from cairn_bringup.doctor.evidence import decoded, gather
from cairn_bringup.doctor.readings import usable
from cairn_bringup.doctor.streams import streams_of
from cairn_bringup.recordings.source import Source
from cairn_tracking.checkup.alignment import align
from cairn_tracking.checkup.calibration import check_time_offset
from cairn_tracking.checkup.findings import PROBLEM
from cairn_tracking.checkup.following import follow


def retimed(source: Source) -> Source | None:
    """With the offset at which the pictures and the gyro turn alike. None if the stated one will do."""
    rig, (evidence, footage) = source.rig, gather(source.samples(), source.frame_count)
    bursts = [burst for shots in footage.bursts if (burst := follow(decoded(shots), b""))]
    found_s = align(usable(evidence.imu), bursts, rig, streams_of(evidence, {})[0].lag_s).offset_s
    if found_s is None or (finding := check_time_offset(rig.time_offset_s, found_s)).level is not PROBLEM:
        return None
    source.warnings.append(f"{finding.text} This recording was mapped with that; a live flight would fail.")
    return replace(source, calibrate=lambda: replace(rig, time_offset_s=found_s))
