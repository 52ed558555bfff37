"""`cairn doctor` on flights that Cairn handles: the scenes, and the tracking benchmark's faults."""

import argparse
from pathlib import Path

import cv2

from cairn_bringup.doctor.inputs import Input
from cairn_bringup.doctor.listing import listed, subjects
from cairn_bringup.doctor.sensors import check_sensors
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.scenes import SCENES
from cairn_bringup.simulator.simulation import Simulation
from cairn_tracking.checkup.findings import NOTE, PROBLEM, UNCHECKED
from cairn_tracking.settings import TrackingSettings
from common.scenarios import scenarios
from common.store import add_keep, place_of, workplace
from common.tables import print_heading, print_row


class Pictures:
    """Only those that are looked at are drawn, and they are kept for the plans that are filmed alike."""

    def __init__(self, plan: FlightPlan, keep: Path):
        self._film = Film(Simulation(plan))
        self._folder = place_of(keep, plan.filmed())
        self._folder.mkdir(parents=True, exist_ok=True)

    def __getitem__(self, frame: int) -> bytes:
        if not (path := self._folder / str(frame)).exists():
            path.write_bytes(self._film[frame])
        return path.read_bytes()


def main() -> None:
    plans = SCENES | scenarios(seed=0)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=plans, default=list(plans), metavar="CASE")
    add_keep(parser)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    print_heading(["case", "problems", "unchecked", "notes"])
    with workplace(given.keep) as store:
        for name in given.only:
            source = open_flight(plans[name], Pictures(plans[name], store))._source
            flight = Input(samples=source.samples, frame_count=source.frame_count, rig=source.rig)
            findings = listed(check_sensors(flight, TrackingSettings(), live=False).findings)
            problems, notes = (" ".join(f.text for f in findings if f.level is lv) for lv in (PROBLEM, NOTE))
            print_row([name, problems, ", ".join(subjects(findings, UNCHECKED)), notes])


if __name__ == "__main__":
    main()
