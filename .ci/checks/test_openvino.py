"""The kernels that the cost model predicts, against those of OpenVINO's own execution graph."""

import json
import math
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import OPTIMIZE, ROOT, SHARED, needs_shared, optimize_unverified, parse_model

from tools.bench.models import Feeds, Model, create_session, find_difference, load_suite

# For each group, the layer types in OpenVINO and the kernel names in the cost model.
GROUPS = {
    "Convs": (
        ["Convolution", "Deconvolution"],
        ["blocked_conv", "blocked_pointwise", "blocked_depthwise", "conv_transpose"],
    ),
    "reorders": (["Reorder"], ["to_blocked", "from_blocked"]),
    "Transposes": (["Transpose"], ["transpose", "transpose_runs", "transpose_matrix"]),
    "HardSigmoids": (["Math"], ["hard_sigmoid"]),
}
# Fused operators have the kind "fused_sum" instead.
ELEMENTWISE_GROUP = {"elementwise": (["Eltwise", "Subgraph"], ["arithmetic", "relu", "select"])}

TO_NHWC, TO_NCHW = "Transpose<perm = [0, 2, 3, 1]>", "Transpose<perm = [0, 3, 1, 2]>"
# Each computes `b` from `a`, between two Convs of 16 channels. `k` has one value per channel.
PATTERNS = {
    "post-operations": "r = Relu(a) m = Mul(r, k) b = PRelu(m, k)",
    "HardSigmoid": "b = HardSigmoid(a)",
    "HardSwish": "b = HardSwish(a)",
    "decomposed hard swish": "s = Add(a, three) c = Clip(s, zero, six) m = Mul(a, c)"
    " b = Div(m, six)",
    "residual sum": "r = Relu(x) c = Conv(r, w) s = Add(a, c) b = Relu(s)",
    "elementwise chain": "p = MaxPool<kernel_shape = [2, 2]>(a) m = Mul(p, k) b = Relu(m)",
    "PRelu after a pool": "p = MaxPool<kernel_shape = [2, 2]>(a) b = PRelu(p, k)",
    "Softmax over channels": "b = Softmax<axis = 1>(a)",
    "Softmax in NHWC": f"t = {TO_NHWC}(a) s = Softmax(t) b = {TO_NCHW}(s)",
    "Resize": 'b = Resize<mode = "linear">(a, , nchw_scales)',
    "Resize in NHWC": f't = {TO_NHWC}(a) r = Resize<mode = "linear">(t, , nhwc_scales)'
    f" b = {TO_NCHW}(r)",
    "Reshape": "b = Reshape(a, nchw_shape)",
    "Reshape in NHWC": f"t = {TO_NHWC}(a) r = Reshape(t, nhwc_shape) b = {TO_NCHW}(r)",
    "Concat": "r = Relu(x) c = Conv(r, w) b = Concat<axis = 3>(a, c)",
}
CONSTANTS = {
    "w": np.random.default_rng(0).uniform(-1, 1, (16, 16, 1, 1)).astype(np.float32),
    "k": np.linspace(0.1, 0.9, 16, dtype=np.float32).reshape(16, 1, 1),
    "zero": np.float32(0),
    "three": np.float32(3),
    "six": np.float32(6),
    "nchw_scales": np.float32([1, 1, 2, 2]),
    "nhwc_scales": np.float32([1, 2, 2, 1]),
    "nchw_shape": np.int64([1, 16, 24, 10]),
    "nhwc_shape": np.int64([1, 24, 10, 16]),
}

# Convolutional networks that load quickly, and whose weights are not also graph inputs. None
# has long runs of adjacent Transposes, which OpenVINO composes and the model counts.
MODEL_NAMES = [
    "blazeface_front",
    "deeplabv3_mnv2_257",
    "keras_classifier_180",
    "keras_unet_raw",
    "mtcnn_pnet_keras",
    "ppocr_v2_cls",
    "selfie_segmentation",
    "yolox_nano",
]


def run_in_openvino(directory: Path, feeds: Feeds) -> None:
    """Runs every ONNX file in `directory` on `feeds`; openvino_runner.py lists the results."""
    for path in directory.glob("*.onnx"):
        np.savez(path.with_suffix(".inputs.npz"), **feeds)
    prefix = subprocess.check_output([ROOT / "tools/environment", "openvino"], text=True).strip()
    command = [f"{prefix}/bin/python", "-B", ROOT / ".ci/checks/openvino_runner.py", directory]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    completed = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert completed.returncode == 0, completed.stderr


def is_trivial_reorder(kernel) -> bool:
    """Returns whether `kernel` converts a tensor whose layouts all have one memory order."""
    shape = [2 if size is None else size for size in kernel["output_shape"]]
    return kernel["layer_type"] == "Reorder" and (
        len(shape) < 3 or shape[1] == 1 or math.prod(shape[2:]) == 1
    )


def count_groups(path: Path, predicted_kernels, groups) -> dict[str, tuple[int, int]]:
    """Returns the executed and the predicted kernel count of each group."""
    kernels = json.loads(path.with_suffix(".kernels.json").read_text())
    actual = Counter(kernel["layer_type"] for kernel in kernels if not is_trivial_reorder(kernel))
    return {
        group: (
            sum(actual[name] for name in layer_types),
            sum(predicted_kernels.get(name, 0) for name in kernel_names),
        )
        for group, (layer_types, kernel_names) in groups.items()
    }


@pytest.fixture(scope="module")
def pattern_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("patterns")
    for name, nodes in PATTERNS.items():
        text = f"a = Conv(x, w) {nodes} y = Conv(b, w)"
        model = parse_model(f"(float[1,16,12,20] x) => (float[A,B,C,D] y) {{ {text} }}")
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(array), constant_name)
            for constant_name, array in CONSTANTS.items()
            if re.search(rf"\b{constant_name}\b", text)
        )
        onnx.save(model, directory / f"{name}.onnx")
    run_in_openvino(directory, {"x": np.ones((1, 16, 12, 20), np.float32)})
    return directory


@pytest.mark.parametrize("name", PATTERNS)
def test_predicts_the_kernels_of_a_pattern(name, pattern_directory, tmp_path):
    path, report = pattern_directory / f"{name}.onnx", tmp_path / "report.json"
    optimize_unverified(path, tmp_path / "out.onnx", "--target=openvino", f"--report={report}")
    predicted = json.loads(report.read_text())["kernels"]["before"]
    counts = count_groups(path, predicted, GROUPS | ELEMENTWISE_GROUP)
    assert {group: pair for group, pair in counts.items() if pair[0] != pair[1]} == {}


def find_model(name: str) -> Model:
    return next(model for model in load_suite(SHARED / "models") if model.name == name)


@needs_shared
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predicts_the_kernels_of_a_model(name, tmp_path):
    model = find_model(name)
    paths = {side: tmp_path / f"{side}.onnx" for side in ("before", "after")}
    shutil.copyfile(model.path, paths["before"])
    report = model.optimize(OPTIMIZE, paths["after"], "openvino")
    feeds = model.generate_feeds()
    run_in_openvino(tmp_path, feeds)

    outputs = list(np.load(paths["after"].with_suffix(".outputs.npz")).values())
    assert find_difference(outputs, create_session(model.path).run(None, feeds)) is None
    mismatches = {
        (side, group): (actual, predicted)
        for side, path in paths.items()
        for group, (actual, predicted) in count_groups(
            path, report["kernels"][side], GROUPS
        ).items()
        # OpenVINO converts a value once per user, and moves some operators across Transposes.
        if abs(actual - predicted) > 3 + actual // 5
    }
    assert mismatches == {}
