"""Timing one form of a model on one execution provider, and choosing among such trials."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cairn_depth.network.graph import CPU
from cairn_depth.network.running import Network

MAX_ERROR = 0.05  # the least by which the network itself is wrong


@dataclass(frozen=True)
class Trial:
    form: str
    path: Path
    provider: str
    pass_s: float
    error: float  # against the model as given, on the CPU; as a share of its mean inverse depth
    fitted_error: float  # what remains after the best scale and shift


def timed_maps(network: Network, pictures: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
    """The time of the fastest pass, and each picture's inverse depth."""
    # Other programs add nothing to CPU time, but an accelerator's work is no part of it.
    clock = time.process_time if network.provider == CPU else time.perf_counter
    times_s, maps = [], []
    for picture in [pictures[0], *pictures]:  # the first pass also loads and allocates
        began_s = clock()
        maps.append(network.predict(picture).inverse_depth)
        times_s.append(clock() - began_s)
    return min(times_s), maps[1:]


def errors(maps: list[np.ndarray], references: list[np.ndarray]) -> tuple[float, float]:
    """The mean absolute error as a share of the references' mean: as it is, and after scale and shift."""
    plain = fitted = total = 0.0
    for values, reference in zip(map(np.ravel, maps), map(np.ravel, references), strict=True):
        terms = np.column_stack([values, np.ones(len(values))])
        plain += np.abs(values - reference).sum()
        fitted += np.abs(terms @ np.linalg.lstsq(terms, reference, rcond=None)[0] - reference).sum()
        total += np.abs(reference).sum()
    return float(plain / total), float(fitted / total)


def best(trials: list[Trial]) -> Trial:
    """The fastest that agrees with the model as given. Of those too close to tell apart, the first."""
    sound = [trial for trial in trials if trial.error <= MAX_ERROR]
    fastest_s = min(trial.pass_s for trial in sound)
    return next(trial for trial in sound if trial.pass_s <= 1.05 * fastest_s + 0.005)
