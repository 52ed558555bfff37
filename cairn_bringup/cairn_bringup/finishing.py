"""From scan.db alone: adjust the whole flight, rebuild the surface and write the run's files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cairn_bringup import run_folder as files
from cairn_bringup.finished_scan import MIN_SURFELS
from cairn_bringup.meter import Meter
from cairn_bringup.rebuilding import rebuild
from cairn_bringup.report import cpu_s, make_report
from cairn_bringup.trajectories import write_trajectories
from cairn_core.errors import NothingMappedError
from cairn_core.ply import write_surfels
from cairn_core.records import KeyframePoses, Submap
from cairn_core.scan import Scan
from cairn_core.scan_file import check_writable
from cairn_core.surfels import gather
from cairn_export.pictures import front_view
from cairn_tracking.claim import check_landed
from cairn_tracking.corrections import corrected_lens
from cairn_tracking.whole_flight import AdjustedFlight, adjust_flight

_NO_SURFACE = {"surfels": 0, "samples": 0, "pixels": 0}
_STALE = f"{files.SURFELS} lacks this flight. `cairn finish` maps it too."
UNREFINED = "Finishing fused the map afresh, in place of the refined one. Run `cairn refine` again."


def finish(folder: Path, meter: Meter | None = None, surface: bool = True) -> dict:
    """Returns the report. Without `surface`, writes the trajectories alone and leaves the scan unfinished."""
    if meter is None:
        meter = Meter()
        meter.charge("startup")
    with Scan(folder) as scan:
        check_writable(folder)
        check_landed(scan)
        scan.snapshot()
        if not scan.keyframe_count():
            advice = scan.note("tracking", {}).get("advice", "Its flight ended before scale was known.")
            raise NothingMappedError(f"The scan in {folder} has no keyframe. {advice}")
        final, was_refined = adjust_flight(scan), scan.is_refined()
        posed, shifts_ns = write_trajectories(scan, final)
        submaps, counts = _build_surface(scan, final) if surface else ([], _NO_SURFACE)
        files.clear_joined(folder, final.poses, scan.poses("landed"))
        report = make_report(scan, final, posed, shifts_ns, counts)
        if surface:  # at one stroke: an export takes its place on Earth and its warnings from the report
            note = counts | {"corrections": final.corrections.tolist(), "report": report}
            scan.set_final(final.poses, submaps, note)
        elif (folder / files.SURFELS).exists():
            report["warnings"].append(_STALE)
        meter.charge("finishing")
        report["cpu_s"] = cpu_s(scan, meter)
        remedy = (
            "Come within the depth camera's range"
            if scan.rig().has_depth
            else "Fly sideways past a textured wall"
        )
    if surface and was_refined:
        report["warnings"].append(UNREFINED)
    files.write_report(folder / files.REPORT, report)
    if surface and report["surfels"] < MIN_SURFELS:
        raise NothingMappedError(
            f"The camera was tracked, but no surface could be measured. {remedy}, "
            "and check the calibration and any poses that you gave."
        )
    return report


def write_map(
    scan: Scan, poses: KeyframePoses, submaps: Sequence[Submap], place: Callable[[Path], Path] = Path
) -> int:
    """Each segment's surfels and preview, to where `place` says. Returns the main segment's count."""
    counts = {}
    for segment, folder in files.segment_folders(scan.folder, poses).items():
        surfels, cameras = gather(submaps, poses, segment), poses.map_from_camera[poses.segments == segment]
        write_surfels(place(folder / files.SURFELS), surfels)
        if len(surfels) >= MIN_SURFELS:
            files.write_png(place(folder / files.PREVIEW), front_view(surfels, cameras))
        counts[segment] = len(surfels)
    return counts[poses.main_segment()]


def _build_surface(scan: Scan, final: AdjustedFlight) -> tuple[list[Submap], dict]:
    landed = scan.poses("landed")  # first, so that one map is in memory at a time
    for segment, folder in files.segment_folders(scan.folder, landed).items():
        write_surfels(folder / files.LANDED / files.SURFELS, gather(scan.submaps("landed"), landed, segment))
    submaps, counts = rebuild(scan, final.poses, corrected_lens(scan.rig().camera, final.corrections))
    counts["surfels"] = write_map(scan, final.poses, submaps)
    return submaps, counts
