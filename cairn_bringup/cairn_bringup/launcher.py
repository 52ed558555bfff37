"""`cairn launch`: starts a launch file's nodes where `ros2 launch` is not installed, and sees them end."""

import ctypes
import importlib.util
import math
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import yaml

from cairn_bringup.launch_file import Program, read_launch
from cairn_bringup.restarts import DELAY_S, Restarts
from cairn_core import shared_memory
from cairn_core.errors import CairnError, InputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_COMMIT_S = 15.0  # for the nodes to commit, before they are killed
_PR_SET_PDEATHSIG = 1


def launch(name: str, arguments: list[str]) -> int:
    """Returns the exit code, or raises a CairnError with that of the first node to fail, and its message."""
    programs = read_launch(name, arguments)
    if not (importlib.util.find_spec("rclpy") and importlib.util.find_spec("cairn_msgs")):
        raise InputError(
            "The nodes need rclpy and cairn_msgs. Run scripts/setup (after sourcing ROS 2 Jazzy, if you have "
            "it), or use `cairn map`, which needs no ROS."
        )
    signals: list[int] = []
    handlers = {number: signal.signal(number, lambda got, _: signals.append(got)) for number in _STOP_SIGNALS}
    children: list[_Child] = []
    with tempfile.TemporaryDirectory(prefix="cairn-launch-") as folder:
        try:
            children.extend(_Child(program, Path(folder)) for program in programs)
            restarts, names = Restarts(), [program.name for program in programs]
            while not signals and not any(child.ends_the_graph for child in children):
                for child in children:
                    child.tend(restarts, names)
                time.sleep(0.05)
            first = [child for child in children if child.ends_the_graph]
        finally:
            _stop(children)
            shared_memory.sweep()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        for child in first + children:
            child.raise_if_failed(unasked=child in first and not signals)
    return 130 if any(child.ended_unready() for child in children) else 0


class _Quoting(yaml.SafeDumper):
    """ROS reads quoted text as text, whatever it looks like."""


_Quoting.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)


class _Child:
    def __init__(self, program: Program, folder: Path):
        self._program, self._error_file = program, folder / f"{program.name}.error"
        self.ends_the_graph = False
        self._judged = False  # its present process has ended, and what follows is decided
        self._restart_s = math.inf
        parameters = folder / f"{program.name}.yaml"
        parameters.write_text(yaml.dump({"/**": {"ros__parameters": program.parameters}}, Dumper=_Quoting))
        self._command = [*program.command, "--params-file", str(parameters)]
        self._start()

    def _start(self) -> None:
        self._judged, self._restart_s = False, math.inf
        self._error_file.unlink(missing_ok=True)
        self.process = subprocess.Popen(
            self._command,
            env=self._program.environment | {"CAIRN_ERROR_FILE": str(self._error_file)},
            stdin=subprocess.DEVNULL,
            preexec_fn=_bind_to_launcher,
        )

    def tend(self, restarts: Restarts, graph: list[str]) -> None:
        if time.monotonic() > self._restart_s:
            self._start()
        if self._judged or (code := self.process.poll()) is None:
            return
        if self._program.respawn:
            verdict = restarts.judge(self._program.name, code, graph)
        else:
            verdict = "end the graph" if self._program.essential or self._message() else "go on without"
        self.ends_the_graph = verdict == "end the graph"
        self._judged = not self.ends_the_graph
        if verdict == "restart":
            self._restart_s = time.monotonic() + DELAY_S
            _say(f"{self._message() or self._how_it_ended()} It is started again.")
        elif verdict == "go on without" and code:
            _say(f"{self._message() or self._how_it_ended()} The others go on.")

    def ended_unready(self) -> bool:
        """A node that is still importing is simply ended by SIGTERM."""
        return self._is_needed() and self.process.returncode == -signal.SIGTERM

    def raise_if_failed(self, unasked: bool) -> None:
        code = self.process.returncode
        if self._message() and not self._judged:
            error = CairnError(self._message())
            error.exit_code = code
            raise error
        if code != 0 and (unasked or (self._is_needed() and not self.ended_unready())):
            raise CairnError(f"{self._how_it_ended()} `cairn finish DIR` finishes what the scan holds.")

    def _is_needed(self) -> bool:
        """Whether the scan lacks something if it does not stop in good order."""
        return (self._program.essential or self._program.name == "tracking_node") and not self._judged

    def _message(self) -> str:
        return self._error_file.read_text() if self._error_file.exists() else ""

    def _how_it_ended(self) -> str:
        code = self.process.returncode
        how = f"was ended by signal {-code}" if code < 0 else f"failed with exit code {code}"
        return f"{self._program.name} {how}."


def _say(sentence: str) -> None:
    with suppress(OSError):  # the terminal may be gone, or the log's disk full
        print(f"cairn: {sentence}", file=sys.stderr)


def _bind_to_launcher() -> None:
    # Ctrl-C would make a node print a traceback while it imports; the launcher passes it on as SIGTERM.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # and so does Linux, if the launcher is killed


def _stop(children: list[_Child]) -> None:
    for child in children:
        child.process.terminate()
        child.process.send_signal(signal.SIGCONT)
    deadline_s = time.monotonic() + _COMMIT_S
    for child in children:
        try:
            child.process.wait(max(deadline_s - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.process.kill()
            child.process.wait()
