"""--opset writes a valid model with the same outputs, or names the node that it rejects."""

import re

import numpy as np
import onnx
import pytest
from conformance_data import (
    RANDOM,
    list_cases,
    make_parameters_constant,
    passes_checker,
    read_inputs,
    run_model,
)
from conftest import assert_rejected, parse_model, run_optimize

from tools.bench.models import find_difference

IMAGE = "float[1,4,2,3] x"
AXES = "<int64[1] axes = {-3}>"
SCALES = "<float[4] s = {1,1,2,1.5}>"


def convert_opset(source, result, opset):
    return run_optimize(source, result, f"--opset={opset}", "--no-verify", "--passes=strip-unused")


def save_graph(path, opset, signature, body, constants=""):
    onnx.save(parse_model(f"({signature}) => (y) {constants} {{ {body} }}", opset), path)
    return path


def wrap_in_branch(body):
    branch = body.replace("y =", "r =")
    return f"""condition = Constant<value = bool {{1}}>()
        y = If(condition) <then_branch = t () => (r) {{ {branch} }},
                           else_branch = e () => (r) {{ {branch} }}>"""


@pytest.mark.parametrize("in_subgraph", [False, True])
@pytest.mark.parametrize(
    ("old_opset", "new_opset", "signature", "body", "constants"),
    [
        (18, 17, IMAGE, "y = ReduceMean<noop_with_empty_axes=0>(x, axes)", AXES),
        (18, 9, IMAGE, "y = ReduceSum<noop_with_empty_axes=1>(x, axes)", AXES),
        (13, 9, IMAGE, "y = Unsqueeze(x, axes)", AXES),
        (10, 13, "float16[1,4,2,3] x", "y = Clip<min=0.0, max=0.5>(x)", ""),
        (10, 13, "float16[1,4,2,3] x", "y = Pad<pads=[0,0,1,1,0,0,0,0], value=2.0>(x)", ""),
        (18, 21, IMAGE, "y = GroupNormalization<num_groups=2>(x, g, g)", "<float[2] g = {2,3}>"),
        (11, 13, IMAGE, "y = Softmax(x)", ""),
        (11, 17, IMAGE, "y = Hardmax<axis=2>(x)", ""),
        (13, 11, IMAGE, "y = LogSoftmax<axis=1>(x)", ""),
        (13, 9, IMAGE, "y = Softmax(x)", ""),
        (7, 11, IMAGE, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)", ""),
        (9, 19, IMAGE, 'y = Upsample<mode="linear">(x, s)', SCALES),
        (10, 13, IMAGE, "y = Resize(x, s)", SCALES),
        (9, 18, IMAGE, "y = Slice<starts=[1], ends=[3], axes=[1]>(x)", ""),
        (9, 18, IMAGE, "a, b = Split<axis=1>(x) y = Sub(a, b)", ""),
        (18, 11, IMAGE, "a, b = Split<axis=3, num_outputs=2>(x) y = Sub(a, b)", ""),
        (9, 13, IMAGE, "a, b = TopK<k=2>(x) y = Dropout<ratio=0.2>(a)", ""),
        (17, 20, "float[1,4,3,2] x", "y = DFT(x)", ""),
        (20, 17, "float[1,4,3,2] x", "y = DFT(x)", ""),
        (16, 20, "float[1,4,3,2] x", 'y = GridSample<mode="bicubic">(x, x)', ""),
        (17, 28, IMAGE, "a = Cast<to=11>(x) y = Cast<to=1>(a)", ""),
        (28, 17, IMAGE, "a = Cast<to=11>(x) y = Cast<to=1>(a)", ""),
    ],
)
def test_conversion_keeps_outputs(
    old_opset, new_opset, signature, body, constants, in_subgraph, tmp_path
):
    body = wrap_in_branch(body) if in_subgraph else body
    source = save_graph(tmp_path / "in.onnx", old_opset, signature, body, constants)
    declared = onnx.load(source).graph.input[0].type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    shape = [dim.dim_value for dim in declared.shape.dim]
    feeds = {"x": np.random.default_rng(0).uniform(-1, 1, shape).astype(dtype)}
    completed = convert_opset(source, tmp_path / "out.onnx", new_opset)
    assert completed.returncode == 0, completed.stderr
    assert onnx.load(tmp_path / "out.onnx").opset_import[0].version == new_opset
    expected, actual = run_model(source, feeds), run_model(tmp_path / "out.onnx", feeds)
    assert expected is not None
    assert actual is not None
    assert find_difference(actual, expected) is None


@pytest.mark.parametrize("in_subgraph", [False, True])
@pytest.mark.parametrize(
    ("old_opset", "new_opset", "op_type", "body", "constants"),
    [
        (7, 13, "ImageScaler", "y = ImageScaler<scale=2.0>(x)", ""),
        (20, 17, "Gelu", "y = Gelu(x)", ""),
        (18, 17, "ReduceMax", "y = ReduceMax<noop_with_empty_axes=1>(x)", ""),
        (19, 18, "Pad", 'y = Pad<mode="wrap">(x, p)', "<int64[8] p = {0,0,1,1,0,0,0,0}>"),
        (14, 13, "Relu", "a = Cast<to=6>(x) y = Relu(a)", ""),
        (10, 11, "Resize", "y = Resize(x, s)", "<float[4] s = {1,1,0.5,0.7}>"),
        (13, 10, "Resize", "y = Resize(x, , s)", SCALES),
        (28, 27, "SpaceToDepth", 'y = SpaceToDepth<blocksize=1, mode="CRD">(x)', ""),
        (29, 28, "Log1p", "y = Log1p(x)", ""),
        (17, 29, "HammingWindow", "y = HammingWindow(n)", "<int64 n = {8}>"),
    ],
)
def test_conversion_names_the_rejected_node(
    old_opset, new_opset, op_type, body, constants, in_subgraph, tmp_path
):
    body = wrap_in_branch(body) if in_subgraph else body
    source = save_graph(tmp_path / "in.onnx", old_opset, IMAGE, body, constants)
    completed = convert_opset(source, tmp_path / "out.onnx", new_opset)
    assert_rejected(completed, 1, f"{op_type} '{'r' if in_subgraph else 'y'}'")
    assert not (tmp_path / "out.onnx").exists()


def test_conformance_models_convert_or_are_rejected(tmp_path):
    source, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
    errors, compared_count = {}, 0
    for case in list_cases():
        if case.parent.name == "real" or "expanded" in case.name:
            continue
        model = onnx.load(case / "model.onnx")
        inputs = make_parameters_constant(model, list(read_inputs(case, model)))
        feeds = {name: value for name, _, value in inputs}
        onnx.save(model, source)
        expected = run_model(source, feeds)
        if expected is None or any(word in case.name for word in RANDOM):
            continue
        # Each conversion is followed by one back up, so that both directions are covered.
        for opset in (7, 10, 12, 17):
            for path, step in ((source, opset), (result, 26)):
                completed = convert_opset(path, result, step)
                if completed.returncode:
                    if not re.search(r"\d: \w+ '.+': ", completed.stderr):
                        errors[case.name, opset, step] = completed.stderr
                    break
                actual = run_model(result, feeds)
                if not passes_checker(result) and passes_checker(source):
                    errors[case.name, opset, step] = "fails the checker"
                # ONNX Runtime lacks kernels for some element types in some opsets.
                elif actual is not None:
                    compared_count += 1
                    if problem := find_difference(actual, expected):
                        errors[case.name, opset, step] = problem
    print(f"{compared_count} conversions compared")
    assert errors == {}
    assert compared_count > 4000
