"""Making a model ready for flight: finding the fastest form of it that still agrees with the original."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_depth.network.graph import CPU, Signature, read_model
from cairn_depth.network.quantising import eight_bit_forms, is_quantised
from cairn_depth.network.running import Network, local_providers, network_input
from cairn_depth.network.trials import Trial, best, errors, timed_maps


@dataclass
class Preparation:
    original: Trial
    trials: list[Trial] = field(default_factory=list)  # the others
    failures: list[str] = field(default_factory=list)  # sentences

    @property
    def chosen(self) -> Trial:
        return best(sorted([*self.trials, self.original], key=lambda trial: trial.provider != CPU))


def prepare(
    source: Path, signature: Signature, pictures: list[np.ndarray], typical: list[np.ndarray], out: Path
) -> Preparation:
    """Tries every form on every provider with `pictures`, and writes the best to `out`, whole or not at all.

    `typical` are other pictures from the camera that will fly, to calibrate on. There may be none.
    """
    signature = replace(signature, provider=CPU)
    with replacing(out) as partial, _scratch(out) as folder:
        pass_s, references = timed_maps(Network(source, signature), pictures)
        if not any(np.ptp(reference) for reference in references):
            raise InputError(
                f"{source} gives one value for a whole picture. Check the model and the pictures."
            )
        copy = folder / "original.onnx"  # the quantiser writes beside its input
        _write(source, signature, copy)
        form_given = "8-bit, as given" if is_quantised(copy) else "float"
        result = Preparation(Trial(form_given, copy, CPU, pass_s, 0.0, 0.0))
        forms = _forms(copy, signature, typical, result.failures)
        for provider in local_providers():
            for form, path in forms if provider == CPU else [(form_given, copy), *forms]:
                try:
                    network = Network(path, replace(signature, provider=provider))
                    pass_s, maps = timed_maps(network, pictures)
                except InputError as error:
                    result.failures.append(f"{provider} cannot run it ({form}): {_gist(error.__cause__)}")
                    continue
                if network.provider != provider:
                    result.failures.append(f"{provider} does not start. Check its driver and libraries.")
                    break
                result.trials.append(Trial(form, path, provider, pass_s, *errors(maps, references)))
        _write(result.chosen.path, replace(signature, provider=result.chosen.provider), partial)
    return result


@contextmanager
def _scratch(out: Path) -> Iterator[Path]:
    """Its name is fixed, so that the next run clears the several copies of a model that a killed one left."""
    folder = out.with_name(f".trials-{out.stem}")
    folder.mkdir(exist_ok=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _forms(
    path: Path, signature: Signature, typical: list[np.ndarray], failures: list[str]
) -> list[tuple[str, Path]]:
    inputs = [{signature.input: network_input(rgb, signature.size_px(*rgb.shape[1::-1]))} for rgb in typical]
    forms: list[tuple[str, Path]] = []
    try:
        forms.extend(eight_bit_forms(path, inputs))
    except OSError:
        raise
    except Exception as error:  # the quantiser fails in many ways on graphs that it does not know
        failures.append(f"Quantising failed: {_gist(error)}")
    return forms


def _write(source: Path, signature: Signature, target: Path) -> None:
    model = read_model(source, with_weights=True)
    for index, node in enumerate(model.graph.node):
        node.name = node.name or f"unnamed_{index}"  # the quantiser picks nodes by name
    notes = {note.key: note.value for note in model.metadata_props}
    onnx.helper.set_model_props(model, notes | signature.notes())
    with target.open("wb") as file:
        file.write(model.SerializeToString())
        file.flush()
        os.fsync(file.fileno())  # a drone is switched off by pulling its battery


def _gist(error: BaseException | None) -> str:
    return " ".join(str(error).split())[:200]
