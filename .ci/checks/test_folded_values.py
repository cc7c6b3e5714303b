"""Folding stores what the ONNX specification says, or leaves the node in the graph."""

import numpy as np
import onnx
import pytest
from conftest import optimize_unverified, parse_model
from onnx.reference import ReferenceEvaluator

from tools.bench.models import count_operators

IMAGE = "float[1,1,3,3] a = {1,2,3,4,5,6,7,8,9}"
# All but the last were wrong in ONNX Runtime 1.24.
CORRECT_KERNELS = [
    ("float[2] a = {0.5,2}", "b = Cast<to=6>(a) c = Cast<to=9>(b) y = Cast<to=1>(c)"),
    (IMAGE, "y = AveragePool<kernel_shape=[3,3], pads=[0,1,2,1], count_include_pad=1>(a)"),
    (
        "int64 a = {2147483600}, int64 b = {2147483700}, int64 one = {1}",
        "r = Range(a, b, one) y = Max(r, one)",
    ),
    ("float[3] a = {1,2,3}, int64[2] p = {4,2}", 'y = Pad<mode="wrap">(a, p)'),
    ("float[1,3] a = {10000,10001,10002}, float[3] s = {1,1,1}", "y = LayerNormalization(a, s)"),
    ("int64[2] a = {3,5}", "b = Pow(a, a) y = ReduceProd(b)"),
]
DEFECTIVE_KERNELS = [
    ("int64 a = {3}, int64 b = {39}", "y = Pow(a, b)"),
    ("int64[70] a = {3000000019,3000000021" + ",1" * 68 + "}", "y = ReduceProd(a)"),
    ("float[3] a = {1,nan,2}", "y = ReduceMax(a)"),
    ("float[2] a = {inf,1}, float b = {0}", "y = Clip(a, b)"),
    ("float[1,1,2] a = {-inf,-inf}", "y = MaxPool<kernel_shape=[2]>(a)"),
    ("uint8[1,2] a = {255,255}, int8[2,1] b = {127,127}", "y = MatMulInteger(a, b)"),
    (IMAGE, 'y = AveragePool<kernel_shape=[2,2], auto_pad="SAME_UPPER", dilations=[2,2]>(a)'),
    (IMAGE + ", float[4] s = {1,1,1.2,1.2}", 'y = Resize<mode="linear">(a, , s)'),
]


@pytest.mark.parametrize(("constants", "body"), CORRECT_KERNELS + DEFECTIVE_KERNELS)
def test_folded_value_follows_the_specification(constants, body, tmp_path):
    model = parse_model(f"() => (y) <{constants}> {{ {body} }}", 19)
    onnx.save(model, tmp_path / "in.onnx")
    result = optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (not count_operators(result)) == ((constants, body) in CORRECT_KERNELS)
    (expected,) = ReferenceEvaluator(model).run(None, {})
    (actual,) = ReferenceEvaluator(str(result)).run(None, {})
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, atol=1e-3)
    else:
        np.testing.assert_array_equal(actual, expected)
