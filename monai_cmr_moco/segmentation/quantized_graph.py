"""Writes the ONNX graph that ``quantized`` fills with weights: ``python -m`` this module after changing the network.

The graph is stored, because importing the onnx package can take as long as importing torch.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from monai_cmr_moco.segmentation.network import FCN, LEVELS
from monai_cmr_moco.segmentation.quantized import GRAPH_FILE, INPUT_COPIES, quantize

_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def build_graph() -> onnx.ModelProto:
    """From ``images`` (N, X, Y, copies) in bytes, and each level's crop, to its share (N, X, Y, 64) in C16's output."""
    network = FCN().eval()
    nodes = [helper.make_node("Transpose", ["images"], ["c0"], perm=_CHANNELS_FIRST)]
    inputs = [helper.make_tensor_value_info("images", TensorProto.UINT8, ["n", "x", "y", INPUT_COPIES])]
    outputs = []
    features = "c0"
    for level, (layers, tap) in enumerate(LEVELS):
        for name in layers:
            nodes.append(_convolution(name, features, getattr(network, name).conv.stride))
            features = name
        crop = [f"start{level}", f"stop{level}"]
        inputs += [helper.make_tensor_value_info(name, TensorProto.INT64, [2]) for name in crop]
        mixing = [f"{tap}.last", f"{tap}.mix", "one", f"{tap}.mix_scale", "zero", "signed_zero"]
        nodes += [
            helper.make_node("Slice", [features, *crop, "axes"], [f"{tap}.input"]),
            _convolution(tap, f"{tap}.input", (1, 1)),
            helper.make_node("Transpose", [tap], [f"{tap}.last"], perm=_CHANNELS_LAST),
            helper.make_node("MatMulIntegerToFloat", mixing, [f"map{level}"], domain=_RUNTIME),
        ]
        outputs.append(helper.make_tensor_value_info(f"map{level}", TensorProto.FLOAT, [None] * 4))
    constants = {"one": np.float32(1), "zero": np.uint8(0), "signed_zero": np.int8(0), "axes": np.array([2, 3], "i8")}
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    tensors += [_placeholder(name, weights) for name, weights in quantize(network).items()]
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
    graph = helper.make_graph(nodes, "fcn", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=versions, ir_version=8)


def _convolution(name: str, features: str, strides: Sequence[int]) -> onnx.NodeProto:
    """All scales are folded into the weights', and a byte's lower limit is the ReLU."""
    inputs = [features, "one", "zero", f"{name}.weight", f"{name}.scale", "signed_zero", "one", "zero", f"{name}.bias"]
    return helper.make_node("QLinearConv", inputs, [name], pads=[1] * 4, strides=strides)


def _placeholder(name: str, weights: np.ndarray) -> TensorProto:
    kind = helper.np_dtype_to_tensor_dtype(weights.dtype)
    tensor = TensorProto(name=name, data_type=kind, dims=weights.shape, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights")
    return tensor


if __name__ == "__main__":
    GRAPH_FILE.write_bytes(build_graph().SerializeToString())
