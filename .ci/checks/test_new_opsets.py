"""Models of the opsets that are newer than the ONNX library that we link."""

import re

import numpy as np
import onnx
import pytest
from conftest import ROOT, optimize_unverified, parse_model
from onnx import TensorProto, helper, numpy_helper

from tools.bench.models import count_operators

LINKED_OPSET = 27


def read_schema_changes():
    source = (ROOT / "ir/ops/schema_changes.cc").read_text()
    rows = re.findall(r'\{"(\w+)", (\d+), (\w+)\}', source)
    return [(op_type, int(opset), predicate) for op_type, opset, predicate in rows]


def test_table_lists_every_change():
    header = (ROOT / "ir/ops/schema_changes.h").read_text()
    assert f"kMaxOpset = {onnx.defs.onnx_opset_version()};" in header
    expected = sorted(
        (schema.since_version, schema.name)
        for schema in onnx.defs.get_all_schemas_with_history()
        if not schema.domain and schema.since_version > LINKED_OPSET
    )
    assert [(opset, op_type) for op_type, opset, _ in read_schema_changes()] == expected
    assert len({op_type for _, op_type in expected}) == len(expected)


def test_extended_operators_are_backward_compatible():
    extended = [row[:2] for row in read_schema_changes() if row[2] == "IsExtended"]
    assert extended
    for op_type, opset in extended:
        old, new = (onnx.defs.get_schema(op_type, version) for version in (opset - 1, opset))
        for name, attribute in old.attributes.items():
            assert new.attributes[name].default_value == attribute.default_value, op_type
        parameters = zip([*old.inputs, *old.outputs], [*new.inputs, *new.outputs], strict=True)
        for before, after in parameters:
            assert before.types <= after.types, op_type


@pytest.mark.parametrize("field", ["raw_data", "int32_data"])
@pytest.mark.parametrize("dtype", [TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2])
def test_six_bit_weights_keep_their_values(dtype, field, tmp_path):
    model = parse_model(
        "(float[5] x) => (float[5] y) { k = Cast<to=1>(w) a = Identity(x) y = Add(a, k) }", 28
    )
    model.ir_version = 14
    values = np.array([0.5, -1, 1.5, 3, -6]).astype(helper.tensor_dtype_to_np_dtype(dtype))
    model.graph.initializer.append(
        numpy_helper.from_array(values, "w")
        if field == "raw_data"
        else TensorProto(name="w", data_type=dtype, dims=[5], int32_data=values.view(np.uint8))
    )
    onnx.save(model, tmp_path / "in.onnx")
    result = optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert count_operators(result) == {"Cast": 1, "Add": 1}
    (weight,) = onnx.load(result).graph.initializer
    assert numpy_helper.to_array(weight).tolist() == values.tolist()
    onnx.checker.check_model(result, full_check=True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("t = Transpose(w) m = MatMul(x, t) y = Cast<to=1>(m)", {"MatMul": 1}),
        ("a = Identity(x) b = Log1p(a) y = Identity(b)", {"Log1p": 1}),
        ("y = Gemm(x, w)", {"Gemm": 1}),
        ("k = Gemm(w, w) y = MatMul(x, k)", {"MatMul": 1}),
        ('k = ScatterElements<reduction="add">(w, i, w) y = Add(x, k)', {"Add": 1}),
        (
            'k = ScatterElements<reduction="mean">(w, i, w) y = Add(x, k)',
            {"ScatterElements": 1, "Add": 1},
        ),
        ("k = HammingWindow(n) y = Add(x, k)", {"HammingWindow": 1, "Add": 1}),
    ],
)
def test_only_unknown_forms_stay_opaque(body, expected, tmp_path):
    graph = f"""(float[3,2,2] x) => (float[3,2,2] y)
        <float[2,2] w = {{1,2,3,4}}, int64[2,2] i = {{0,0,0,1}}, int64 n = {{2}}> {{ {body} }}"""
    onnx.save(parse_model(graph, 29), tmp_path / "in.onnx")
    result = optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert count_operators(result) == expected
    onnx.checker.check_model(result, full_check=True)
