"""Compares quantization by GraphLathe and by its peers, in speed and error.

Usage: python -m tools.bench.quantization GRAPHLATHE SUITE [--columns COLUMN...] [--only NAME...]

SUITE comes from quantization_suite.py. A cell has the speed-up over the original, on one thread,
and the error on the `judged` samples, which no quantizer sees. The peers need onnxsim.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from tools.bench.models import Feeds, create_session
from tools.bench.speed import measure_speedup, print_row

MAX_ERROR = 0.05
EXACT, QUANTIZED = "exact", "GraphLathe"


def read_samples(directory: Path) -> Iterator[Feeds]:
    return (dict(np.load(path)) for path in sorted(directory.glob("*.npz")))


class SampleReader:
    """The interface through which ONNX Runtime's quantizer reads samples."""

    def __init__(self, directory: Path) -> None:
        self.get_next = partial(next, read_samples(directory), None)


def run_ort_dynamic(model: Path, result: Path) -> None:
    quantization.quantize_dynamic(
        model, result, ["MatMul", "Gemm"], per_channel=True, reduce_range=True
    )


def run_ort_static(model: Path, result: Path) -> None:
    quantization.quantize_static(
        model,
        result,
        SampleReader(model.parent / "samples"),
        op_types_to_quantize=None if has_conv_majority(model) else ["MatMul", "Gemm"],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def has_conv_majority(model: Path) -> bool:
    """In a transformer, quantizing all operators would include the attention mask."""
    operators = [node.op_type for node in onnx.load(model).graph.node]
    return operators.count("Conv") > operators.count("MatMul")


def run_onnxsim_dynamic(model: Path, result: Path) -> None:
    import onnxsim

    onnx.save(onnxsim.quantize_dynamic(onnxsim.simplify(str(model))[0]), result)


def run_onnxsim_static(model: Path, result: Path) -> None:
    import onnxsim

    samples = list(read_samples(model.parent / "samples"))
    simplified = onnxsim.simplify(str(model))[0]
    full_graph = has_conv_majority(model)
    onnx.save(onnxsim.quantize_static(simplified, samples, full_graph=full_graph), result)


# reduce_range keeps ONNX Runtime's kernels from saturating without VNNI.
PEERS: dict[str, Callable[[Path, Path], None]] = {
    "ORT dynamic": run_ort_dynamic,
    "ORT static": run_ort_static,
    "onnxsim dynamic": run_onnxsim_dynamic,
    "onnxsim static": run_onnxsim_static,
}


def create_result(column: str, program: str, flags: list[str], model: Path, result: Path) -> None:
    """Leaves no file if a peer fails."""
    if column in PEERS:
        process = multiprocessing.get_context("fork").Process(
            target=PEERS[column], args=(model, result)
        )
        process.start()
        process.join()
        return
    flags = ["--target=host", "--threads=1", "--allow-domain=com.microsoft", *flags]
    flags += [f"--samples={model.parent / 'samples'}", f"--report={result.with_suffix('.json')}"]
    flags += [f"--max-error={MAX_ERROR}"] if column == QUANTIZED else []
    subprocess.run([program, "optimize", model, result, *flags], check=True, stdout=subprocess.PIPE)


def measure_error(model: Path, result: Path) -> float:
    """Returns the largest relative error among the outputs, which must be floats."""
    sessions = [create_session(path, "all") for path in (result, model)]
    squares: Any = 0
    for feeds in read_samples(model.parent / "judged"):
        pairs = zip(*(session.run(None, feeds) for session in sessions), strict=True)
        squares += np.array([[np.linalg.norm(a - e), np.linalg.norm(e)] for a, e in pairs]) ** 2
    return float(np.sqrt(squares[:, 0] / squares[:, 1]).max())


def measure_cell(model: Path, result: Path, seconds: float) -> tuple[float, float] | None:
    """Returns the speed-up on the judged sample of median size, and the error."""
    try:
        error = measure_error(model, result)
    except Exception:  # The runtime raises many exception types for invalid models.
        return None
    paths = sorted((model.parent / "judged").iterdir(), key=lambda path: path.stat().st_size)
    feeds = dict(np.load(paths[len(paths) // 2]))
    return measure_speedup(model, result, feeds, "all", seconds, clock=time.thread_time), error


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graphlathe", help="the graphlathe program")
    parser.add_argument("suite", type=Path)
    parser.add_argument("--columns", nargs="+", default=[EXACT, QUANTIZED, *PEERS])
    parser.add_argument("--only", nargs="+", help="names of models")
    parser.add_argument("--flag", action="append", default=[], help="a further flag of graphlathe")
    parser.add_argument("--seconds", type=float, default=2, help="measuring time per cell")
    parser.add_argument("--results", type=Path, help="keeps the results, and reuses them")
    arguments = parser.parse_args()

    print_row("Model", arguments.columns)
    print("|---" * (len(arguments.columns) + 1) + "|")
    speedups: dict[str, list[float]] = {column: [] for column in arguments.columns}
    for model in sorted(arguments.suite.glob("*/model.onnx")):
        name = model.parent.name
        if arguments.only and name not in arguments.only:
            continue
        cells: list[float | str] = []
        for column in arguments.columns:
            with tempfile.TemporaryDirectory() as directory:
                result = Path(arguments.results or directory, f"{name} {column}.onnx")
                duration, start = "", time.perf_counter()
                if not result.exists():
                    create_result(column, arguments.graphlathe, arguments.flag, model, result)
                    duration = f" ({time.perf_counter() - start:.0f} s)"
                figures = measure_cell(model, result, arguments.seconds)
            cells.append(f"{figures[0]:.2f}x, {figures[1]:.3f}{duration}" if figures else "fails")
            speedups[column] += figures[:1] if figures else []
        print_row(name, cells)
    means = [statistics.geometric_mean(x) if x else "-" for x in speedups.values()]
    print_row("Geometric mean, without failures", list(means))


if __name__ == "__main__":
    main()
