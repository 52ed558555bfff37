"""Named cases, and the command line of a benchmark that goes through them."""

import argparse
from collections.abc import Sequence
from dataclasses import replace

from cairn_bringup.simulator.plan import DEMO
from cairn_bringup.simulator.scenes import SCENES
from common.reference import add_reference
from common.store import add_keep

FLIGHTS = SCENES | {
    "demo": DEMO,
    "mid-air": replace(DEMO, seed=13, start_s=7.0, time_offset_s=0.018, vibration_m_s2=2.0),
    "1080p": replace(DEMO, seed=14, image_size=(1920, 1080)),
    "long": replace(DEMO, seed=15, wall_width_m=45.0, wall_height_m=24.0, rows=8),
}
TOLERANCES_M = {"near": 0.02, "far": 0.15, "farthest": 0.25}  # the others have 5 cm


def case_parser(description: str, names: list[str], usual: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, epilog=f"Cases: {', '.join(names)}.")
    add_reference(parser)
    parser.add_argument("--only", nargs="+", choices=names, default=usual, metavar="CASE")
    add_keep(parser)
    return parser
