"""The kernels that the cost model predicts, against those of ONNX Runtime's own optimized graph."""

import onnx
import onnxruntime as ort
import pytest
from conftest import OPTIMIZE, SHARED, needs_shared
from kernel_groups import GROUPS, find_mismatches, skip_if_shapes_are_unknown

from tools.bench.models import create_session_options, load_suite

pytestmark = needs_shared
MODELS = load_suite(SHARED / "models") if SHARED.is_dir() else []


def load_optimized_model(path, directory):
    options = create_session_options("all")
    options.optimized_model_filepath = str(directory / "lowered.onnx")
    ort.InferenceSession(str(path), options)
    return onnx.load(directory / "lowered.onnx")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_predicts_the_runtimes_kernels(model, tmp_path):
    result = tmp_path / "out.onnx"
    report = model.optimize(OPTIMIZE, result, "host", "--no-measure")
    if report["target"] not in ("ort-avx512", "ort-avx2"):
        pytest.skip("the allowances below are known to hold only for the blocked layouts of x86")
    skip_if_shapes_are_unknown(report)
    mismatches = {
        side: find_mismatches(load_optimized_model(path, tmp_path), report["kernels"][side], GROUPS)
        for side, path in (("before", model.path), ("after", result))
    }
    assert mismatches == {"before": {}, "after": {}}
