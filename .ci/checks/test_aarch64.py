"""The aarch64 runner and ONNX Runtime under QEMU, which shows outputs and kernels but not speed."""

import math
import os
import shlex
import subprocess

import onnx
import pytest
from conftest import OPTIMIZE, ROOT, SHARED, get_environment, needs_shared, run_graphlathe
from kernel_groups import GROUPS, find_mismatches, skip_if_shapes_are_unknown
from runner_client import RunnerClient

from tools.bench.models import create_session, find_difference, load_suite

MODELS = load_suite(SHARED / "models") if SHARED.is_dir() else []
# Emulation is hundreds of times slower, so outputs are checked up to this predicted time.
MAX_PREDICTED_MS = float(os.environ.get("GRAPHLATHE_MAX_EMULATED_MS", "5"))
# Without a blocked layout, the fusions into plain Convs decide which kernels remain.
NEON_GROUPS = GROUPS | {
    "Convs": ([".Conv", "microsoft.FusedConv"], ["conv", "depthwise", "pointwise"]),
    "arithmetic": (
        [
            ".Add",
            ".Sub",
            ".Mul",
            ".Max",
            ".Min",
            ".Sum",
            "microsoft.QLinearAdd",
            "microsoft.QLinearMul",
        ],
        ["arithmetic"],
    ),
    "Relus": ([".Relu", ".LeakyRelu", ".Clip", ".Neg", ".Abs", ".Pow"], ["relu"]),
    "batch norms": ([".BatchNormalization"], ["batch_norm"]),
    "Pads": ([".Pad"], ["pad"]),
    "Transposes": ([".Transpose"], ["transpose", "transpose_matrix", "transpose_runs"]),
}
# Where the cost model differs from the runtime. It does so on x86-64 too.
KNOWN_MISMATCHES = {
    # The runtime's fused kernels absorb three more elementwise nodes.
    "bert_toy": {"arithmetic"},
    # The runtime moves a Transpose below each Gather that reads it.
    "fastestdet": {"Transposes"},
    # The runtime fuses a MatMul of higher rank and its bias into a Gemm between Reshapes.
    "gtcrn_stream": {"arithmetic"},
    # The runtime transposes around a QLinearConv.
    "tract_qlstm_scan": {"Transposes"},
}


@pytest.fixture(scope="module")
def runner_command():
    try:
        environment = get_environment("qemu")
    except subprocess.CalledProcessError:
        pytest.skip("QEMU or the aarch64 ONNX Runtime cannot be installed")
    return [
        str(environment / "bin/qemu-execve-aarch64"),
        *("-cpu", "cortex-a72", "-L", str(environment / "aarch64-conda-linux-gnu/sysroot")),
        str(ROOT / "bazel-bin/runner/aarch64/graphlathe-runner"),
    ]


@pytest.fixture(scope="module")
def client(runner_command):
    with RunnerClient(runner_command) as client:
        yield client


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: model.name)
def optimized(request, tmp_path_factory):
    """A shared model, the path of its result for ort-neon, and the report."""
    result = tmp_path_factory.mktemp("neon") / "out.onnx"
    return request.param, result, request.param.optimize(OPTIMIZE, result, "ort-neon")


@needs_shared
def test_result_has_the_outputs_of_the_original(client, optimized):
    model, result, report = optimized
    if any(not output.type.HasField("tensor_type") for output in onnx.load(result).graph.output):
        pytest.skip("the runner returns only tensors")
    predicted_ms = (
        math.inf if report["unpriced_nodes"]["after"] else report["predicted_ms"]["after"]
    )
    if predicted_ms > MAX_PREDICTED_MS:
        pytest.skip("may be too slow to emulate; see GRAPHLATHE_MAX_EMULATED_MS")
    feeds = model.generate_feeds()
    actual = client.run_model(result, feeds)
    # A model that quantizes or compares floats can itself give other outputs on another CPU.
    if find_difference(actual, create_session(model.path).run(None, feeds)):
        assert find_difference(actual, client.run_model(model.path, feeds)) is None


@needs_shared
def test_predicts_the_runtimes_kernels(client, optimized):
    model, result, report = optimized
    skip_if_shapes_are_unknown(report)
    actual = client.get_optimized_model(result)
    mismatches = find_mismatches(actual, report["kernels"]["after"], NEON_GROUPS)
    assert mismatches.keys() <= KNOWN_MISMATCHES.get(model.name, set()), mismatches


def test_compare_times_on_the_device(runner_command):
    model = ROOT / "testdata/tiny_convnet.onnxtxt"
    flag = f"--runner={shlex.join(runner_command)}"
    completed = run_graphlathe("compare", model, model, "--time", flag)
    assert "on 1 thread of aarch64" in completed.stdout, completed.stdout + completed.stderr
