"""The list of findings that the pilot reads."""

import textwrap
from collections.abc import Iterable

from cairn_tracking.checkup.findings import OK, Finding, Level

SUBJECTS = (
    *("Input", "Camera", "Depth", "IMU", "GNSS", "Barometer", "Clocks", "Picture", "Calibration"),
    *("Lens", "Mount", "Vibration", "Tracking", "Model", "Vulkan", "Kernels", "DDS", "Disk"),
)


def subjects(findings: Iterable[Finding], level: Level) -> list[str]:
    found = {finding.subject for finding in findings if finding.level is level}
    return [subject for subject in SUBJECTS if subject in found]


def listed(findings: Iterable[Finding]) -> list[Finding]:
    """By subject. One with anything else to say is not called fine as well."""
    findings = list(dict.fromkeys(findings))
    flawed = {finding.subject for finding in findings if finding.level is not OK}
    kept = [finding for finding in findings if finding.level is not OK or finding.subject not in flawed]
    return sorted(kept, key=lambda finding: SUBJECTS.index(finding.subject))


def table(findings: Iterable[Finding], width: int) -> str:
    lines = []
    for level, subject, text in findings:
        head = f"{level.value:<10}{subject:<13}"
        # A narrow terminal, such as a phone's, has no room for a column. Paths and topics stay whole.
        indent = " " * (len(head) if width >= 70 else 2)
        lines += textwrap.wrap(
            text,
            width,
            initial_indent=head,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(lines)
