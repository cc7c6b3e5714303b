"""Names, formats and hints of `optimize`."""

import json
import re

import numpy as np
import onnx
import pytest
from conftest import (
    assert_rejected,
    optimize_unverified,
    parse_model,
    run_graphlathe,
    run_optimize,
)

DYNAMIC_GRAPH = (
    "(float[n,3,h,w] x) => (float[n,2,h,w] y) <float[2,3,1,1] k = {1, 2, 3, 4, 5, 0.123456789}>"
    "{ a = Identity(x) y = Conv(a, k) }"
)


@pytest.fixture
def source(tmp_path):
    onnx.save(parse_model(DYNAMIC_GRAPH), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def get_input_shape(path):
    return [dim.dim_value for dim in onnx.load(path).graph.input[0].type.tensor_type.shape.dim]


@pytest.mark.parametrize("name", ["out.tflite", "out.ORT", "out.pt", "out.json", "out.onnx.gz"])
def test_rejects_an_output_of_another_format(name, source, tmp_path):
    assert_rejected(run_optimize(source, tmp_path / name), 1, name, "cannot write")
    assert list(tmp_path.iterdir()) == [source]


def test_an_output_of_no_known_format_keeps_that_of_the_input(source, tmp_path):
    assert len(onnx.load(optimize_unverified(source, tmp_path / "out.v2")).graph.node) == 1


@pytest.mark.parametrize("extension", ["textproto", "pbtxt", "json"])
def test_reads_what_onnx_saves_as_text(extension, source, tmp_path):
    path = tmp_path / f"in.{extension}"
    onnx.save(onnx.load(source), path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert "Outputs: the same" in run_optimize(path, tmp_path / "out.onnx").stdout
    expected = optimize_unverified(source, tmp_path / "expected.onnx")
    assert onnx.load(tmp_path / "out.onnx") == onnx.load(expected)
    text = path.read_bytes()
    assert_rejected(run_optimize(path, path), 1, "use .onnx")
    assert path.read_bytes() == text
    path.write_bytes(text[:-30])
    assert_rejected(run_optimize(path, tmp_path / "out.onnx"), 1, "cannot read the ONNX model in")


def test_one_input_needs_no_name(source, tmp_path):
    flags = ["--input-shape=1,3,5,7", "--input-layout=nchw:nhwc", "--output-layout=nchw:nhwc"]
    result = optimize_unverified(source, tmp_path / "out.onnx", *flags)
    assert get_input_shape(result) == [1, 5, 7, 3]
    graph_def = optimize_unverified(source, tmp_path / "in.pb", *flags[1:])
    result = optimize_unverified(graph_def, tmp_path / "out.onnx", "--input-shape=1,5,7,3")
    assert get_input_shape(result) == [1, 5, 7, 3]
    for command in [("inspect", source), ("compare", source, source)]:
        assert run_graphlathe(*command, "--typical-shape=1,3,5,7").returncode == 0


def test_several_inputs_need_a_name(tmp_path):
    source, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(parse_model("(float[n] a, float[m] b) => (y, z) { y = Neg(a) z = Neg(b) }"), source)
    assert_rejected(run_optimize(source, result, "--input-shape=4"), 1, "2 inputs", "'a:'")
    optimize_unverified(source, result, "--input-shape=4", "--outputs=z")
    assert get_input_shape(result) == [4]


def test_names_the_output_layout_of_a_graph_def(source, tmp_path):
    arguments = [source, tmp_path / "out.pb", "--input-layout=x:nchw:nhwc"]
    summary = run_optimize(*arguments).stdout
    assert "Add --output-layout=y:nchw:nhwc to remove the last Transpose." in summary
    assert "Transpose" not in run_optimize(*arguments, "--output-layout=y:nchw:nhwc").stdout


def test_the_openvino_hint_is_the_gain_of_that_target(tmp_path):
    model = parse_model("(float[1,64,56,56] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, k) }")
    weight = np.random.default_rng(0).normal(0, 0.1, (64, 64, 3, 3)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "k"))
    source, result, report = (tmp_path / name for name in ("in.onnx", "out.onnx", "report.json"))
    onnx.save(model, source)
    hint = re.search(r"--target=openvino.* (\d+)% faster", run_optimize(source, result).stdout)
    optimize_unverified(source, result, "--target=openvino", f"--report={report}")
    times = json.loads(report.read_text())["predicted_ms"]
    assert 1 + int(hint[1]) / 100 == pytest.approx(times["before"] / times["after"], rel=0.1)
