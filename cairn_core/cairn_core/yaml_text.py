"""YAML as OpenCV, ROS and people write it. Every value stays text, so 1e-5 and 1.0e-5 are alike."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from cairn_core.errors import InputError

_MOST_VALUES = 200_000  # with each alias written out
_NOT_YAML = re.compile(r"^(%YAML|```).*", re.MULTILINE)  # OpenCV's first line, and a code fence
_SPACES = str.maketrans({"\t": "  ", "\N{NO-BREAK SPACE}": " "})
_NULL = ("~", "null", "Null", "NULL")


def parse_yaml(text: str, source: str) -> Any:
    """Dicts, lists and text, of which null is the empty one. Tags such as !!opencv-matrix are ignored."""
    text = _NOT_YAML.sub("", text).translate(_SPACES)
    try:
        roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value]
        if len(roots) > 1:
            raise yaml.MarkedYAMLError(None, None, "a second document begins", roots[1].start_mark)
        return _plain(roots[0], itertools.count()) if roots else {}
    except yaml.MarkedYAMLError as error:
        # What was left open is found out only lines later.
        unclosed = error.context_mark and re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = mark.line if mark else 0
        shown = text.splitlines()[line : line + 1] or [""]
        raise InputError(
            f"{source} is not valid YAML at line {line + 1}, {shown[0].strip()[:60]!r}: {error.problem}. "
            "Correct that line."
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not YAML: it holds control characters. Check the path.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested without end. Check the path.") from error


def _plain(node: yaml.Node, tally: Iterator[int]) -> Any:
    if next(tally) > _MOST_VALUES:
        problem = f"with its aliases written out, the file has over {_MOST_VALUES:,} values"
        raise yaml.MarkedYAMLError(None, None, problem, node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        return "" if node.value in _NULL and not node.style else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, tally) for item in node.value]
    values: dict[str, Any] = {}
    for key, item in node.value:
        name, value = str(_plain(key, tally)), _plain(item, tally)
        if values.setdefault(name, value) != value:  # libraries differ on which of the two counts
            raise yaml.MarkedYAMLError(None, None, f"{name} was given another value before", key.start_mark)
    return values.pop("<<") | values if isinstance(values.get("<<"), dict) else values
