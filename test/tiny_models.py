"""ONNX graphs with a depth network's tensors that run in a millisecond. They take brightness for depth."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FREE = ("batch_size", 3, "height", "width")


def write_tiny_model(
    path,
    range_m=None,
    shape=FREE,
    names=("pixel_values", "predicted_depth"),
    channel_axis=False,
    dtype=np.float32,
    hidden=64,
):
    """Relative, and brighter is nearer; or with `range_m` metric, and brighter is farther.

    Like the real one it rounds its output down to whole patches of 14 px, and has weights to quantise.
    """
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(hidden, 3)))[0]  # (hidden, 3), orthonormal
    weights = {"widen": mixing.T, "narrow": mixing @ np.full((3, 1), 1 / 3), "last": range_m or 2.5}
    constants = [numpy_helper.from_array(np.asarray(value, dtype), name) for name, value in weights.items()]
    constants += [
        numpy_helper.from_array(np.array([1, 1, 14, 14], np.float32), "patch"),
        numpy_helper.from_array(np.array([1]), "channel"),
    ]
    steps = [
        ("AveragePool", [], {"kernel_shape": [14, 14], "strides": [14, 14]}),
        ("Transpose", [], {"perm": [0, 2, 3, 1]}),
        ("MatMul", ["widen"], {}),
        ("MatMul", ["narrow"], {}),
        ("Transpose", [], {"perm": [0, 3, 1, 2]}),
        ("Resize", ["", "patch"], {"mode": "linear"}),
        *(
            [("Sigmoid", [], {}), ("Mul", ["last"], {})]
            if range_m
            else [("Add", ["last"], {}), ("Relu", [], {})]
        ),
        *([] if channel_axis else [("Squeeze", ["channel"], {})]),
    ]
    tensors = [names[0], *(f"step_{index}" for index in range(len(steps) - 1)), names[1]]
    nodes = [
        helper.make_node(
            operator, [tensors[index], *others], [tensors[index + 1]], f"node_{index}", **attributes
        )
        for index, (operator, others, attributes) in enumerate(steps)
    ]
    element = TensorProto.FLOAT16 if dtype == np.float16 else TensorProto.FLOAT
    output_shape = [shape[0], *([1] if channel_axis else []), "rows", "columns"]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(names[0], element, shape)],
        [helper.make_tensor_value_info(names[1], element, output_shape)],
        constants,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), path)
    return path
