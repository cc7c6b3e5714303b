"""Times models against their optimized versions, and prints a table of the speed-ups.

Usage: python -m tools.bench.speed OPTIMIZE SUITE... [--columns COLUMN...] [--only NAME...]

A column is OPTIMIZER[:RUNTIME[:THREADS]]. OPTIMIZER is a GraphLathe target with any
flags, as in `host+--no-measure`; a peer such as onnxslim;
or `control` for the original itself. RUNTIME is `all` or `off` for ONNX Runtime with
those optimizations, `opencv`, `openvino` (in the environment of that name), or `size` for the
growth of the file instead.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tools.bench.models import PEERS, Feeds, Model, create_session, load_suite


def load_in_opencv(path: Path, feeds: Feeds, threads: int) -> Callable[[], Any]:
    import cv2

    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromONNX(str(path))

    def run_network() -> Any:
        for name, array in feeds.items():
            net.setInput(array, name)
        return net.forward(net.getUnconnectedOutLayersNames())

    return run_network


def load_in_openvino(path: Path, feeds: Feeds, threads: int) -> Callable[[], Any]:
    from tools.bench.openvino_runtime import create_request

    request = create_request(path, feeds, threads)
    return partial(request.infer, share_outputs=True)


def load_model(path: Path, feeds: Feeds, runtime: str, threads: int) -> Callable[[], Any]:
    if runtime == "opencv":
        return load_in_opencv(path, feeds, threads)
    if runtime == "openvino":
        return load_in_openvino(path, feeds, threads)
    return partial(create_session(path, runtime, threads).run, None, feeds)


def measure_speedup(
    original: Path,
    result: Path,
    feeds: Feeds,
    runtime: str,
    seconds: float,
    threads: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Returns the median ratio of the time of `original` to that of `result`, run interleaved.

    The model that is loaded first is at a disadvantage, so both orders are timed.
    """
    medians = []
    for step in (1, -1):
        runs = [load_model(path, feeds, runtime, threads) for path in (original, result)[::step]]
        ratios: list[float] = []
        end = time.perf_counter() + seconds / 2
        while len(ratios) < 5 or time.perf_counter() < end:
            times = []
            for run in runs:
                start = clock()
                run()
                times.append(clock() - start)
            ratios.append((times[0] / times[1]) ** step)
        # The first run plans the memory, and the second is the first to touch it.
        medians.append(statistics.median(ratios[2:]))
    return statistics.geometric_mean(medians)


def optimize_model(model: Model, optimizer: str, program: str, directory: Path) -> Path:
    """Returns the path of the result, which does not exist if a peer fails.

    A result that is already in `directory` is reused.
    """
    if optimizer == "control":
        return model.path
    target, *flags = optimizer.split("+")
    result = directory / f"{Path(target).stem}{''.join(flags)}.onnx"
    if result.exists():
        return result
    if optimizer in PEERS:
        code = f"import sys; _, a, b = sys.argv; {PEERS[optimizer]}"
        subprocess.run([sys.executable, "-c", code, model.path, result], capture_output=True)
    else:
        model.optimize(program, result, target, *flags)
    return result


def can_run(path: Path, feeds: Feeds, runtime: str) -> bool:
    """Runs the model in a child process, since some models crash OpenCV."""
    process = multiprocessing.get_context("fork").Process(
        target=lambda: load_model(path, feeds, runtime, 1)()
    )
    process.start()
    process.join()
    return process.exitcode == 0


def measure_cell(
    model: Model, column: str, program: str, directory: Path, seconds: float
) -> float | str:
    parts = column.split(":")
    optimizer, runtime, threads = [*parts, *["", "all", "1"][len(parts) :]]
    result = optimize_model(model, optimizer, program, directory)
    if runtime == "size":
        return result.stat().st_size / model.path.stat().st_size
    for path, failure in ((model.path, "-"), (result, "fails")):
        if not can_run(path, model.generate_feeds(), runtime):
            return failure
    return measure_speedup(
        model.path, result, model.generate_feeds(), runtime, seconds, int(threads)
    )


def print_row(label: str, cells: list[float | str]) -> None:
    texts = (x if isinstance(x, str) else f"{x:.2f}" for x in cells)
    print(f"| {label} | {' | '.join(texts)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("optimize", help="GraphLathe's optimize program")
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--columns", nargs="+", default=["portable", "host", "control"])
    parser.add_argument("--only", nargs="+", help="names of models")
    parser.add_argument("--having", help="only models whose entry in the manifest has this key")
    parser.add_argument("--seconds", type=float, default=0.5, help="measuring time per cell")
    arguments = parser.parse_args()

    print_row("Model", arguments.columns)
    print("|---" * (len(arguments.columns) + 1) + "|")
    rows = []
    for model in (model for suite in arguments.suites for model in load_suite(suite)):
        if arguments.only and model.name not in arguments.only:
            continue
        if arguments.having and arguments.having not in model.entry:
            continue
        with tempfile.TemporaryDirectory() as directory:
            settings = arguments.optimize, Path(directory), arguments.seconds
            rows.append([measure_cell(model, column, *settings) for column in arguments.columns])
        print_row(model.name, rows[-1])
    columns = [[x for x in column if isinstance(x, float)] for column in zip(*rows, strict=True)]
    print_row("Geometric mean", [statistics.geometric_mean(x) if x else "-" for x in columns])
    print_row("Lowest", [min(x) if x else "-" for x in columns])


if __name__ == "__main__":
    main()
