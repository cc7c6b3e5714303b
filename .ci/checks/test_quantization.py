import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import assert_rejected, parse_model, run_optimize
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
SHAPE = (1, 64, 16, 16)


def draw_floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.fixture
def source(tmp_path):
    model = parse_model("""(float[1,64,h,16] x) => (float[1,64,h,16] y) {
        a = Conv<pads = [1,1,1,1]>(x, w1)  r = Relu(a)  y = Conv<pads = [1,1,1,1]>(r, w2) }""")
    for name in ("w1", "w2"):
        model.graph.initializer.append(numpy_helper.from_array(draw_floats(64, 64, 3, 3), name))
    model.graph.node[0].name = "<script>"
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "samples").mkdir()
    return tmp_path / "model.onnx"


def run_on_samples(source, *flags):
    samples = source.parent / "samples"
    return run_optimize(source, source.parent / "out.onnx", f"--samples={samples}", *flags)


def save_samples_in_each_format(directory, shape=SHAPE):
    np.savez(directory / "a.npz", x=draw_floats(*shape))
    np.savez_compressed(directory / "b.npz", x=draw_floats(*shape))
    np.save(directory / "c.npy", draw_floats(*shape))
    (directory / "c.npy").rename(directory / "c.NPY")
    (directory / "test_data_set_0").mkdir()
    tensor = numpy_helper.from_array(draw_floats(*shape))
    onnx.save_tensor(tensor, directory / "test_data_set_0/input_0.pb")


@pytest.mark.parametrize("channels_last", [False, True])
def test_result_is_within_the_budget_on_a_new_input(source, tmp_path, channels_last):
    save_samples_in_each_format(tmp_path / "samples")
    flags = [f"--report={tmp_path}/report.{kind}" for kind in ("html", "json")]
    flags += ["--input-layout=x:nchw:nhwc"] if channels_last else []
    completed = run_on_samples(source, "--max-error=0.05", "--no-measure", *flags)
    assert "Quantized: 2 of 2 layers (2 static)" in completed.stdout, completed.stderr
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    x = draw_floats(*SHAPE)
    (expected,) = ort.InferenceSession(source).run(None, {"x": x})
    feeds = {"x": x.transpose(0, 2, 3, 1) if channels_last else x}
    (actual,) = ort.InferenceSession(tmp_path / "out.onnx").run(None, feeds)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    report = json.loads((tmp_path / "report.json").read_text())["quantization"]
    assert error == pytest.approx(report["error"], rel=0.2) and 0 < error < 0.05
    assert report["samples"] == {"search": 3, "held_out": 1}
    page = (tmp_path / "report.html").read_text()
    assert page.count("<circle") == len(report["trials"]) + 1 and "<script" not in page


def test_a_tight_budget_gives_the_exact_result(source, tmp_path):
    save_samples_in_each_format(tmp_path / "samples")
    assert run_on_samples(source).returncode == 0
    expected = (tmp_path / "out.onnx").read_bytes()
    assert "Not quantized: nothing is faster" in run_on_samples(source, "--max-error=1e-4").stdout
    assert (tmp_path / "out.onnx").read_bytes() == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": draw_floats(*SHAPE)}, "'y'"),
        ({}, "input 'x' is missing"),
        ({"x": draw_floats(1, 3, 16, 16)}, "[1,3,16,16] does not fit"),
        ({"x": np.zeros(SHAPE)}, "double[1,64,16,16]"),
        ({"x": np.array(["text"])}, "array 'x'"),
    ],
)
def test_a_bad_sample_is_named(source, tmp_path, arrays, message):
    np.savez(tmp_path / "samples/bad.npz", **arrays)
    assert_rejected(run_on_samples(source, "--max-error=0.05"), 1, "bad.npz", message)


def test_a_test_data_set_of_another_input_is_named(source, tmp_path):
    (tmp_path / "samples/test_data_set_0").mkdir()
    tensor = numpy_helper.from_array(draw_floats(*SHAPE), "other")
    onnx.save_tensor(tensor, tmp_path / "samples/test_data_set_0/input_0.pb")
    assert_rejected(run_on_samples(source), 1, "test_data_set_0", "'other'")


def replace_graph(source, body, opset=19):
    """Keeps the input and the weights of `source`."""
    model = parse_model(f"(float[1,64,h,16] x) => (y) {{ {body} }}", opset)
    model.graph.initializer.extend(onnx.load(source).graph.initializer)
    onnx.save(model, source)


@pytest.mark.parametrize(
    "attributes", ["dilations=[1,1]", "ceil_mode=1, count_include_pad=1, pads=[1,1,1,1]"]
)
def test_a_pool_without_an_integer_kernel_stays_float(source, tmp_path, attributes):
    pool = f"AveragePool<kernel_shape=[3,3], {attributes}>"
    body = f"a = Conv(x, w1)  b = Conv(a, w2)  p = {pool}(b)  y = Conv(p, w2)"
    replace_graph(source, body, opset=19 if "dilations" in attributes else 13)
    save_samples_in_each_format(tmp_path / "samples")
    completed = run_on_samples(source, "--max-error=0.1", "--target=ort-avx512")
    assert "static) for ONNX Runtime" in completed.stdout, completed.stdout + completed.stderr


def test_a_float_max_pool_before_a_region_stays_float(source, tmp_path):
    pool = "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>"
    replace_graph(source, f"p = {pool}(x)  a = Conv(p, w1)  y = Conv(a, w2)")
    save_samples_in_each_format(tmp_path / "samples")
    assert "Quantized" in run_on_samples(source, "--max-error=0.1", "--target=ort-avx512").stdout
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "lowered.onnx")
    ort.InferenceSession(tmp_path / "out.onnx", options)
    operators = [node.op_type for node in onnx.load(tmp_path / "lowered.onnx").graph.node]
    assert operators.index("MaxPool") < operators.index("QuantizeLinear")


def test_the_summary_says_if_an_integer_output_is_too_small(source, tmp_path):
    replace_graph(source, "a = Conv(x, w1)  b = Conv(a, w2)  f = Flatten(b)  y = ArgMax<axis=1>(f)")
    for index in range(2):
        np.save(tmp_path / f"samples/{index}.npy", np.eye(1, 16384, 136, "f").reshape(SHAPE))
    completed = run_on_samples(source, "--max-error=0.05", "--target=ort-avx512")
    assert "too few held-out elements" in completed.stdout, completed.stdout + completed.stderr


def test_a_held_out_sample_of_nans_passes_no_check(source, tmp_path):
    np.save(tmp_path / "samples/0.npy", draw_floats(*SHAPE))
    np.save(tmp_path / "samples/1.npy", np.full(SHAPE, np.nan, "f"))
    completed = run_on_samples(source, "--max-error=0.05", "--target=ort-avx512")
    assert "Not quantized" in completed.stdout


def test_bad_options_and_archives_are_rejected(source, tmp_path):
    completed = run_optimize(source, tmp_path / "out.onnx", "--max-error=0.05")
    assert_rejected(completed, 1, "needs --samples")
    assert_rejected(run_on_samples(source), 1, "has no .npz")
    archive = tmp_path / "samples/a.npz"
    np.savez(archive, x=draw_floats(*SHAPE))
    assert_rejected(run_on_samples(source, "--max-error=0.05"), 1, "at least 2 samples")
    assert_rejected(run_on_samples(source, "--max-error=0"), 1, "positive")
    assert_rejected(run_on_samples(source, "--max-error=5"), 1, "below 1")
    assert_rejected(run_on_samples(source, "--max-error=0,05"), 2, "decimal mark")
    assert_rejected(run_on_samples(source, "--max-error=0.1", "--target=openvino"), 1, "requires")
    archive.write_bytes(archive.read_bytes()[:1000])
    assert_rejected(run_on_samples(source), 1, "a.npz", "cannot be read")
