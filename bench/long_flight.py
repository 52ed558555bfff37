"""What tracking and its finishing cost in the course of ten minutes, four laps round a building."""

import argparse
import resource
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

from cairn_bringup import commands
from cairn_bringup.config import load_config
from cairn_bringup.finishing import finish
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_bringup.simulator.scenes import ROUND
from cairn_core.measurements import Frame, Measurement
from cairn_tracking.tracker import Tracker
from common.store import add_keep, stored_flight, workplace
from common.tables import print_heading, print_row

PART_S = 300  # the scan is copied then, and finished apart


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def track(bag: Path, whole: Path, part: Path) -> np.ndarray:
    """At each frame: the flight's time, the CPU time of tracking and of reading, and the peak memory."""
    config, meter, rows = load_config(), Meter(), []
    recording = open_recording(bag, [], None, config.reading)

    def watched(measurements: Iterator[Measurement]) -> Iterator[Measurement]:
        for measurement in measurements:
            if isinstance(measurement, Frame):
                time_s = (measurement.stamp_ns - EPOCH_NS) * 1e-9
                rows.append((time_s, meter.cpu_s["tracking"], meter.cpu_s["reading"], peak_mb()))
                if time_s > PART_S and not part.exists():
                    shutil.copytree(whole, part)
                    meter.charge("startup")
            yield measurement

    commands.warm_up(surface=False)
    stream = watched(recording.measurements())
    with patch.object(recording, "measurements", lambda: stream):
        fly(recording, Tracker(recording.rig, config.tracking), whole, config, meter, mapping=False)
    return np.array(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_keep(parser)
    with workplace(None) as scratch, workplace(parser.parse_args().keep) as store:
        whole, part = scratch / "whole", scratch / "part"
        times_s, *clocks_s, memory_mb = track(stored_flight(store, ROUND) / "bag", whole, part)
        # Reading does the same work in every minute, so it shows how the machine's speed has changed.
        print_heading(["Minute", "Tracking, CPU s", "Reading, CPU s", "Peak memory, MB"])
        for name, span_s in (("second", [60, 120]), ("last", times_s[-1] - [60, 0])):
            spent_s = [f"{np.ptp(np.interp(span_s, times_s, clock_s)):.2f}" for clock_s in clocks_s]
            print_row([name, *spent_s, f"{np.interp(span_s[1], times_s, memory_mb):.0f}"])
        print()
        print_heading(["Flight, s", "Keyframes", "Loops", "Finishing, CPU s", "Peak memory, MB"])
        for folder in (part, whole):
            began_s, report = time.process_time(), finish(folder, surface=False)
            counts = [f"{report[name]:.0f}" for name in ("duration_s", "keyframes", "loops")]
            print_row([*counts, f"{time.process_time() - began_s:.1f}", f"{peak_mb():.0f}"])


if __name__ == "__main__":
    main()
