"""YAML as OpenCV, ROS and people write it. Every value stays text, so 1e-5 and 1.0e-5 are alike."""

import re
from typing import Any

import yaml

from cairn_core.errors import InputError

_MOST_MB = 3  # with each alias written out, and four characters between values
_NOT_YAML = re.compile(r"^(%YAML|```).*", re.MULTILINE)  # OpenCV's first line, and a code fence
_SPACES = str.maketrans({"\t": "  ", "\N{NO-BREAK SPACE}": " "})
_NULL = ("~", "null", "Null", "NULL")


def parse_yaml(text: str, source: str) -> Any:
    """Dicts, lists and text, of which null is the empty one. Tags such as !!opencv-matrix are ignored."""
    text = _NOT_YAML.sub("", text).translate(_SPACES)
    try:
        roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value]
        if len(roots) > 1:
            raise _fault("a second document begins", roots[1])
        return _Expansion().plain(roots[0]) if roots else {}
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


class _Expansion:
    """Writes aliases out, within a limit: a few lines of them can stand for billions of values."""

    def __init__(self) -> None:
        self._characters = 0

    def plain(self, node: yaml.Node) -> Any:
        self._characters += 4 + len(node.value)
        if self._characters > _MOST_MB * 10**6:
            raise _fault(f"with its aliases written out, the file is over {_MOST_MB} MB", node)
        if isinstance(node, yaml.ScalarNode):
            return "" if node.value in _NULL and not node.style else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item) for item in node.value]
        values: dict[str, Any] = {}
        for key, item in node.value:
            name, value = str(self.plain(key)), self.plain(item)
            if values.setdefault(name, value) != value:  # libraries differ on which of the two counts
                raise _fault(f"{name[:40]} was given another value before", key)
        return values.pop("<<") | values if isinstance(values.get("<<"), dict) else values


def _fault(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
