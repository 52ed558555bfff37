"""`cairn doctor`: the checks in their order, the list and the verdict."""

import shutil
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cairn_bringup.config import Config, load_config
from cairn_bringup.doctor import machine
from cairn_bringup.doctor.inputs import Input, open_input
from cairn_bringup.doctor.listing import listed, subjects, table
from cairn_bringup.doctor.sensors import Examined, check_sensors
from cairn_bringup.doctor.streams import check_lasted
from cairn_bringup.recorder.listening import listen
from cairn_core.calibration_texts import read_texts
from cairn_core.errors import InputError
from cairn_tracking.checkup.findings import NOTE, PROBLEM, UNCHECKED, Finding

_WIDEST = 120


def examine(given: Namespace) -> None:
    """Raises InputError, after the list, if anything would spoil the flight."""
    config = load_config(given.config, given.set)
    opened = given.input and open_input(given.input, given.calibration, config.reading)
    findings = [machine.check_kernels()]
    with ThreadPoolExecutor(1) as beside:
        if opened:
            vulkan = beside.submit(machine.check_vulkan, config.render.backend)
            examined = check_sensors(opened, config.tracking, live=False)
        else:  # nothing else runs meanwhile, or it could cost the frames that are being counted
            examined = _live(given.seconds, given.calibration, config)
            vulkan = beside.submit(machine.check_vulkan, config.render.backend)
            findings.append(machine.check_dds())
        findings += [*examined.findings, machine.check_model(config.depth.model)]
        findings.append(
            machine.check_disk(given.out, examined.pixels, examined.duration_s if opened else None)
        )
        findings = listed([*findings, vulkan.result()])
    print(table(findings, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)), end="\n\n")
    if unchecked := subjects(findings, UNCHECKED):
        print(f"Not checked: {', '.join(unchecked)}.")
    if problems := subjects(findings, PROBLEM):
        sys.stdout.flush()
        verb = "map" if opened else "fly"
        raise InputError(f"Not fit to {verb}. See PROBLEM above, at: {', '.join(problems)}.")
    print("No problem found.")


def _live(seconds: float, files: list[Path], config: Config) -> Examined:
    read_texts(files)  # a mistyped name is told before the rig is waved
    print(
        f"Listening for {seconds:g} s. Hold the rig before a textured wall. Slowly pan it, nod it and "
        "roll it, and swing it from side to side.\n",
        file=sys.stderr,
    )
    try:
        with listen(seconds, config.reading) as heard:
            opened = open_input(heard.bag, files, config.reading, heard.advertised)
            if opened.frame_count:  # or the recorder would only repeat that there is no camera
                opened.findings += [Finding(NOTE, "Input", warning) for warning in heard.warnings]
            examined = check_sensors(opened, config.tracking, live=True)
            examined.findings.extend(check_lasted(examined.duration_s, seconds))
            return examined
    except InputError as error:
        return check_sensors(Input([Finding(PROBLEM, "Input", str(error))]), config.tracking, live=True)
