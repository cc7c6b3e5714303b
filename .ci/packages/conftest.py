import os
import subprocess
from pathlib import Path

import onnx

# The onnxruntime wheel uploads telemetry unless this is set before it loads.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
os.environ.update(NO_TELEMETRY)

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "testdata/tiny_convnet.onnxtxt"
# An environment without conda.
SYSTEM_ENVIRONMENT = {"PATH": "/usr/bin:/bin"}


def run_command(*command, cwd, env=os.environ):
    completed = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def list_operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def assert_self_contained(files, install_directory):
    """No file may find a library, other than glibc's, outside `install_directory`."""
    for path in files:
        for line in run_command(
            "ldd", path, cwd=install_directory, env=SYSTEM_ENVIRONMENT
        ).splitlines():
            name, _, location = line.strip().partition(" => ")
            glibc = name.split(".")[0] in {"libc", "libm", "libdl", "librt", "libpthread"}
            assert glibc or not location or location.startswith(str(install_directory)), (
                f"{path}: {line}"
            )


def assert_optimizes_and_compares(program, directory):
    summary = run_command(
        program, "optimize", MODEL, "out.onnx", cwd=directory, env=SYSTEM_ENVIRONMENT
    )
    assert "Outputs: the same" in summary
    assert "Div" not in list_operators(directory / "out.onnx")
    assert "agree" in run_command(
        program, "compare", MODEL, "out.onnx", cwd=directory, env=SYSTEM_ENVIRONMENT
    )
