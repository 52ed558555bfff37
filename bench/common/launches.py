"""`cairn launch` in a session of its own, and what can be seen of it from outside."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cairn_core.errors import InputError
from cairn_core.scan import Scan
from common.runs import CAIRN

# Met only by a failure: a busy machine that has to compile every kernel is slow.
PATIENCE_S = float(os.environ.get("CAIRN_TEST_PATIENCE_S", "400"))


@contextmanager
def launched(arguments: Sequence[str], log: Path, inside: Sequence[str] = ()) -> Iterator[subprocess.Popen]:
    """Whatever is left of it at the end is killed."""
    command = [*inside, "setpriv", "--pdeathsig=TERM", CAIRN, "launch", *arguments]
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def until(condition: Callable[[], object], *logs: Path) -> None:
    end_s = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > end_s:
            raise TimeoutError("\n".join(log.read_text() for log in logs))
        time.sleep(0.05)


def progress(folder: Path) -> tuple[int, int]:
    """The keyframes that are stored, and those that the stored map holds."""
    with suppress(InputError), Scan(folder) as scan:
        return scan.keyframe_count(), scan.note("fusion", {"newest": -1})["newest"] + 1
    return 0, 0


def session_members(process: subprocess.Popen) -> dict[str, int]:
    """The living processes that it started, by their command lines."""
    members = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, _, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(session) == process.pid != int(folder.name) and state != "Z":
                members[(folder / "cmdline").read_text()] = int(folder.name)
        except OSError:
            pass  # it has just ended
    return members


def pid_of(process: subprocess.Popen, word: str) -> int | None:
    """Of the process that it started whose command line has that word, or None."""
    return next((pid for command, pid in session_members(process).items() if word in command), None)
