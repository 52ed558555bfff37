"""The text that users bring, and the numbers in it."""

import math
import re
import unicodedata
from pathlib import Path

from cairn_core.errors import InputError

_GROUPED = r"[+-]?[1-9]\d{0,2}(?P<mark>[ ',.])\d{3}(?:(?P=mark)\d{3})*"
_GROUPED_WITH_FRACTION = re.compile(rf"{_GROUPED}(?!(?P=mark))[.,]\d+")
_GROUPED_WHOLE = re.compile(_GROUPED)
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


def read_text(path: Path, most_mb: int = 1) -> str:
    """With any kind of line end as a newline."""
    most = most_mb * 10**6
    try:
        with path.open(encoding="utf-8-sig") as file:
            if path.stat().st_size <= most and len(text := file.read(most + 1)) <= most:  # a pipe has no size
                return text
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Check the path, or save it as UTF-8.") from error
    raise InputError(f"{path} is over {most_mb} MB, the limit for a text of its kind. Check the path.")


def plain_numeral(text: str) -> str:
    """As Python writes it. A lone comma or point is the decimal mark; see `may_be_thousands`."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).strip().lstrip("'")
    grouped = _GROUPED_WITH_FRACTION.fullmatch(text) or _GROUPED_WHOLE.fullmatch(text)
    if grouped and not may_be_thousands(text):
        text = text.replace(grouped["mark"], "")
    return re.sub(r",(?=\d)", ".", text)


def may_be_thousands(text: str) -> bool:
    """1,234 and 1.234 are one number in one country, and a thousand times as much in the next."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text.strip()))


def number(text: str) -> float:
    """Finite, or else a ValueError that quotes the text."""
    try:
        if math.isfinite(value := float(plain_numeral(text))):
            return value
    except ValueError:
        pass
    raise ValueError(f"{text[:40]!r} is not a number")
