import os
import resource
import subprocess
from pathlib import Path

import onnx.parser
import pytest

# The onnxruntime wheel uploads telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("GRAPHLATHE_SHARED", ROOT.parent / "shared"))
OPTIMIZE = ROOT / "bazel-bin/tools/optimize"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared models")


def get_environment(name):
    """Returns the directory of a pinned environment, and installs it on first use."""
    return Path(subprocess.check_output([ROOT / "tools/environment", name], text=True).strip())


def run_optimize(*arguments, memory_limit=4 << 30, file_size_limit=None, timeout=60):
    """Runs `optimize` with `timeout` in seconds and the limits in bytes."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
        if file_size_limit is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))

    return subprocess.run(
        [OPTIMIZE, *arguments],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        preexec_fn=set_limits,
    )


def optimize_unverified(source, result, *flags):
    """Optimizes `source` with --no-verify, asserts success, and returns the path `result`."""
    completed = run_optimize(source, result, "--no-verify", *flags)
    assert completed.returncode == 0, completed.stderr
    return result


def parse_model(graph, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}')


def run_graphlathe(*arguments):
    program = ROOT / "bazel-bin/tools/graphlathe"
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=300)


def assert_rejected(completed, status, *parts):
    assert completed.returncode == status, completed.stdout + completed.stderr
    assert completed.stderr.count("\n") == 1
    assert all(part in completed.stderr for part in parts), completed.stderr
