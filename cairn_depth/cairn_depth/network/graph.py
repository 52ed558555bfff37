"""What an ONNX file says of itself: its tensors, and the notes that `cairn model` left in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from cairn_core.errors import InputError
from cairn_depth.network.files import Weights

PATCH_PX = 14
PATCHES = 324
CPU = "CPUExecutionProvider"

_FLOATS = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.FLOAT16: np.float16}
_KEEP_ORDER = {"Cast", "Identity", "Mul", "Relu", "Reshape", "Resize", "Squeeze", "Unsqueeze"}


@dataclass(frozen=True)
class Signature:
    input: str
    output: str
    dtype: type
    shape: tuple[int | str, ...]  # the input's: batch, 3, height, width; a name, or "", where it is free
    kind: str  # relative or metric
    patches: int
    provider: str

    def size_px(self, width: int, height: int) -> tuple[int, int]:
        """The width and height at which the network takes a picture of this size."""
        rows = max(round((self.patches * height / width) ** 0.5), 1)
        columns = max(round((self.patches * width / height) ** 0.5), 1)
        free_height, free_width = self.shape[2:]
        if isinstance(free_height, str) and free_height and free_height == free_width:  # so it is square
            rows = columns = round(self.patches**0.5)
        return (
            free_width if isinstance(free_width, int) else columns * PATCH_PX,
            free_height if isinstance(free_height, int) else rows * PATCH_PX,
        )

    def notes(self) -> dict[str, str]:
        return {"cairn.kind": self.kind, "cairn.patches": str(self.patches), "cairn.provider": self.provider}


def read_model(path: Path, with_weights: bool = False) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=with_weights)
    except DecodeError:
        model = onnx.ModelProto()
    except (OSError, onnx.checker.ValidationError) as error:
        raise InputError(f"Cannot read {path}: {error}. Check the file, and any beside it.") from error
    if not model.graph.node:
        raise InputError(
            f"{path} is no ONNX model, or only part of one. Get a whole copy (a clone needs "
            "`git lfs pull`), or export the checkpoint to ONNX as docs/network.md shows."
        )
    return model


def read_signature(weights: Weights) -> Signature:
    """Raises InputError unless the file takes one picture and gives one map."""
    model = read_model(weights.path)
    graph, notes = model.graph, {note.key: note.value for note in model.metadata_props}
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [tensor for tensor in graph.input if tensor.name not in constants]
    maps = sorted(filter(_is_map, graph.output), key=lambda tensor: "depth" not in tensor.name.lower())
    if len(inputs) != 1 or not _is_picture(inputs[0]) or not maps:
        raise InputError(
            f"{weights.path} is no depth model: it makes {_listed(graph.output)} of {_listed(inputs)}. "
            "Name one that takes a float picture [1, 3, H, W] and gives [1, H, W] or [1, 1, H, W]."
        )
    return Signature(
        inputs[0].name,
        maps[0].name,
        _FLOATS[inputs[0].type.tensor_type.elem_type],
        _shape(inputs[0]),
        notes.get("cairn.kind") or weights.named_kind() or _kind_of_head(graph, maps[0].name),
        int(notes.get("cairn.patches", PATCHES)),
        notes.get("cairn.provider", CPU),
    )


def _kind_of_head(graph: onnx.GraphProto, tensor: str) -> str:
    """Depth Anything's metric heads end in a sigmoid times their range, its relative ones in a ReLU."""
    makers = {name: node for node in graph.node if node.op_type != "Constant" for name in node.output}
    node = makers.get(tensor)
    while node and node.op_type in _KEEP_ORDER:
        node = next((makers.pop(name) for name in node.input if name in makers), None)
    return "metric" if node and node.op_type == "Sigmoid" else "relative"


def _shape(tensor: onnx.ValueInfoProto) -> tuple[int | str, ...]:
    return tuple(
        axis.dim_value if axis.dim_value > 0 else axis.dim_param for axis in tensor.type.tensor_type.shape.dim
    )


def _admits(axis: int | str, length: int) -> bool:
    return isinstance(axis, str) or axis == length


def _is_picture(tensor: onnx.ValueInfoProto) -> bool:
    shape = _shape(tensor)
    is_float = tensor.type.tensor_type.elem_type in _FLOATS
    return is_float and len(shape) == 4 and _admits(shape[0], 1) and _admits(shape[1], 3)


def _is_map(tensor: onnx.ValueInfoProto) -> bool:
    shape = _shape(tensor)  # empty where the exporter left it out
    return len(shape) in (0, 3, 4) and all(_admits(axis, 1) for axis in shape[:-2])


def _listed(tensors: list[onnx.ValueInfoProto]) -> str:
    described = (f"{each.name} [{', '.join(str(axis or '?') for axis in _shape(each))}]" for each in tensors)
    return ", ".join(described) or "nothing"
