"""Runs GraphLathe beside other optimizers, and writes the figures into docs/benchmarks.md.

tools/bench/run installs what this needs, exports the models, and starts it.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx

from tools.bench import large_graphs
from tools.bench.models import PEERS, Model, count_operators, load_suite
from tools.bench.optimizers import COPY, GRAPHLATHE, PACKAGES, BenchmarkRun
from tools.bench.publish import publish_results
from tools.bench.usage import measure_usage

PARTS = ["models", "huge", "growth", "docs"]


def load_results(path: Path) -> dict[str, Any]:
    """Returns the cached results at `path`, unless a peer's version has changed."""
    empty = {"version": 1, "peers": {name: version(name) for name in PACKAGES}, "models": {}}
    cached = json.loads(path.read_text()) if path.exists() else empty
    return cached if all(cached[key] == empty[key] for key in ("version", "peers")) else empty


def measure_model(
    model: Model, optimize: Path, timed: bool, cached: dict[str, Any]
) -> dict[str, Any]:
    """The peers run only if `cached` lacks their figures."""
    benchmark = BenchmarkRun(model, optimize, timed)
    size = model.path.stat().st_size
    runs = cached["runs"] if cached.get("bytes") == size and cached["timed"] == timed else {}
    for name in benchmark.commands if timed else [GRAPHLATHE, *PEERS]:
        if name not in runs or name.startswith(GRAPHLATHE) or name == COPY:
            runs[name] = benchmark.run(name)
    return {
        "bytes": size,
        "nodes": count_operators(model.path).total(),
        "timed": timed,
        "runs": runs,
    }


def measure_huge_model(optimize: Path, source: Path, output: Path) -> dict[str, Any]:
    layers, width = 20, 8000
    model = large_graphs.save_dense_layers(source / "huge.onnx", layers, width)
    commands: dict[str, list[str | Path]] = {
        COPY: ["cp", "--reflink=never", *source.iterdir(), output],
        GRAPHLATHE: [optimize, model, output / model.name, "--no-verify"],
    }
    runs = {name: vars(measure_usage(command, output, 3, 60)) for name, command in commands.items()}
    assert count_operators(output / model.name) == {"MatMul": layers, "Tanh": layers}
    return {"tensors": layers, "tensor_bytes": 4 * width**2, "runs": runs}


def measure_growth(optimize: Path, source: Path, output: Path) -> dict[str, Any]:
    model = source / "model.onnx"
    command: list[str | Path] = [optimize, model, output / model.name, "--no-verify"]
    metrics: dict[str, Any] = {}
    for name, build_model in large_graphs.BUILDERS.items():
        for nodes in (50_000, 500_000):
            onnx.save(build_model(nodes), model)
            metrics.setdefault(name, []).append(vars(measure_usage(command, output, 5, 300)))
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimize", type=Path, help="GraphLathe's optimize program")
    parser.add_argument("exports", type=Path, help="the suite that is timed")
    parser.add_argument("results", type=Path, help="a JSON file that keeps figures between runs")
    parser.add_argument(
        "--count", type=Path, nargs="+", default=[], help="suites for node counts only"
    )
    parser.add_argument("--only", nargs="+", help="names of models")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    optimize, results = arguments.optimize.absolute(), load_results(arguments.results)

    def save_metrics(section: dict[str, Any], name: str, metrics: dict[str, Any]) -> None:
        section[name] = metrics
        arguments.results.write_text(json.dumps(results, indent=1))
        print(f"Measured {name}", flush=True)

    for suite in [arguments.exports, *arguments.count] if "models" in arguments.parts else []:
        for model in load_suite(suite):
            if not arguments.only or model.name in arguments.only:
                timed, cached = suite == arguments.exports, results["models"].get(model.name, {})
                save_metrics(
                    results["models"], model.name, measure_model(model, optimize, timed, cached)
                )
    for part, run in (("huge", measure_huge_model), ("growth", measure_growth)):
        if part in arguments.parts:
            with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as output:
                save_metrics(results, part, run(optimize, Path(source), Path(output)))
    if "docs" in arguments.parts:
        print(publish_results(results, Path(__file__).parents[2] / "docs"))


if __name__ == "__main__":
    main()
