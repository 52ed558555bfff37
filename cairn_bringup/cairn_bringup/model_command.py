"""`cairn model`: gets a depth network ready ahead of a flight."""

import shlex
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import cv2

from cairn_bringup.model_pictures import own_pictures, simulated_pictures
from cairn_core.errors import InputError
from cairn_core.files import typed_path
from cairn_depth.network import hub
from cairn_depth.network.files import (
    FLOAT_NAMES,
    Weights,
    is_readable,
    is_repository,
    local_weights,
    prepared_path,
)
from cairn_depth.network.graph import PATCH_PX, Signature, read_signature
from cairn_depth.network.preparing import Preparation, prepare
from cairn_depth.network.trials import MAX_ERROR
from cairn_depth.settings import DepthSettings

_ANSWER_S = 15.0
_TRIED, _TYPICAL = 4, 8  # pictures
_KINDS = {"relative": "relative inverse depth", "metric": "metric depth"}

cv2.setNumThreads(1)


def prepare_model(given: Namespace) -> None:
    model = DepthSettings.model if given.model is None else given.model
    if model == "none":
        raise InputError("`none` turns the network off, so there is nothing to prepare. Name a model.")
    from_hub = is_repository(model)
    found = [Weights(_fetched(model), model)] if from_hub else local_weights(model, FLOAT_NAMES)
    signatures = [_as_asked(read_signature(weights), given) for weights in found]
    cached = [prepared_path(model if from_hub else weights.path) for weights in found]
    outs = _named_outs(given.out, model, found) if given.out else cached
    if given.keep and all(is_readable(out) for out in outs):
        print(f"Kept      {', '.join(map(str, outs))}")
        return
    _check_writable(
        outs[0].parent, "Give another --out" if given.out else "Set XDG_CACHE_HOME, or give --out"
    )
    pictures, typical = _pictures(given)
    for weights, signature, out in zip(found, signatures, outs, strict=True):
        print(_description(weights, signature, *pictures[0].shape[1::-1]), flush=True)
        print(_table(prepare(weights.path, signature, pictures, typical, out)))
        print(f"Prepared  {out} ({out.stat().st_size / 1e6:.1f} MB)")
    name = shlex.quote(str(given.out or model))
    how = f"with `--set depth.model={name}` or `model:={name}`"
    print(f"Flights use it {'by default' if name == DepthSettings.model else how}.")


def _fetched(repository: str) -> Path:
    try:
        return hub.cached(repository, FLOAT_NAMES) or hub.fetch(
            repository, FLOAT_NAMES, _ANSWER_S, shown=True
        )
    except hub.HubError as error:
        doubt = "" if repository == DepthSettings.model else ", which is no folder here"
        raise InputError(
            f"Cannot fetch {repository}{doubt}: {error}. {error.remedy}, or copy the ONNX file here from "
            "another machine and run `cairn model FILE`."
        ) from error


def _as_asked(signature: Signature, given: Namespace) -> Signature:
    return replace(signature, kind=given.kind or signature.kind, patches=given.patches or signature.patches)


def _named_outs(out: Path, model: str, found: list[Weights]) -> list[Path]:
    is_pair = len(found) == 2
    if is_pair == (out.suffix == ".onnx") or (not is_pair and out.is_dir()):
        wanted = "a folder, for the two models" if is_pair else "a file whose name ends with .onnx"
        raise InputError(f"--out cannot be {out}. Name {wanted}.")
    outs = [out / "indoor.onnx", out / "outdoor.onnx"] if is_pair else [out]
    if {each.resolve() for each in outs} & {weights.path.resolve() for weights in found}:
        raise InputError(f"--out {out} would replace the original. Name another place.")
    if is_pair and out.resolve().is_relative_to(typed_path(model).resolve()):
        raise InputError(f"With --out {out}, {model} would hold four models. Name a folder outside it.")
    return outs


def _check_writable(folder: Path, remedy: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. {remedy}.") from error


def _pictures(given: Namespace) -> tuple[list, list]:
    """Those to try the model on, and others to calibrate it on. A simulator's would not do for that."""
    if not given.pictures:
        print(f"Pictures  {_TRIED} from the simulator; --pictures takes your own")
        return simulated_pictures(_TRIED), []
    own = own_pictures(given.pictures, given.calibration, _TRIED + _TYPICAL)
    if len(own) < 2 * _TRIED:
        print(f"Pictures  {len(own)} from {given.pictures}; calibrating takes {2 * _TRIED}")
        return own, []
    tried, typical = own[1::3], own[0::3] + own[2::3]
    print(f"Pictures  {len(tried)} from {given.pictures}, and {len(typical)} others to calibrate on")
    return tried, typical


def _description(weights: Weights, signature: Signature, width: int, height: int) -> str:
    width, height = signature.size_px(width, height)
    patches = width * height // PATCH_PX**2
    fixed = ", which the file fixes" if all(isinstance(axis, int) for axis in signature.shape[2:]) else ""
    return (
        f"Model     {weights.label} ({weights.path.stat().st_size / 1e6:.1f} MB)\n"
        f"Input     {signature.input}, {width} x {height} px or {patches} patches{fixed}\n"
        f"Output    {signature.output}, taken for {_KINDS[signature.kind]}; --kind says otherwise"
    )


def _table(result: Preparation) -> str:
    lines = [f"\n{'Form':<19}{'Provider':<12}{'Pass':>9}{'Speed':>8}{'Error':>10}{'Fitted':>10}"]
    for trial in [result.original, *result.trials]:
        verdict = "  chosen" if trial is result.chosen else "  too far off" if trial.error > MAX_ERROR else ""
        lines.append(
            f"{trial.form:<19}{trial.provider.removesuffix('ExecutionProvider'):<12}"
            f"{trial.pass_s * 1e3:>6.0f} ms{result.original.pass_s / trial.pass_s:>7.2f}x"
            f"{trial.error * 100:>8.2f} %{trial.fitted_error * 100:>8.2f} %{verdict}"
        )
    return "\n".join([*lines, "", *(f"Warning   {failure}" for failure in result.failures)])
