"""Compares predicted with measured latency under ONNX Runtime, before and after optimizing.

Usage: python -m tools.bench.accuracy OPTIMIZE PROFILE SUITE... [--plot FILE.svg]
The plot needs matplotlib.
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tools.bench.models import Feeds, create_session, load_suite

MIN_LATENCY_MS = 0.5


@dataclass(frozen=True)
class Latency:
    """One model's time in milliseconds."""

    predicted: float
    measured: float

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def measure_ms(path: Path, feeds: Feeds, threads: int, seconds: float = 0.25) -> float:
    """Returns the lower quartile, as calibration does, since noise only adds to a run time."""
    runtime = create_session(path, "all", threads)
    times: list[float] = []
    while len(times) < 6 or sum(times) < seconds:
        start = time.perf_counter()
        runtime.run(None, feeds)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.quantiles(times[2:])[0]


def format_summary(latencies: list[Latency]) -> str:
    errors = [abs(latency.error) for latency in latencies]
    return (
        f"median error {statistics.median(errors):.1%}, "
        f"{sum(error <= 0.2 for error in errors)} of {len(errors)} within 20%"
    )


def plot_latencies(series: dict[str, list[Latency]], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(5, 5), layout="constrained")
    limits = [0.1, 2 * max(x.measured for points in series.values() for x in points)]
    low, high = ([factor * end for end in limits] for factor in (0.8, 1.2))
    axes.fill_between(limits, low, high, color="0.88", label="within 20%")
    for label, points in series.items():
        axes.loglog([x.measured for x in points], [x.predicted for x in points], ".", label=label)
    axes.set(xlabel="measured (ms)", ylabel="predicted (ms)", xlim=limits, ylim=limits)
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimize", help="GraphLathe's optimize program")
    parser.add_argument("profile", type=Path, help="a profile calibrated on this machine")
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    threads = json.loads(arguments.profile.read_text())["threads"]

    print("| Model | Original, ms | Error | Optimized, ms | Error |\n|---|---|---|---|---|")
    series: dict[str, list[Latency]] = {"original": [], "optimized": []}
    for model in (model for suite in arguments.suites for model in load_suite(suite)):
        with tempfile.TemporaryDirectory() as directory:
            original_ms = measure_ms(model.path, model.generate_feeds(), threads)
            if original_ms < MIN_LATENCY_MS:
                continue
            result = Path(directory) / "result.onnx"
            predicted = model.optimize(arguments.optimize, result, arguments.profile)[
                "predicted_ms"
            ]
            before = Latency(predicted["before"], original_ms)
            after = Latency(predicted["after"], measure_ms(result, model.generate_feeds(), threads))
        series["original"].append(before)
        series["optimized"].append(after)
        cells = (f"{x.measured:.2f} | {x.error:+.0%}" for x in (before, after))
        print(f"| {model.name} | {' | '.join(cells)} |", flush=True)
    for label, points in series.items():
        print(f"{label}: {format_summary(points)}")
    if arguments.plot:
        plot_latencies(series, arguments.plot)


if __name__ == "__main__":
    main()
