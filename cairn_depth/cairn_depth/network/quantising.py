"""The 8-bit forms of a float model."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from cairn_depth.network.graph import read_model


def eight_bit_forms(source: Path, typical_inputs: list[dict[str, np.ndarray]]) -> Iterator[tuple[str, Path]]:
    """Writes each beside `source`, and yields its name and path. A model without float32 weights has none.

    Matrix products find the range of their input in each pass. Convolutions are faster only if that range is
    fixed beforehand, from `typical_inputs`; with none of those they stay float.
    """
    logging.getLogger().addHandler(logging.NullHandler())  # or the quantiser prints advice
    model = read_model(source)
    for number, node in enumerate(model.graph.node):  # layers are left out by name, and ONNX needs none
        node.name = node.name or f"unnamed_{number}"
    matrices, convolutions = _float_layers(model.graph)
    inner = convolutions[1:-1]  # the first sees the picture and the last gives the depth: both need every bit
    if matrices:
        yield "8-bit", _with_matrices(source, source.with_name("matrices.onnx"))
    if inner and typical_inputs:
        target = source.with_name("calibrated.onnx")
        onnx.save(model, target)
        quantization.quantize_static(
            target,
            target,
            _Reader(typical_inputs),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv"],
            nodes_to_exclude=[convolutions[0], convolutions[-1]],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # AVX2 saturates on full-range products
        )
        yield "8-bit, calibrated", _with_matrices(target, target) if matrices else target


def is_quantised(path: Path) -> bool:
    return any("QuantizeLinear" in node.op_type for node in read_model(path).graph.node)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs: list[dict[str, np.ndarray]]):
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def _with_matrices(source: Path, target: Path) -> Path:
    quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul"], per_channel=True)
    return target


def _float_layers(graph: onnx.GraphProto) -> tuple[list[str], list[str]]:
    """The names of the matrix products and of the convolutions that have float32 weights."""
    floats = {tensor.name for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT}
    layers = [node for node in graph.node if floats.intersection(node.input[1:2])]
    return (
        [node.name for node in layers if node.op_type in ("MatMul", "Gemm")],
        [node.name for node in layers if node.op_type == "Conv"],
    )
