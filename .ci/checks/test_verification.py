"""Verification through the command line."""

import json
import os

import numpy as np
import onnx
import pytest
from conftest import SHARED, assert_rejected, parse_model, run_optimize

RESHAPE = """(float[n,6] x, int64[2] shape) => (float[?,?] y) <int64 one = {1}>
    { sizes = Add(shape, one) y = Reshape(x, sizes) }"""


def run_verification(source, tmp_path, *flags):
    report = tmp_path / "report.json"
    completed = run_optimize(source, tmp_path / "out.onnx", f"--report={report}", *flags)
    assert completed.returncode == 0, completed.stderr
    return json.loads(report.read_text())


def save_graph(graph, tmp_path):
    onnx.save(parse_model(graph), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


@pytest.mark.parametrize("path", sorted(SHARED.glob("models/*.onnx")), ids=lambda path: path.stem)
def test_all_outputs_are_compared_without_flags(path, tmp_path):
    report = run_verification(path, tmp_path)
    assert report["verification"]["status"] == "passed", report["verification"]["detail"]
    assert not [remark for remark in report["remarks"] if remark.get("why") == "mismatch"]


def test_input_file_replaces_a_seeded_input(tmp_path):
    source = save_graph(RESHAPE, tmp_path)
    assert "--input=NAME:FILE" in run_verification(source, tmp_path)["verification"]["detail"]
    np.save(tmp_path / "shape.npy", np.array([-2, 2]))
    report = run_verification(source, tmp_path, f"--input=shape:{tmp_path}/shape.npy")
    assert report["verification"]["status"] == "passed"


def test_input_file_is_in_the_original_layout(tmp_path):
    source = save_graph("(float[1,3,h,w] x) => (float[1,3,h,w] y) { y = Relu(x) }", tmp_path)
    np.save(tmp_path / "x.npy", np.ones((1, 3, 4, 5), np.float32))
    flags = f"--input={tmp_path}/x.npy", "--input-layout=x:nchw:nhwc"
    assert "given inputs" in run_verification(source, tmp_path, *flags)["verification"]["detail"]


def test_input_file_of_another_shape_is_rejected(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 5), np.float32))
    flag = f"--input=x:{tmp_path}/x.npy"
    completed = run_optimize(save_graph(RESHAPE, tmp_path), tmp_path / "out.onnx", flag)
    assert_rejected(completed, 1, "x.npy", "float[2,5]")


def test_timeout_still_writes_the_result(tmp_path):
    products = " ".join(f"m{i + 1} = MatMul(m{i}, m0)" for i in range(200))
    graph = f"(float[3000,3000] x) => (float[3000,3000] m200) {{ m0 = Identity(x) {products} }}"
    report = run_verification(save_graph(graph, tmp_path), tmp_path, "--verify-timeout=1")
    assert "--verify-timeout" in report["verification"]["detail"]
    assert report["nodes"]["after"] == 200


def test_runtime_stores_no_telemetry(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    # The runtime also turns its telemetry off where it detects a CI system.
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    source = save_graph("(float[2] x) => (float[2] y) { y = Relu(x) }", tmp_path)
    assert run_verification(source, tmp_path)["verification"]["status"] == "passed"
    assert not list(home.iterdir())
