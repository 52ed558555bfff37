"""Half an hour on the ground, before a flight and within one: memory, disk, and the flight after."""

import argparse
import resource
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from cairn_bringup.recordings.recording import Recording
from cairn_bringup.simulator.faults import Imaging, Imu, Route, Stop
from cairn_bringup.simulator.flight import write_path
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.measurements import Frame, Measurement
from common.reference import add_reference
from common.tables import print_heading, print_row
from tracking import track, workers

PLAN = replace(SHORT, rows=2, image_size=(320, 240), imu=Imu(warming_rad_s=0.02))


@dataclass
class Watched:
    """A recording that notes the process's memory at each of its frames."""

    recording: Recording
    resident_mb: list[float] = field(default_factory=list)

    def __getattr__(self, name: str) -> object:
        return getattr(self.recording, name)

    def measurements(self) -> Iterator[Measurement]:
        for measurement in self.recording.measurements():
            if isinstance(measurement, Frame):
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                self.resident_mb.append(pages * resource.getpagesize() / 1e6)
            yield measurement


def wait(tools: Path, when: str, lasts_s: float) -> list[str]:
    people = Imaging(people_s=tuple(range(30, int(lasts_s), 45)))
    waits = {
        "before": {"rest_s": lasts_s},
        "between": {"route": Route(stops=(Stop(10, lasts_s, landed=True),))},
    }
    plan = replace(PLAN, imaging=people, **waits[when])
    watched = Watched(open_flight(plan))
    with tempfile.TemporaryDirectory() as scratch:
        write_path(Path(scratch, "truth.tum"), Simulation(plan))
        run = track(watched, tools, Path(scratch))
    early_mb, late_mb = (
        watched.resident_mb[int(share * lasts_s * plan.image_rate_hz)] for share in (0.2, 1.0)
    )
    figures = [f"{late_mb - early_mb:.1f}", f"{run['scan_mb']:.1f}", f"{run['segments']}"]
    return [when, f"{lasts_s:.0f}", *figures, f"{run['live_m']:.3f}", f"{run['final_m']:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_reference(parser)
    tools = parser.parse_args().reference / "tools"
    print_heading(["wait", "lasts_s", "memory_gained_mb", "scan_mb", "segments", "live_m", "final_m"])
    with workers(2) as pool:
        runs = [pool.submit(wait, tools, when, s) for s in (5.0, 1800.0) for when in ("before", "between")]
        for run in runs:
            print_row(run.result())


if __name__ == "__main__":
    main()
