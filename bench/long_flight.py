"""What mapping and finishing cost in the course of ten minutes, four laps round a building."""

import argparse
import resource
import shutil
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np

from cairn_bringup import commands
from cairn_bringup.config import load_config
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_bringup.simulator.scenes import ROUND
from cairn_core.measurements import Frame, Measurement
from cairn_tracking.tracker import Tracker
from common.runs import apart, cairn, report_of
from common.store import add_keep, stored_flight, workplace
from common.tables import print_heading, print_row

PART_S = 300  # the scan is copied then, and finished apart
LAPS = 4
STAGES = ("reading", "tracking", "depth", "fusion")  # reading shows how the machine's speed has changed


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def fly_watched(bag: Path, whole: Path, part: Path) -> np.ndarray:
    """At each frame: the flight's time, the CPU time of each stage, and the peak memory."""
    config, meter, rows = load_config([], ["depth.model=none"]), Meter(), []
    recording = open_recording(bag, [], None, config.reading)

    def watched(measurements: Iterator[Measurement]) -> Iterator[Measurement]:
        for measurement in measurements:
            if isinstance(measurement, Frame):
                time_s = (measurement.stamp_ns - EPOCH_NS) * 1e-9
                rows.append((time_s, *(meter.cpu_s[stage] for stage in STAGES), peak_mb()))
                if time_s > PART_S and not part.exists():
                    shutil.copytree(whole, part)
                    meter.charge("startup")
            yield measurement

    commands.warm_up(surface=True)
    stream = watched(recording.measurements())
    with patch.object(recording, "measurements", lambda: stream):
        fly(recording, Tracker(recording.rig, config.tracking), whole, config, meter, mapping=True)
    return np.array(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_keep(parser)
    with workplace(None) as scratch, workplace(parser.parse_args().keep) as store:
        whole, part = scratch / "whole", scratch / "part"
        times_s, *clocks_s, memory_mb = apart(fly_watched, stored_flight(store, ROUND) / "bag", whole, part)
        print_heading(["Lap", *(f"{stage.title()}, CPU s" for stage in STAGES), "Peak memory, MB"])
        for lap, span_s in enumerate(pairwise(np.linspace(times_s[0], times_s[-1], LAPS + 1)), 1):
            spent_s = [f"{np.ptp(np.interp(span_s, times_s, clock_s)):.1f}" for clock_s in clocks_s]
            print_row([str(lap), *spent_s, f"{np.interp(span_s[1], times_s, memory_mb):.0f}"])
        print()
        print_heading(["Flight, s", "Keyframes", "Surfels", "Finishing, CPU s", "Peak memory, MB"])
        for folder in (part, whole):
            costs, report = cairn("finish", folder), report_of(folder)
            counts = [f"{report[name]:,.0f}" for name in ("duration_s", "keyframes", "surfels")]
            print_row([*counts, f"{costs['cpu_s']:.1f}", f"{costs['peak_mb']:.0f}"])


if __name__ == "__main__":
    main()
