import json
import subprocess
import sys

import onnx
import onnxruntime as ort
import pytest
from conftest import OPTIMIZE, SHARED, needs_shared, optimize_unverified, run_optimize

from tools.bench.models import (
    count_operators,
    create_session,
    create_session_options,
    find_difference,
    load_suite,
)

pytestmark = needs_shared
MODELS = load_suite(SHARED / "models") if SHARED.is_dir() else []
ABSENT = {
    "ppocr_v2_cls": ["BatchNormalization"],
    "ultraface_rfb_320": ["BatchNormalization"],
    "tiny_yolo_darkflow_raw": ["Sub", "Div", "Mul"],
}
# It takes a variance as E[x*x] - E[x]**2, so on verification's inputs the mere order of a
# sum moves its output by 2e-3, and that rewrite is left out.
ILL_CONDITIONED = {"magika_v3_3"}


def generate_other_shapes(model):
    """The manifest's shapes with each dynamic axis in turn at 1, and at twice its size."""
    graph = onnx.load(model.path).graph
    axes = {}
    for value in graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if value.name in model.entry["inputs"] and dim.dim_value <= 0:
                size = model.entry["inputs"][value.name]["shape"][axis]
                axes.setdefault(1 if size == 1 else dim.dim_param or size, []).append(
                    (value.name, axis)
                )
    for input_axes in axes.values():
        for resize in (lambda _: 1, lambda size: 2 * size):
            shapes = {name: list(spec["shape"]) for name, spec in model.entry["inputs"].items()}
            for name, axis in input_axes:
                shapes[name][axis] = resize(shapes[name][axis])
            yield shapes


@pytest.mark.parametrize("target", ["portable", "ort-avx512"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_same_outputs(model, target, tmp_path):
    result = optimize_unverified(model.path, tmp_path / "out.onnx", f"--target={target}")
    before, after = create_session(model.path), create_session(result)
    assert (
        find_difference(
            after.run(None, model.generate_feeds()), before.run(None, model.generate_feeds())
        )
        is None
    )
    assert create_session(result, "all").run(None, model.generate_feeds())
    for shapes in generate_other_shapes(model):
        feeds = model.generate_feeds(1, shapes)
        try:
            expected = before.run(None, feeds)
        except Exception:  # The original does not take this size.
            continue
        # A saturated Sigmoid is only right to about 1e-7, however small its values.
        assert find_difference(after.run(None, feeds), expected, absolute_tolerance=1e-6) is None, (
            shapes
        )
    if target == "portable":
        counts = count_operators(result)
        assert not any(counts[op] for op in ABSENT.get(model.name, []))


@pytest.mark.parametrize(
    "model", [x for x in MODELS if "fewest_transposes" in x.entry], ids=lambda model: model.name
)
# OpenVINO needs no kernel for a Transpose to NHWC before a Flatten, so `portable` keeps it.
@pytest.mark.parametrize(("target", "extra_count"), [("ort", 0), ("portable", 1)])
def test_leaves_the_fewest_transposes(model, target, extra_count, tmp_path):
    result = optimize_unverified(model.path, tmp_path / "out.onnx", f"--target={target}")
    assert count_operators(result)["Transpose"] <= model.entry["fewest_transposes"] + extra_count


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_verification_passes_and_changes_no_byte(model, tmp_path):
    completed = run_optimize(model.path, tmp_path / "checked.onnx", *model.get_shape_flags())
    assert "Outputs: the same" in completed.stdout, completed.stdout + completed.stderr
    unchecked = optimize_unverified(
        model.path, tmp_path / "unchecked.onnx", *model.get_shape_flags()
    )
    if model.name in ILL_CONDITIONED:
        assert completed.stdout.count("Left out") <= 1
    else:
        assert unchecked.read_bytes() == (tmp_path / "checked.onnx").read_bytes()


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_gains_no_operator_type(model, tmp_path):
    flags = ["--target=ort-avx2", "--allowed-operators=original"]
    result = optimize_unverified(model.path, tmp_path / "out.onnx", *flags)
    assert count_operators(result).keys() <= {"Constant", *count_operators(model.path)}


def count_kernels(path, directory):
    options = create_session_options("all")
    options.optimized_model_filepath = str(directory / "lowered.onnx")
    ort.InferenceSession(str(path), options)
    return count_operators(directory / "lowered.onnx")


def test_a_leading_bias_prevents_the_attention_fusion(tmp_path):
    model = onnx.load(SHARED / "models/bert_toy.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    products = {node.output[0] for node in model.graph.node if node.op_type == "MatMul"}
    for node in model.graph.node:
        if node.op_type == "Add" and node.input[0] in products and node.input[1] in weights:
            node.input.reverse()
    onnx.save(model, tmp_path / "in.onnx")
    report = tmp_path / "report.json"
    result = optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx", f"--report={report}")
    assert "Attention" not in count_kernels(result, tmp_path)
    assert "Attention" not in json.loads(report.read_text())["kernels"]["after"]


def test_bert_keeps_the_runtimes_fusions(tmp_path):
    source = SHARED / "models/bert_toy.onnx"
    result = optimize_unverified(source, tmp_path / "out.onnx")
    before, after = count_kernels(source, tmp_path), count_kernels(result, tmp_path)
    assert after["Attention"] == before["Attention"] > 0
    assert not any(after[op] for op in ("ReduceMean", "Erf", "Softmax", "Transpose"))
    assert after["SkipLayerNormalization"] < before["SkipLayerNormalization"]


@pytest.mark.parametrize("target", ["portable", "host", "plain-neon"])
def test_hazards(target):
    hazards = SHARED / "hazards"
    command = [
        sys.executable,
        "-B",
        hazards / "check.py",
        hazards / "cases",
        OPTIMIZE,
        "--no-verify",
        "--no-measure",
    ]
    completed = subprocess.run([*command, f"--target={target}"], capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout
