"""`cairn demo`: a simulated flight, mapped by the same commands as any other."""

import itertools
import shlex
import shutil
from pathlib import Path

from cairn_bringup import run_folder
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import DEMO
from cairn_core.scan_file import check_free


def prepare_demo(out: Path | None, live: bool, overwrite: bool) -> list[str]:
    """Simulate the flight. Returns the `cairn` arguments that map it."""
    if out is None:
        names = itertools.chain(["cairn-demo"], (f"cairn-demo-{number}" for number in itertools.count(2)))
        out = next(path for path in map(Path, names) if overwrite or not path.exists())
    check_free(out, "--out", overwrite)
    flight = out / "simulated"
    shutil.rmtree(flight / "bag", ignore_errors=True)
    write_flight(flight, DEMO)
    run_folder.clear(out)
    bag = flight / "bag"
    arguments = (
        ["launch", "replay", f"bag:={bag}", f"out:={out}"] if live else ["map", f"--out={out}", str(bag)]
    )
    print(f"Running   cairn {shlex.join(arguments)}", flush=True)
    return arguments
