"""Which checks a flight's rig gets, and when; and what they have found.

Camera and gyro are compared only once tracking has found that they disagree. The first keyframes are always
audited, since a wrong accelerometer or gain can pass for a flight.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cairn_core.measurements import Frame, ImuSample, Measurement
from cairn_core.rig import Rig
from cairn_tracking.checkup.audit import audit
from cairn_tracking.checkup.findings import NOTE, PROBLEM, UNCHECKED, Finding
from cairn_tracking.checkup.mount import check_lever
from cairn_tracking.checkup.rigidity import check_rigidity
from cairn_tracking.checkup.turns import Compared, Turns
from cairn_tracking.checkup.units import Units
from cairn_tracking.checkup.values import check_declared_noise, check_values
from cairn_tracking.draft import Draft
from cairn_tracking.plausibility import DISAGREE, REMEDY
from cairn_tracking.restamping import whole_imu

_STRETCH, _LEAST_STRETCH = 24, 12  # keyframes in motion, for one audit
_MOST_AUDITS, _MOST_COMPARISONS = 4, 8
_COMPARISONS_A_LOSS = 3
_ENDLESS, _KEYFRAMES_A_LOSS = 3, 20  # so many losses, so close together, are a fault, whatever their cause
_EARLY_KEYFRAMES = 150
_NOTICE_KEYFRAMES = 30  # for which the pilot is shown what Cairn copes with


class Verdict(NamedTuple):
    findings: list[Finding]  # of a stretch of keyframes
    compared: Compared | None = None


class Inspector:
    def __init__(self, rig: Rig, outside_poses: bool):
        self._rig = rig = replace(rig, has_imu=rig.has_imu and not outside_poses)
        self.units, self._turns = Units(), Turns(rig)
        self._stretch = deque[Draft](maxlen=_STRETCH)
        self._due: list[Draft] = []  # a stretch that waits for its job
        self._keyframes, self._audits_left, self._sound = 0, _MOST_AUDITS, False
        self._forget_findings()

    def _forget_findings(self) -> None:
        self._fault, self._notice, self._notice_until = "", "", 0
        self._said: dict[str, str] = {}  # sentences, by their first words
        self._contradicted = False  # the start, now
        self._disagreements = 0  # losses
        self._comparisons_left, self._owed = _MOST_COMPARISONS, 0
        self._suspects: set[str] = set()  # the subjects that the last comparison blamed
        if self._rig.has_imu:
            self._note([*check_lever(self._rig), *check_declared_noise(self._rig.imu_noise)])

    @property
    def fault(self) -> str:
        """What spoils the whole flight, and its remedy."""
        endless = self._disagreements >= max(_ENDLESS, self._keyframes / _KEYFRAMES_A_LOSS)
        return self._fault or f"Tracking is lost again and again: {DISAGREE}. {REMEDY}" * endless

    def convert(self, measurement: Measurement) -> Sequence[Measurement]:
        if not (isinstance(measurement, ImuSample) and self._rig.has_imu):
            return (measurement,)
        self._turns.samples.extend(samples := self.units.convert(measurement))
        return samples

    def see(self, frame: Frame, metric: bool) -> None:
        if self._rig.has_imu and self._comparisons_left and (self._owed or not metric):
            self._turns.see(frame)
        else:
            self._turns.forget()

    def add(self, draft: Draft, metric: bool, contradicted: bool) -> None:
        if metric and not self._keyframes:  # whatever kept it from starting has passed
            self._forget_findings()
        self._keyframes, self._contradicted = self._keyframes + metric, contradicted
        if not draft.at_rest:
            self._stretch.append(draft)
        if draft.at_rest or (metric and len(self._stretch) == _STRETCH):
            self._end_stretch(metric)

    def end_segment(self, metric: bool, reason: str = "") -> None:
        if reason == DISAGREE:
            self._owed, self._disagreements = _COMPARISONS_A_LOSS, self._disagreements + metric
        self._end_stretch(metric)

    def take_job(self, mask: bytes) -> Callable[[], Verdict] | None:
        if self._fault:
            return None
        if due := self._due:
            self._due = []
            return partial(_check_stretch, _copied(due), self._rig, self._audits_left > 0)
        if (self._contradicted or self._owed) and (compare := self._turns.take_job(mask)):
            drafts = _copied(self._stretch) if self._contradicted else []
            return partial(_check_turns, compare, drafts, self._rig)
        return None

    def changes_units(self, verdict: Verdict) -> bool:
        return bool(verdict.compared and verdict.compared.in_degrees and not self.units.in_degrees)

    def accept(self, verdict: Verdict) -> None:
        if self.changes_units(verdict):  # all that was gathered is in the old one
            self.units.in_degrees, self._turns, self._due = True, Turns(self._rig), []
            self._audits_left = _MOST_AUDITS
            self._forget_findings()
        elif compared := verdict.compared:
            self._accept_turns(compared)
        elif self._audits_left:
            levels = {finding.level for finding in verdict.findings}
            self._audits_left = self._audits_left - 1 if UNCHECKED in levels else 0
            self._sound = not levels & {UNCHECKED, PROBLEM}
        self._note(verdict.findings)

    def notice(self) -> str:
        """What has lately been found, and is coped with."""
        converted = self.units.warnings() if self._keyframes < _NOTICE_KEYFRAMES else []
        return " ".join([*converted, *[self._notice] * (self._keyframes < self._notice_until)])

    def warnings(self) -> list[str]:
        return [*self.units.warnings(), *self._said.values()]

    def _end_stretch(self, metric: bool) -> None:
        if metric and len(self._stretch) >= _LEAST_STRETCH:
            self._due = list(self._stretch)
        self._stretch.clear()

    def _accept_turns(self, compared: Compared) -> None:
        """A fault counts once it has been found twice running."""
        self._owed, self._turns.bursts = max(self._owed - 1, 0), compared.bursts
        if compared.findings:
            problems = [finding for finding in compared.findings if finding.level is PROBLEM]
            self._note([problem for problem in problems if problem.subject in self._suspects])
            self._suspects = {problem.subject for problem in problems}
            self._comparisons_left -= 1

    def _note(self, findings: Sequence[Finding]) -> None:
        for level, _, text in findings:
            if level in (NOTE, PROBLEM) and (key := " ".join(text.split()[:3])) not in self._said:
                self._said[key] = self._notice = text
                self._notice_until = self._keyframes + _NOTICE_KEYFRAMES
        # A fault that shows only later, as after a knock, does not spoil what came before.
        if not (self._fault or self._sound or self._keyframes > _EARLY_KEYFRAMES):
            self._fault = " ".join(finding.text for finding in findings if finding.level is PROBLEM)


def _copied(drafts: Sequence[Draft]) -> list[Draft]:
    """For a job, while tracking goes on with them."""
    return [replace(draft) for draft in drafts]


def _check_stretch(drafts: list[Draft], rig: Rig, audited: bool) -> Verdict:
    findings = list(_values(drafts)) if rig.has_imu else []
    if audited and rig.has_imu:
        findings += audit(drafts, rig)
    elif audited and rig.has_depth:
        findings += check_rigidity(drafts, rig)
    return Verdict(findings)


def _values(drafts: list[Draft]) -> Iterator[Finding]:
    """A few seconds of hard flying can read like a fault, so these are only told."""
    return (finding._replace(level=NOTE) for finding in check_values(whole_imu(drafts)))


def _check_turns(compare: Callable[[], Compared], drafts: list[Draft], rig: Rig) -> Verdict:
    """Where camera and gyro do agree, what keeps tracking from starting may be the accelerometer."""
    compared = compare()
    agree = compared.findings and all(finding.level is not PROBLEM for finding in compared.findings)
    return Verdict(list(audit(drafts, rig)) if agree and len(drafts) >= _LEAST_STRETCH else [], compared)
