"""Scans that are flown in two parts."""

import shutil
from pathlib import Path

import numpy as np

from cairn_bringup import run_folder
from cairn_bringup.simulator.scenes import HALL
from cairn_core.tum import read_poses, write_poses
from common.cases import case_parser
from common.cutting import cut
from common.reference import score_run
from common.runs import cairn, recording_in, report_of
from common.store import stored_flight, workplace
from common.tables import print_heading, print_row

CUTS_S = {"facade_brick": 28.0, "euroc_mh05": 14.0, "herz_jesu": 12.5, "icl_kt2": 3.3}
HALLS = {"hall": (), "hall-no-gnss": ("/gnss/fix", "/baro/pressure")}
EARLIER_S = 5000


def fly(command: str, parts: list[Path], out: Path, outside: bool = False) -> dict:
    for part, option in zip(parts, ("--overwrite", "--resume"), strict=True):
        poses = ["--poses", part / "truth.tum"] * outside
        cairn(command, part, "--out", out, option, "--set", "depth.model=none", *poses)
    return report_of(out)


def halves(truth: Path, work: Path) -> dict:
    """The second half's clock is set earlier, and put right again for the scorer."""
    recording = recording_in(truth)
    at_s = CUTS_S[truth.name]
    parts = [cut(recording, work / "a", 0, at_s), cut(recording, work / "b", at_s, np.inf, -EARLIER_S)]
    report = fly("map", parts, work / "run", outside=truth.name == "herz_jesu")
    stamps_ns, poses = read_poses(path := work / "run" / run_folder.TRAJECTORY)
    second = stamps_ns < read_poses(truth / "truth.tum")[0][0] - EARLIER_S * 10**9 // 2
    stamps_ns[second] += EARLIER_S * 10**9
    write_poses(path, np.sort(stamps_ns), poses[np.argsort(stamps_ns)])
    return report


def batteries(flights: list[Path], without: tuple[str, ...], work: Path) -> dict:
    """Both on one clock, tracked only. Their truth goes to `work`, stamped as the run's trajectory is."""
    parts = [cut(flight / "bag", work / f"{n}", 0, np.inf, 0, without) for n, flight in enumerate(flights)]
    report = fly("track", parts, work / "run")
    stamps_ns, poses = zip(*(read_poses(flight / "truth.tum") for flight in flights), strict=True)
    shifted_ns = [
        ns + own["clock_shift_s"] * 10**9 for ns, own in zip(stamps_ns, report["flights"], strict=True)
    ]
    write_poses(work / "truth.tum", np.concatenate(shifted_ns), np.concatenate(poses))
    return report


def main() -> None:
    given = case_parser(__doc__, [*CUTS_S, *HALLS], [*CUTS_S, *HALLS]).parse_args()
    print_heading(
        ["Case", "Segments", "Trajectory error, mm", "Scale error, %", "F-score or landmarks covered"]
    )
    with workplace(given.keep) as store:
        for name in given.only:
            shutil.rmtree(work := store / f"resumed-{name}", ignore_errors=True)
            if name in HALLS:
                work.mkdir(parents=True)
                truth, report = work, batteries([stored_flight(store, p) for p in HALL], HALLS[name], work)
            else:
                report = halves(truth := given.reference.resolve() / "data" / name, work)
            score = score_run(given.reference / "tools", truth, work / "run")
            surface = score.get("f_score", score.get("landmarks_covered"))
            errors = f"{1e3 * score['ate_m']:.1f}", f"{100 * score['scale_error']:.2f}"
            print_row([name, str(report["segments"]), *errors, f"{surface:.3f}" if surface else ""])


if __name__ == "__main__":
    main()
