"""The `cairn` command. Its modules add the subcommands, and import late, so that help is instant."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cairn_bringup.cli import calibrate, doctor, export, launch, mapping, model, render, tune, view
from cairn_core.errors import CairnError
from cairn_core.interrupts import never_swallowed
from cairn_core.terminal import plain_stdout, printable


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    # The matrices are small: BLAS's threads would only spin, and make results depend on the core count.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    atexit.register(gc.freeze)  # or Python's last collections would go through all that numba has loaded
    try:
        with never_swallowed(), plain_stdout():
            code = given.run(given) or 0
        sys.stdout.flush()
        return code
    except CairnError as error:
        print(printable(f"cairn: {error}"), file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print(f"\ncairn: Interrupted. {given.if_interrupted}".rstrip(), file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cairn",
        description="Metric surfel maps of buildings, from a drone's camera and IMU.",
        epilog="Exit codes: 0 done; 2 the input cannot be used; 3 it was fine, but nothing could be mapped.",
    )
    parser.add_argument("--version", action="version", version=f"cairn {version('cairn')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for module in (mapping, view, export, render, launch, calibrate, doctor, tune, model):
        module.register(commands)
    return parser
