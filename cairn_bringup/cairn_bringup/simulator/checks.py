"""Plans and their parts refuse values that cannot be simulated."""

import dataclasses
from typing import TypeVar

import numpy as np

from cairn_core.errors import InputError

Value = TypeVar("Value")
Spans = tuple[tuple[float, float], ...]  # each from a time to a later one


def within(default: Value, least: float, most: float = np.inf) -> Value:
    """A field that holds a number, or tuples of them."""
    return dataclasses.field(default=default, metadata={"range": (least, most)})


class Checked:
    """A base for dataclasses whose fields are `within` ranges, or `Spans`."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.type is Spans:
                if not all(np.shape(span) == (2,) and span[0] < span[1] for span in value):
                    self.refuse(field.name, "Give pairs of a time and a later one, such as ((8, 10),).")
            elif "range" in field.metadata:
                (least, most), numbers = field.metadata["range"], np.array(value, float)
                if not np.all(np.isfinite(numbers) & (numbers >= least) & (numbers <= most)):
                    self.refuse(field.name, f"Give {least} {'or more' if most == np.inf else f'to {most}'}.")

    def refuse(self, name: str, remedy: str) -> None:
        raise InputError(f"{type(self).__name__}'s {name} cannot be {getattr(self, name)}. {remedy}")


def during(spans_s: Spans, time_s: np.ndarray | float) -> np.ndarray:
    starts_s, ends_s = np.reshape(spans_s, (-1, 2)).T
    time_s = np.asarray(time_s)[..., None]
    return np.asarray(((time_s >= starts_s) & (time_s < ends_s)).any(axis=-1))
