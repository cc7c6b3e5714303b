"""Runs where only the wheel and PyPI's onnx and onnxruntime are installed."""

import sys
from pathlib import Path
from unittest import TestCase

import graphlathe
import numpy as np
import onnx
import onnxruntime

assert_raises = TestCase().assertRaisesRegex
source = Path(sys.argv[1])
model = onnx.parser.parse_model(source.read_text())
serialized = model.SerializeToString()
image = np.random.default_rng(0).random((3, 32, 32, 2), np.float32)


def compute_scores(proto, data):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"image": data})[0]


expected = compute_scores(model, image)
for model_argument in (model, serialized, source, str(source)):
    faster, report = graphlathe.optimize(model_argument)
    np.testing.assert_allclose(compute_scores(faster, image), expected, atol=1e-5)
    assert report.verification.status == "passed"
    assert report.nodes.after == len(faster.graph.node) < report.nodes.before
    assert "Predicted time" in str(report) and report.remarks[0].applied
assert model.SerializeToString() == serialized

planar, report = graphlathe.optimize(
    model,
    input_shapes={"image": np.array(image.shape)},
    input_layouts={"image": ("nhwc", "nchw")},
    target="host",
    skip=["fuse-operators"],
    verify=False,
    opset=None,
    report=Path("report.html"),
)
np.testing.assert_allclose(compute_scores(planar, image.transpose(0, 3, 1, 2)), expected, atol=1e-5)
assert planar.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
assert report.verification.status == "off" and Path("report.html").exists()
assert not graphlathe.optimize(model, passes=[])[1].changed

restricted, _ = graphlathe.optimize(model, allowed_operators=["original"])
assert {n.op_type for n in restricted.graph.node} <= {n.op_type for n in model.graph.node}
with assert_raises(graphlathe.Error, r"allowed-operators: .*Conv \('"):
    graphlathe.optimize(model, allowed_operators=["Relu"])
with assert_raises(graphlathe.Error, "allowed_operators is empty"):
    graphlathe.optimize(model, allowed_operators=[])

assert graphlathe.optimize_file(source, "-out.onnx").bytes.after == Path("-out.onnx").stat().st_size

with assert_raises(graphlathe.Error, "^the input is not an ONNX model"):
    graphlathe.optimize(b"nonsense")
with assert_raises(graphlathe.Error, "did you mean 'fold-constants'"):
    graphlathe.optimize(model, passes=["fold-constant"])
with assert_raises(TypeError, "input_shapes"):
    graphlathe.optimize(model, input_shape={})
