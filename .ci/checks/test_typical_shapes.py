"""The sizes at which a dynamic model is costed, verified and measured."""

import json

import numpy as np
import onnx
import pytest
from conftest import assert_rejected, parse_model, run_graphlathe, run_optimize
from onnx import numpy_helper

# Its frame count is the sum of the durations.
SPEECH_GRAPH = """(float[1,2,1] x, float[4] durations) => (y)
    <int64[2] leading = {1, 2}, float[2,2,1] w = {1, 2, 3, 4}> {
    total = ReduceSum(durations)  frame_count = Cast<to=7>(total)
    shape = Concat<axis=0>(leading, frame_count)  frames = Expand(x, shape)
    copy = Identity(frames)  y = Conv(copy, w) }"""

DECODER_GRAPH = """(float[batch,new,8] x, float[batch,past,8] cache, int64[batch,total] mask)
    => (y, present) <int64[1] axes = {1}> {
    present = Concat<axis=1>(cache, x)  keys = Transpose<perm=[0,2,1]>(present)
    scores = MatMul(x, keys)  bias = Cast<to=1>(mask)  row = Unsqueeze(bias, axes)
    masked = Add(scores, row)  copy = Identity(masked)  y = MatMul(copy, present) }"""


def save_graph(graph, directory):
    onnx.save(parse_model(graph), directory / "in.onnx")
    return directory / "in.onnx"


def optimize_graph(graph, directory, *flags):
    """Returns the JSON report."""
    report = directory / "report.json"
    completed = run_optimize(
        save_graph(graph, directory), directory / "out.onnx", f"--report={report}", *flags
    )
    assert completed.returncode == 0, completed.stderr
    return json.loads(report.read_text())


def test_inspect_states_an_assumed_size(tmp_path):
    source = save_graph(SPEECH_GRAPH, tmp_path)
    assert "assume [1,2,16]" in run_graphlathe("inspect", source).stdout
    inspection = json.loads(run_graphlathe("inspect", source, "--json").stdout)
    assert inspection["assumed_shapes"] == [{"value": "frames", "shape": [1, 2, 16]}]


def test_a_data_dependent_size_comes_from_the_verification_run(tmp_path):
    onnx.save_tensor(numpy_helper.from_array(np.full(4, 25000, "f")), tmp_path / "durations.pb")
    flag = f"--input=durations:{tmp_path / 'durations.pb'}"
    observed = optimize_graph(SPEECH_GRAPH, tmp_path, flag)
    assumed = optimize_graph(SPEECH_GRAPH, tmp_path, flag, "--no-verify")
    assert observed["data_dependent_shapes"] == [
        {"value": "frames", "shape": [1, 2, 100000], "observed": True}
    ]
    assert assumed["data_dependent_shapes"] == [
        {"value": "frames", "shape": [1, 2, 16], "observed": False}
    ]
    assert any("assume [1,2,16]" in note for note in assumed["notes"])
    for stage in ("before", "after"):
        assert observed["predicted_ms"][stage] > 10 * assumed["predicted_ms"][stage]


def test_a_decoder_is_costed_at_a_step_and_at_a_prompt(tmp_path):
    inferred = optimize_graph(DECODER_GRAPH, tmp_path)
    given = optimize_graph(
        DECODER_GRAPH,
        tmp_path,
        "--typical-shape=x:1,1,8/1,64,8",
        "--typical-shape=cache:1,512,8/1,0,8",
        "--typical-shape=mask:1,513/1,64",
    )
    assert inferred["verification"]["status"] == given["verification"]["status"] == "passed"
    assert inferred["predicted_ms"] == given["predicted_ms"]
    assert inferred["additional_shapes"] == given["additional_shapes"]
    assert given["additional_shapes"][0]["predicted_ms"] != given["predicted_ms"]
    assert "additional_shapes" not in optimize_graph(
        DECODER_GRAPH, tmp_path, "--typical-shape=x:1,1,8"
    )


def test_a_fixed_input_leaves_the_decoders_shapes(tmp_path):
    graph = DECODER_GRAPH.replace("mask)\n", "mask, float[n] unrelated)\n", 1)
    assert "additional_shapes" in optimize_graph(graph, tmp_path, "--input-shape=unrelated:1")


def test_a_typical_shape_that_does_not_run_is_named(tmp_path):
    graph = "(float[2,m] a, float[n,2] b) => (y) { c = Identity(a) y = MatMul(c, b) }"
    flags = ["--typical-shape=a:2,3/2,3", "--typical-shape=b:3,2/4,2"]
    notes = optimize_graph(graph, tmp_path, *flags)["notes"]
    assert any("Typical shape 2 was not checked" in note for note in notes)


def test_rejects_a_typical_shape_that_contradicts_a_fixed_one(tmp_path):
    flags = ["--typical-shape=x:1,1,8/1,2,8", "--input-shape=x:1,1,8"]
    completed = run_optimize(save_graph(DECODER_GRAPH, tmp_path), tmp_path / "out.onnx", *flags)
    assert_rejected(completed, 1, "'x' is fixed to [1,1,8]", "[1,2,8]")


def test_each_typical_shape_is_measured(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHLATHE_CACHE", str(tmp_path / "cache"))
    graph = "(float[n] x) => (y) { a = Neg(x) b = Neg(a) y = Sin(b) }"
    flags = ["--typical-shape=x:10/200000", "--measure", "--measure-budget=2", "--threads=1"]
    report = optimize_graph(graph, tmp_path, *flags)
    small = report["measured"]["speedup"]
    large = report["additional_shapes"][0]["by_threads"][0]["speedup"]
    assert large["ms"]["before"] > 5 * small["ms"]["before"] > 0


@pytest.mark.parametrize(
    ("shapes", "status", "message"),
    [
        (["x:1,1,8/1,2,8", "cache:1,1,8/1,2,8/1,3,8"], 2, "has 3 shapes"),
        (["x:1,1,8/1,two,8"], 2, "is not of the form"),
        (["x:1,1,8/1,2,9"], 1, "[1,2,9] does not fit"),
    ],
)
def test_rejects_bad_typical_shapes(shapes, status, message, tmp_path):
    flags = [f"--typical-shape={shape}" for shape in shapes]
    completed = run_optimize(save_graph(DECODER_GRAPH, tmp_path), tmp_path / "out.onnx", *flags)
    assert_rejected(completed, status, message)
