"""Which files a model's name stands for, and what their names say of them."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from cairn_core.errors import InputError
from cairn_core.files import typed_path

FLOAT_NAMES = ("onnx/model.onnx", "model.onnx")  # as the hub lays its repositories out
FLIGHT_NAMES = ("onnx/model_quantized.onnx", "model_quantized.onnx", *FLOAT_NAMES)

_PLACES = {"indoor": {"indoor", "hypersim"}, "outdoor": {"outdoor", "vkitti"}}
_FILE_SUFFIXES = (".onnx", ".pt", ".pth", ".safetensors")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class Weights(NamedTuple):
    path: Path
    label: str  # what it is known by: its own name, and its folder's or repository's if that is all it has

    def named_kind(self) -> str | None:
        words = _words(self.label)
        if "relative" in words:
            return "relative"
        return "metric" if "metric" in words or _place(self.label) else None


def is_repository(model: str) -> bool:
    """`owner/name` is a hub repository unless `owner` is a folder here, or `name` a model file's."""
    looks_so = _REPOSITORY.fullmatch(model) and not model.lower().endswith(_FILE_SUFFIXES)
    return bool(looks_so) and not os.path.isdir(model.partition("/")[0])  # noqa: PTH112 (never raises)


def local_weights(model: str, names: tuple[str, ...]) -> list[Weights]:
    """One model, or an indoor and an outdoor one in that order. Of a hub's variants, the first in `names`."""
    path = typed_path(model).absolute()
    if not model or not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise InputError(
            f"There is no depth model {model!r}. Name an ONNX file, a folder that holds one, "
            "a hub repository as owner/name, or none."
        )
    if not path.is_dir():
        return [_labelled(path)]
    files = sorted(file for depth in range(3) for file in path.glob("[!.]*/" * depth + "[!.]*.onnx"))
    found = [_labelled(file) for file in files if not _is_outranked(file, names)]
    if len(found) == 1:
        return found
    if sorted(_place(weights.label) for weights in found) == list(_PLACES):
        return sorted(found, key=lambda weights: _place(weights.label))
    if not found:
        raise InputError(f"{path} holds no .onnx file. Export the model to ONNX, as docs/network.md shows.")
    raise InputError(
        f"{path} holds several models: {', '.join(str(each.path.relative_to(path)) for each in found[:6])}. "
        "Name one of them, or keep two, with `indoor` and `outdoor` in their names."
    )


def prepared_path(source: str | Path) -> Path:
    """Where `cairn model` keeps what it made of a repository, or of a file as that now stands."""
    identity = source
    if isinstance(source, Path):
        status = source.stat()
        identity = f"{source.resolve()} {status.st_size} {status.st_mtime_ns}"
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "cairn" / "models" / f"{Path(source).name.removesuffix('.onnx')[:80]}-{digest}.onnx"


def is_readable(path: Path) -> bool:
    """Unlike `Path.is_file`, it does not raise in a cache that `sudo` has made."""
    return os.access(path, os.R_OK)


def _labelled(file: Path) -> Weights:
    if not _is_variant(file):
        return Weights(file, file.name)
    folder = file.parents[1] if file.parent.name == "onnx" else file.parent
    return Weights(file, f"{folder.name}/{file.name}")


def _is_variant(file: Path) -> bool:
    return bool(re.fullmatch(r"model(_(quantized|fp16|u?int8|bnb4|q4\w*))?", file.stem))


def _is_outranked(file: Path, names: tuple[str, ...]) -> bool:
    best = next((beside for name in names if (beside := file.with_name(Path(name).name)).exists()), file)
    return _is_variant(file) and file != best


def _words(label: str) -> set[str]:
    return set(re.findall("[a-z]+", label.lower()))


def _place(label: str) -> str:
    return next((place for place, words in _PLACES.items() if words & _words(label)), "")
