"""`cairn launch`: starts a launch file's nodes where `ros2 launch` is not installed, and sees them end."""

import ctypes
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from cairn_bringup.launch_file import Program, read_launch
from cairn_core.errors import CairnError, InputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_COMMIT_S = 15.0  # for the nodes to commit, before they are killed
_PR_SET_PDEATHSIG = 1


def launch(name: str, arguments: list[str]) -> int:
    """Returns the exit code, or raises a CairnError with that of the first node to fail, and its message."""
    # Unless asked, nothing is offered to the network: ROS lets anyone there read topics and call services.
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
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
            while not signals and not any(child.has_ended_the_graph() for child in children):
                for child in children:
                    child.report_loss()
                time.sleep(0.05)
            first = [child for child in children if child.has_ended_the_graph()]
        finally:
            _stop(children)
            for number, handler in handlers.items():
                signal.signal(number, handler)
        for child in first + children:
            child.raise_if_failed(unasked=child in first and not signals)
    return 130 if any(child.ended_unready() for child in children) else 0


class _Child:
    def __init__(self, program: Program, folder: Path):
        self._program, self._error_file = program, folder / f"{program.name}.error"
        self._reported = False
        parameters = folder / f"{program.name}.yaml"
        # ROS reads quoted text as text, whatever it looks like.
        dumper = type("Quoting", (yaml.SafeDumper,), {})
        yaml.add_representer(
            str, lambda d, text: d.represent_scalar("tag:yaml.org,2002:str", text, '"'), dumper
        )
        parameters.write_text(yaml.dump({"/**": {"ros__parameters": program.parameters}}, Dumper=dumper))
        self.process = subprocess.Popen(
            [*program.command, "--params-file", parameters],
            env=program.environment | {"CAIRN_ERROR_FILE": str(self._error_file)},
            stdin=subprocess.DEVNULL,
            preexec_fn=_bind_to_launcher,
        )

    def has_ended_the_graph(self) -> bool:
        return self.process.poll() is not None and (self._program.essential or self._error_file.exists())

    def report_loss(self) -> None:
        if self.process.returncode and not (self._reported or self.has_ended_the_graph()):
            print(f"cairn: {self._how_it_ended()} The others go on.", file=sys.stderr)
            self._reported = True

    def ended_unready(self) -> bool:
        """A node that is still importing is simply ended by SIGTERM."""
        return self._program.essential and self.process.returncode == -signal.SIGTERM

    def raise_if_failed(self, unasked: bool) -> None:
        code = self.process.returncode
        if self._error_file.exists():
            error = CairnError(self._error_file.read_text())
            error.exit_code = code
            raise error
        if self._program.essential and code != 0 and (unasked or not self.ended_unready()):
            raise CairnError(f"{self._how_it_ended()} `cairn finish DIR` finishes what the scan holds.")

    def _how_it_ended(self) -> str:
        code = self.process.returncode
        how = f"was ended by signal {-code}" if code < 0 else f"failed with exit code {code}"
        return f"{self._program.name} {how}."


def _bind_to_launcher() -> None:
    # Ctrl-C would make a node print a traceback while it imports; the launcher passes it on as SIGTERM.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)  # and so does Linux, if the launcher is killed


def _stop(children: list[_Child]) -> None:
    for child in children:
        child.process.terminate()
    deadline_s = time.monotonic() + _COMMIT_S
    for child in children:
        try:
            child.process.wait(max(deadline_s - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.process.kill()
            child.process.wait()
