"""Whether this machine is ready: the depth network, Vulkan, the kernels, DDS and the disk."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from numba.core import event

from cairn_bringup import dds
from cairn_bringup.commands import warm_up
from cairn_core.clocks.words import duration
from cairn_core.errors import InputError
from cairn_core.scan_file import FILE_NAME, check_free
from cairn_depth.network import hub
from cairn_depth.network.files import FLIGHT_NAMES, is_readable, is_repository, prepared_path
from cairn_depth.network.opening import NoWeightsError, open_network
from cairn_depth.settings import DepthSettings
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, UNCHECKED, Finding, Level

_VULKAN_S = 60.0
_SHARED_MB = 7 * 64  # the profile's segment, for each of the nodes and two drivers
_MAP_BYTES_S, _PHOTO_BYTES_S = 1.6e6, 1.3  # of a scan in flight; the second is for each pixel of a frame
_BATTERY_S, _HOP_S = 20 * 60, 3 * 60


def check_model(model: str) -> Finding:
    if model == "none":
        return Finding(OK, "Model", "None, as depth.model says.")
    try:
        if is_repository(model) and not (
            is_readable(prepared_path(model)) or hub.cached(model, FLIGHT_NAMES)
        ):
            again = "cairn model" if model == DepthSettings.model else f"cairn model {model}"
            text = f"{model} is not on this machine, so blank wall stays empty. Run `{again}` while online."
            return Finding(NOTE, "Model", text)
        open_network(model)
    except hub.HubError as error:
        return Finding(NOTE, "Model", f"Cairn maps without it, since {error}. {error.remedy}.")
    except NoWeightsError as error:
        return Finding(NOTE, "Model", str(error))
    except InputError as error:
        return Finding(PROBLEM, "Model", str(error))
    return Finding(OK, "Model", f"{model} runs with no connection.")


class _Compiling(event.Listener):
    began = False

    def on_start(self, _: object) -> None:
        if not self.began:
            print("Compiling the kernels, once; it takes some minutes on a small board.", file=sys.stderr)
        self.began = True

    def on_end(self, _: object) -> None:
        """Only the first start matters."""


def check_kernels() -> Finding:
    """Compiles those that are not, so that no node does after take-off."""
    with event.install_listener("numba:compile", compiling := _Compiling()):
        warm_up(surface=True)
    return Finding(OK, "Kernels", "Compiled just now." if compiling.began else "Compiled.")


def check_vulkan(backend: str) -> Finding:
    """In a process of its own, which a GPU's driver may crash or hang. Only the live view is at stake."""
    if backend == "cpu":
        return Finding(OK, "Vulkan", "Not used, as render.backend says.")
    command = [sys.executable, "-P", "-m", "cairn_bringup.doctor.drawing", backend]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=_VULKAN_S)
        if not ended.returncode:
            level, _, text = ended.stdout.splitlines()[-1].partition(" ")
            return Finding(Level[level], "Vulkan", text)
    except subprocess.TimeoutExpired:
        pass
    text = "Its driver crashes or hangs, which would end the live view. Set render.backend to cpu."
    return Finding(NOTE, "Vulkan", text)


def check_dds(shared_memory: Path = Path("/dev/shm")) -> Finding:
    if "fastrtps" not in (middleware := os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"):
        return Finding(
            UNCHECKED, "DDS", f"Cairn's profile is for Fast DDS, not {middleware}. Watch for lost frames."
        )
    if (free_mb := shutil.disk_usage(shared_memory).free >> 20 if shared_memory.is_dir() else 0) < _SHARED_MB:
        return Finding(
            NOTE,
            "DDS",
            f"{shared_memory} has {free_mb} MB free, not {_SHARED_MB}, so large frames may be lost. Run "
            "`fastdds shm clean`; give a container --ipc=host or --shm-size=1g.",
        )
    named = os.environ.get(dds.PROFILE)
    if not named or not os.path.isfile(named):  # noqa: PTH113 (never raises)
        text = "A driver started from this shell may lose raw frames. First run: export"
        return Finding(NOTE, "DDS", f"{text} {dds.PROFILE}={dds.OWN_PROFILE.resolve()}")
    return Finding(OK, "DDS", f"A profile is set, and {shared_memory} has room.")


def check_disk(out: Path, pixels: int, recorded_s: float | None) -> Finding:
    """`recorded_s` is None before a flight."""
    try:
        check_free(out, "--out", overwrite=True)
        existing = next(path for path in (out, *out.absolute().parents) if path.exists())
        free = shutil.disk_usage(existing).free
        if free:
            with tempfile.TemporaryFile(dir=existing, buffering=0) as probe:
                probe.write(b"cairn")
                os.fsync(probe.fileno())
    except InputError as error:
        return Finding(PROBLEM, "Disk", str(error))
    except OSError as error:
        return Finding(
            PROBLEM, "Disk", f"Cannot write to {out}: {error.strerror}. Choose another with --out."
        )
    left_s = free / (_MAP_BYTES_S + _PHOTO_BYTES_S * pixels)
    room = f"{out} has room for {'about ' + duration(left_s) if left_s >= 1 else 'no second'} of flight."
    least_s, ample_s = (_HOP_S, _BATTERY_S) if recorded_s is None else (recorded_s / 2, 2 * recorded_s)
    if left_s < ample_s:
        return Finding(
            PROBLEM if left_s < least_s else NOTE, "Disk", f"{room} Free some space, or change --out."
        )
    if _is_in_memory(existing) and recorded_s is None:
        return Finding(NOTE, "Disk", f"{out} is in memory, and is lost with the power. Put it on the card.")
    if (out / FILE_NAME).exists():
        return Finding(
            NOTE, "Disk", f"{out} holds a scan already. Resume it, or choose another folder. {room}"
        )
    return Finding(OK, "Disk", room)


def _is_in_memory(folder: Path) -> bool:
    device = folder.stat().st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    number = f"{os.major(device)}:{os.minor(device)}"
    return any(words[2] == number and words[words.index("-") + 1] in ("tmpfs", "ramfs") for words in mounts)
