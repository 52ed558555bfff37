"""The folder that a benchmark works in, and the simulated recordings that it keeps there."""

import argparse
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import FlightPlan
from common.runs import apart


def add_keep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="works there, and takes what it simulated there before"
    )


@contextmanager
def workplace(keep: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        yield folder.absolute()


def place_of(store: Path, plan: object) -> Path:
    """A name that changes with anything in the plan."""
    return store / hashlib.sha256(repr(plan).encode()).hexdigest()[:16]


def stored(store: Path, plan: object, write: Callable[..., object], *arguments: object) -> Path:
    """The plan's folder. Unless it is there, `write(folder, *arguments)` makes it."""
    if not (folder := place_of(store, plan)).exists():
        shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
        apart(write, partial, *arguments)
        partial.rename(folder)
    return folder


def stored_flight(store: Path, plan: FlightPlan) -> Path:
    """The plan's bag and truth."""
    return stored(store, plan, write_flight, plan)
