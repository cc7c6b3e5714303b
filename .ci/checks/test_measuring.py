"""Measuring through the command line."""

import json

import pytest
from conftest import ROOT, assert_rejected, run_optimize

MODEL = ROOT / "testdata/tiny_convnet.onnxtxt"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHLATHE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_host(result, *flags):
    report = result.with_suffix(".json")
    completed = run_optimize(MODEL, result, "--target=host", f"--report={report}", *flags)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout, json.loads(report.read_text())


def test_second_run_gives_the_same_bytes_from_the_cache(tmp_path):
    for _ in range(5):  # A run that was too noisy is not cached.
        summary, first = run_host(tmp_path / "first.onnx", "--threads=1")
        if first["measured"]["conclusive"]:
            break
    assert summary.startswith("Measured: ")
    assert [entry["threads"] for entry in first["measured"]["by_threads"]] == [1]
    _, second = run_host(tmp_path / "second.onnx", "--threads=1")
    assert second["measured"] == first["measured"] | {"cached": True}
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()


def test_no_measure_neither_times_nor_caches(tmp_path, cache_directory):
    assert "measured" not in run_host(tmp_path / "out.onnx", "--no-measure")[1]
    assert not cache_directory.exists()


def test_unwritable_cache_is_no_error(tmp_path, cache_directory):
    cache_directory.write_text("a file, not a directory")
    assert not run_host(tmp_path / "out.onnx", "--threads=1")[1]["measured"]["cached"]


def test_failing_runner_keeps_the_previous_output(tmp_path):
    result = tmp_path / "out.onnx"
    result.write_text("previous")
    completed = run_optimize(
        MODEL, result, "--measure", "--runner=echo no route to board >&2; exit 1"
    )
    assert_rejected(completed, 1, "no route to board")
    assert result.read_text() == "previous"


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--measure", "--no-measure"], 2, "exclude each other"),
        (["--target=host", "--runner=true"], 2, "--runner needs --measure"),
        (["--measure-budget=5"], 2, "needs --measure"),
        (["--threads=0"], 1, "at least 1"),
    ],
)
def test_inconsistent_flags_are_rejected(flags, status, message, tmp_path):
    assert_rejected(run_optimize(MODEL, tmp_path / "out.onnx", *flags), status, message)
