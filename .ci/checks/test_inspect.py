import json

import pytest
from conftest import (
    ROOT,
    SHARED,
    assert_rejected,
    needs_shared,
    optimize_unverified,
    run_graphlathe,
)

from tools.bench.models import count_operators, load_suite

TINY = ROOT / "testdata/tiny_convnet.onnxtxt"


def inspect_model(path):
    completed = run_graphlathe("inspect", path, "--json", "--target=ort-avx2")
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)


def list_findings(path, kind):
    return [finding for finding in inspect_model(path)["findings"] if finding["kind"] == kind]


def test_describes_a_model():
    inspection = inspect_model(TINY)
    assert inspection["inputs"] == [
        {
            "name": "image",
            "type": "float[batch,32,32,2]",
            "shape": ["batch", 32, 32, 2],
            "layout": "nhwc",
        }
    ]
    assert inspection["opsets"] == {"ai.onnx": 17}
    assert inspection["parameters"] == 42
    assert sum(inspection["predicted_ms_by_operator"].values()) == pytest.approx(
        inspection["predicted_ms"], rel=1e-3
    )
    assert "likely NHWC" in run_graphlathe("inspect", TINY).stdout
    assert_rejected(run_graphlathe("inspect", TINY, "--typical-shape=imag:1"), 1, "'image'")


@needs_shared
@pytest.mark.parametrize(
    ("name", "kind", "phrase"),
    [
        ("ultraface_rfb_320", "weights-as-inputs", "makes them constants"),
        ("iris_landmark", "layout-break", "PRelu"),
        ("tiny_yolo_darkflow_raw", "missed-fusion", "fold-batch-norms"),
    ],
)
def test_finds_bottlenecks(name, kind, phrase, tmp_path):
    source = SHARED / f"models/{name}.onnx"
    assert any(phrase in finding["text"] for finding in list_findings(source, kind))
    if kind != "layout-break":
        assert not list_findings(
            optimize_unverified(source, tmp_path / "a.onnx", "--target=ort-avx2"), kind
        )


@needs_shared
def test_counts_the_operators_of_every_model():
    for model in load_suite(SHARED / "models"):
        assert inspect_model(model.path)["nodes"] == count_operators(model.path).total(), model.name
