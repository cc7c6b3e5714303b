"""graphlathe-runner as a local process, and OpenVINO through its C library."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import ROOT, assert_rejected, get_environment, parse_model, run_graphlathe
from runner_client import RunnerClient

from tools.bench.models import create_session

RUNNER = ROOT / "bazel-bin/runner/x86_64/graphlathe-runner"
MODEL = ROOT / "testdata/tiny_convnet.onnxtxt"


def find_library(runtime):
    if runtime == "OpenVINO":
        return next(get_environment("openvino").glob("lib/*/*/openvino/libs/libopenvino_c.so*"))
    return get_environment("onnxruntime") / "runtime/libonnxruntime.so.1"


@pytest.fixture
def device_directory(tmp_path):
    (tmp_path / "device").mkdir()
    return tmp_path / "device"


def make_runner_flags(device_directory, runtime="ONNX Runtime", prefix=""):
    command = shlex.join(["env", f"TMPDIR={device_directory}", str(RUNNER)])
    return f"--runner={prefix}{command}", f"--runtime={find_library(runtime)}"


def save_matmul_model(path, size, **save_options):
    model = parse_model(
        f"(float[N,{size}] x, float[1] unused) => (float[N,{size}] y) {{ y = MatMul(x, w) }}"
    )
    weight = np.random.default_rng(0).uniform(-1, 1, (size, size)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path, **save_options)
    return path


def wait_until(condition, timeout=10):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.mark.parametrize("runtime", ["ONNX Runtime", "OpenVINO"])
def test_computes_in_float32(runtime, tmp_path):
    path = save_matmul_model(tmp_path / "model.onnx", 64)
    x = np.random.default_rng(1).uniform(-1, 1, (3, 64)).astype(np.float32)
    feeds = {"x": x, "unused": np.zeros(1, np.float32)}
    with RunnerClient([RUNNER], find_library(runtime)) as client:
        actual = client.run_model(path, feeds)
    np.testing.assert_allclose(actual, create_session(path).run(None, feeds), atol=1e-5)


# A model of the first size is uploaded as one file, and one of the second as two.
@pytest.mark.parametrize("size", [256, 1600])
@pytest.mark.parametrize("runtime", ["ONNX Runtime", "OpenVINO"])
def test_uploads_external_data_once(runtime, size, device_directory, tmp_path):
    path = save_matmul_model(tmp_path / "model.onnx", size, save_as_external_data=True)
    requests = tmp_path / "requests"
    flags = make_runner_flags(device_directory, runtime, f"tee {shlex.quote(str(requests))} | ")
    completed = run_graphlathe("compare", path, path, "--time", *flags)
    assert f"Timed under {runtime}" in completed.stdout, completed.stderr
    assert 1 < requests.stat().st_size / (4 * size * size) < 1.5
    assert os.fsencode(path) not in requests.read_bytes()
    assert list(device_directory.iterdir()) == []


@pytest.mark.parametrize(
    ("runtime", "name"), [("ONNX Runtime", "onnxruntime 1."), ("OpenVINO", "openvino 20")]
)
def test_calibrates(runtime, name, device_directory, tmp_path):
    path = tmp_path / "device.json"
    flags = make_runner_flags(device_directory, runtime)
    completed = run_graphlathe("calibrate", path, "--seconds=1", *flags)
    assert completed.returncode == 0, completed.stderr
    assert json.loads(path.read_text())["runtime"]["name"].startswith(name)
    completed = run_graphlathe("optimize", MODEL, tmp_path / "out.onnx", f"--target={path}")
    assert completed.returncode == 0, completed.stderr


def test_times_openvino_without_a_runner():
    library = find_library("OpenVINO")
    completed = run_graphlathe(
        "compare", MODEL, MODEL, "--time", "--threads=2", f"--runtime={library}"
    )
    assert "Timed under OpenVINO" in completed.stdout, completed.stderr
    assert "on 2 threads" in completed.stdout


@pytest.mark.parametrize(
    ("signal_number", "message"),
    [
        (signal.SIGKILL, "the runtime ended with a signal: Killed"),
        (signal.SIGSTOP, "did not respond"),
    ],
)
def test_failure_during_calibration_keeps_the_old_profile(
    signal_number, message, device_directory, tmp_path
):
    path, pid_file = tmp_path / "device.json", tmp_path / "pid"
    path.write_text("old")
    flags = make_runner_flags(
        device_directory, prefix=f"echo $$ >{shlex.quote(str(pid_file))}; exec "
    )
    with subprocess.Popen(
        [ROOT / "bazel-bin/tools/graphlathe", "calibrate", path, *flags],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
        server_pid = int(wait_until(Path(f"/proc/{pid}/task/{pid}/children").read_text))
        wait_until(lambda: list(device_directory.glob("*/*/model.onnx")))
        os.kill(server_pid, signal_number)
        stderr = process.communicate(timeout=30)[1]
    if signal_number == signal.SIGSTOP:
        os.kill(server_pid, signal.SIGKILL)
    else:
        assert list(device_directory.iterdir()) == []
    assert process.returncode == 1
    assert stderr.count("\n") == 1
    assert message in stderr
    assert path.read_text() == "old"


def test_rejects_a_login_banner(device_directory):
    flags = make_runner_flags(device_directory, prefix="echo Welcome to the board; ")
    completed = run_graphlathe("compare", MODEL, MODEL, "--time", *flags)
    assert_rejected(completed, 1, 'printed "Welcome to the board"')
    assert list(device_directory.iterdir()) == []


def test_rejects_a_library_that_is_not_a_runtime():
    for library, message in (
        ("missing.so", "missing.so"),
        (get_environment("codecs") / "lib/libpng.so", "neither ONNX Runtime nor OpenVINO"),
    ):
        completed = run_graphlathe(
            "compare", MODEL, MODEL, "--time", f"--runner={RUNNER}", f"--runtime={library}"
        )
        assert_rejected(completed, 1, "on the runner's device", message)
