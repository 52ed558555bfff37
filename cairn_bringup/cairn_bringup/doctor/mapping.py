"""The checks that `cairn map` has: cheap ones as the samples pass, and all of them if nothing was mapped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cairn_bringup.config import Config
from cairn_bringup.doctor.evidence import Evidence, Log
from cairn_bringup.doctor.inputs import names_of, open_input
from cairn_bringup.doctor.listing import listed
from cairn_bringup.doctor.readings import check_navigation
from cairn_bringup.doctor.sensors import check_sensors
from cairn_bringup.doctor.streams import streams_of, worst_step
from cairn_bringup.recordings.source import Sample, Source
from cairn_core.errors import InputError, NothingMappedError
from cairn_tracking.checkup.findings import OK, PROBLEM
from cairn_tracking.odometer import NOT_MOVED


def watched(source: Source) -> Source:
    """Read to its end, it warns of what would spoil a map without tracking's knowing."""

    def samples() -> Iterator[Sample]:
        log = Log()
        for sample in source.samples():
            log.add(sample)
            yield sample
        found = _unseen(log.evidence(), names_of(source))
        source.warnings.extend(warning for warning in found if warning not in source.warnings)

    return replace(source, samples=samples)


def _unseen(evidence: Evidence, names: dict[str, str]) -> list[str]:
    steps = (worst_step(stream) for stream in streams_of(evidence, names) if len(stream.stamps_ns) > 2)
    findings = *filter(None, steps), *check_navigation(evidence, names)
    return [found.text for found in findings if found.level is not OK]


@contextmanager
def explained(path: Path, files: Sequence[Path], config: Config) -> Iterator[None]:
    """Tracking can only say that it did not start. Where the rig is at fault, this says how."""
    try:
        yield
    except NothingMappedError as error:
        given = open_input(path, files, config.reading)
        findings = listed(check_sensors(given, config.tracking, live=False, trial=False).findings)
        problems = [finding for finding in findings if finding.level is PROBLEM]
        if not problems:
            raise
        said, causes = str(error), [problem.text for problem in problems]
        # Darkness, blank walls and standing still are no faults of the input.
        if NOT_MOVED in said or all(problem.subject in ("Picture", "Depth") for problem in problems):
            raise NothingMappedError(
                " ".join([said, *(cause for cause in causes if cause not in said)])
            ) from error
        raise InputError(" ".join(["Nothing was mapped.", *causes])) from error
