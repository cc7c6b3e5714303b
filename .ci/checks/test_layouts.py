import numpy as np
import pytest
from conftest import SHARED, needs_shared, optimize_unverified, run_graphlathe

from tools.bench.models import count_operators, create_session, find_difference, load_suite

pytestmark = needs_shared


def change_and_check_layout(name, old, new, tmp_path):
    """Changes the layout of all images at the interface, and checks the result on such data."""
    model = next(model for model in load_suite(SHARED / "models") if model.name == name)
    before, feeds = create_session(model.path), model.generate_feeds()
    expected = before.run(None, feeds)
    images = [
        port.name for port, y in zip(before.get_outputs(), expected, strict=True) if y.ndim == 4
    ]
    flags = [f"--input-layout={port}:{old}:{new}" for port in feeds]
    flags += [f"--output-layout={port}:{old}:{new}" for port in images]
    result = optimize_unverified(model.path, tmp_path / "out.onnx", *flags)

    def transpose_image(x):
        return np.einsum(f"{old}->{new}", x).copy() if x.ndim == 4 else x

    actual = create_session(result).run(
        None, {port: transpose_image(x) for port, x in feeds.items()}
    )
    assert find_difference(actual, [transpose_image(y) for y in expected]) is None
    assert run_graphlathe("compare", model.path, result).returncode == 0
    return result


def test_converts_pytorch_export_to_nhwc(tmp_path):
    # ONNX's Conv is NCHW, so one Transpose must stay at each end.
    assert (
        count_operators(change_and_check_layout("hardnet_like", "nchw", "nhwc", tmp_path))[
            "Transpose"
        ]
        == 2
    )


@pytest.mark.parametrize(
    "name",
    [
        "keras_classifier_180",
        "keras_densenet_raw",
        "keras_mobilenetv2_raw",
        "keras_mobilenetv3small_raw",
        "keras_unet_raw",
        "tiny_yolo_darkflow_raw",
    ],
)
def test_nhwc_export_converted_to_nchw_has_no_transposes(name, tmp_path):
    assert (
        count_operators(change_and_check_layout(name, "nhwc", "nchw", tmp_path))["Transpose"] == 0
    )
