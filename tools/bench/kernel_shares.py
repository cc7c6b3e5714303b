"""Prints where the time of optimized models remains, and the limit of exact rewriting.

Usage: python -m tools.bench.kernel_shares OPTIMIZE SUITE... [--target TARGET]

"Dense" is the share of time in dense Conv and MatMul kernels, from ONNX Runtime's profiler on one
thread. "At full rate" is the share that their multiplications would take at the rate of a large
MatMul on this CPU; its inverse bounds what a rewrite that keeps the arithmetic can still gain.
"""

from __future__ import annotations

import argparse
import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from tools.bench.models import Feeds, create_session_options, load_suite
from tools.bench.speed import optimize_model

RUN_COUNT = 5


@dataclass
class KernelTime:
    microseconds: float
    multiplication_count: int  # Zero unless the kernel is a dense Conv or MatMul.


def count_multiplications(arguments: dict[str, Any]) -> int:
    """Counts them from a profiler event, which omits the shapes of packed weights."""
    operator = arguments["op_name"]
    inputs, outputs = (
        [next(iter(entry.values())) for entry in arguments[key]]
        for key in ("input_type_shape", "output_type_shape")
    )
    if operator in ("Conv", "FusedConv"):
        is_depthwise = inputs[1][1] == 1 and inputs[0][1] > 1
        return 0 if is_depthwise else math.prod(outputs[0]) * math.prod(inputs[1][1:])
    if operator in ("MatMul", "FusedMatMul", "Gemm", "FusedGemm") and outputs[0]:
        # Each element of the first operand meets each column, even if it is transposed.
        return int(math.prod(inputs[0]) * outputs[0][-1])
    return 0


def profile_kernels(path: Path, feeds: Feeds, directory: Path) -> list[KernelTime]:
    """Returns each kernel's time in the fastest run. An If or Loop counts through its body."""
    options = create_session_options("all")
    options.enable_profiling = True
    options.profile_file_prefix = str(directory / "profile")
    session = ort.InferenceSession(str(path), options)
    for _ in range(RUN_COUNT):
        session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    run = min((e for e in events if e["name"] == "model_run"), key=lambda e: e["dur"])
    return [
        KernelTime(event["dur"], count_multiplications(event["args"]))
        for event in events
        if event["cat"] == "Node"
        and event["args"]["op_name"] not in ("If", "Loop", "Scan")
        and run["ts"] <= event["ts"] <= run["ts"] + run["dur"]
    ]


def measure_full_rate(directory: Path) -> float:
    """Returns the multiplications per microsecond of a MatMul whose weights fit in the cache."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "product (float[384,256] x) => (float[384,256] y) { y = MatMul(x, w) }"
    )
    weight = np.ones((256, 256), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, directory / "product.onnx")
    feeds = {"x": np.ones((384, 256), np.float32)}
    (kernel,) = profile_kernels(directory / "product.onnx", feeds, directory)
    return kernel.multiplication_count / kernel.microseconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("optimize", help="GraphLathe's optimize program")
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--target", default="host+--threads=1", help="with flags, as for speed")
    arguments = parser.parse_args()

    print("| Model | Dense | At full rate |\n|---|---|---|")
    for model in (model for suite in arguments.suites for model in load_suite(suite)):
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            result = optimize_model(model, arguments.target, arguments.optimize, directory)
            kernels = profile_kernels(result, model.generate_feeds(), directory)
            full_rate = measure_full_rate(directory)
        total = sum(kernel.microseconds for kernel in kernels)
        dense = sum(kernel.microseconds for kernel in kernels if kernel.multiplication_count)
        minimum = sum(kernel.multiplication_count for kernel in kernels) / full_rate
        print(f"| {model.name} | {dense / total:.0%} | {minimum / total:.0%} |", flush=True)


if __name__ == "__main__":
    main()
