"""`cairn tune`: what it times, what it prints and the profile that it writes."""

import dataclasses
import os
import shlex
from argparse import Namespace
from pathlib import Path

import yaml
from tqdm import trange

from cairn_bringup.commands import warm_up
from cairn_bringup.config import Config, load_config
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.simulator.film import Film
from cairn_bringup.simulator.log import open_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.tuning.fitting import USABLE, Fit, fit_to_board
from cairn_bringup.tuning.timing import STAGES, Load, time_stages
from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_core.strain import Thermometer
from cairn_depth.network.opening import check_model

_HEADING = "# Written by `cairn tune`"


def tune_board(given: Namespace) -> None:
    config, out = load_config(given.config, given.set), given.out
    if out.is_dir() or not os.access(out.absolute().parent, os.W_OK):
        raise InputError(f"Cannot write {out}. Name a file in a writable folder with --out.")
    if out.exists() and not out.read_bytes().startswith(_HEADING.encode()):
        raise InputError(f"{out} exists, and `cairn tune` did not write it. Name another file with --out.")
    check_model(config.depth.model)
    recording, cores = _recording(given, config), given.cores or _cores()
    warm_up(surface=True)
    lens = recording.rig.camera.pinhole
    print(f"Timing    {lens.width} x {lens.height} px on {cores:.3g} cores. Each stage's load is in cores.\n")
    names = "".join(f"{stage:>9}" for stage in STAGES)
    print(f"{'Corners':>7}{'Spacing':>9}{'Pixels':>8} |{names}   A view")
    fit = fit_to_board(config, cores, lambda tried: _timed_aloud(recording, tried))
    with replacing(out) as partial:
        partial.write_text(f"{_HEADING}, for {cores:.3g} cores.\n{yaml.safe_dump(_profile(fit.config))}")
    print(f"\nLoad      {fit.total:.2f} cores, of {USABLE * cores:.2f} that may be used")
    print(f"View      {fit.config.render.rate_hz:g} a second")
    print(f"Profile   {out}; fly with config:={shlex.quote(str(out))}")
    for warning in _warnings(fit, cores):
        print(f"Warning   {warning}")


def _timed_aloud(recording: Recording, config: Config) -> Load:
    load, depth = time_stages(recording, config), config.depth
    settings = f"{config.tracking.corners:>7}{depth.spacing_deg:>5.1f} deg{depth.max_pixels:>8}"
    shares = "".join(f"{share:>9.2f}" for share in load.stages)
    print(f"{settings} |{shares}{load.view_s * 1e3:>6.0f} ms", flush=True)
    return load


def _recording(given: Namespace, config: Config) -> Recording:
    if given.input:
        recording = open_recording(given.input, given.calibration, None, config.reading, needs_imu=False)
        if not (recording.rig.has_imu or recording.rig.has_depth):
            raise InputError(
                f"{given.input} has no IMU to track with. Name a flight with one, or none at all."
            )
        return recording
    film = Film(Simulation(SHORT))
    frames = trange(len(film), desc="Simulating", unit=" frames", disable=None)
    return open_flight(SHORT, [film[frame] for frame in frames])


def _cores() -> float:
    """Counted in the fastest: an RK3588's four small ones make about one and a half."""
    cpus = [Path(f"/sys/devices/system/cpu/cpu{cpu}/cpu_capacity") for cpu in os.sched_getaffinity(0)]
    capacities = [int(cpu.read_text()) if cpu.exists() else 1 for cpu in cpus]
    return sum(capacities) / max(capacities)


def _profile(config: Config) -> dict:
    """All that differs from the defaults, so that the file stands in for those that it began with."""
    defaults = dataclasses.asdict(load_config())
    changed = {
        stage: {name: value for name, value in values.items() if value != defaults[stage][name]}
        for stage, values in dataclasses.asdict(config).items()
    }
    return {stage: values for stage, values in changed.items() if values}


def _warnings(fit: Fit, cores: float) -> list[str]:
    said = {
        "Tracking does not fit, and will drop frames. Lower the camera's rate or size, and tune again.": (
            not fit.tracking_fits(cores)
        ),
        "Mapping does not fit, so the live map will lag. Map on a laptop instead: see docs/rigs.md.": (
            not fit.mapping_fits(cores)
        ),
        "The network did not run, so its load is not counted. Run `cairn model`, and tune on a flight.": (
            fit.config.depth.model != "none" and not fit.load.network
        ),
        "The board is hot, and will slow down in flight. Give it a fan.": Thermometer().is_hot(),
    }
    return [sentence for sentence, holds in said.items() if holds]
