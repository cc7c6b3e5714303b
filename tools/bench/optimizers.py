"""Runs GraphLathe or another optimizer on one model, and validates the result."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx

from tools.bench.models import (
    PEERS,
    Model,
    count_operators,
    create_session,
    find_difference,
    walk_graphs,
)
from tools.bench.speed import measure_speedup
from tools.bench.usage import Command, measure_usage

# As PEERS, with one check of the outputs, at the input shapes `s`.
CHECKING_PEERS = {
    "onnxsim, checked": "import onnx, onnxsim;"
    "onnx.save(onnxsim.simplify(a, check_n=1, test_input_shapes=s)[0], b)",
    "onnxslim, checked": "import onnxslim; onnxslim.slim(a, b, model_check=True,"
    "model_check_inputs=[k + ':' + ','.join(map(str, v)) for k, v in s.items()])",
}
PACKAGES = ["onnxsim", "onnxslim", "onnxscript", "onnxoptimizer", "onnxruntime"]
GRAPHLATHE, GRAPHLATHE_CHECKED, GRAPHLATHE_HOST = (
    "GraphLathe",
    "GraphLathe, checked",
    "GraphLathe, host",
)
COPY = "cp"
VALIDATED_OPTIMIZERS = [GRAPHLATHE, GRAPHLATHE_HOST, *PEERS]

# The measurements of one run. The key "nodes" is present only if the result is correct.
Metrics = dict[str, float]


def build_commands(model: Model, optimize: Path) -> dict[str, Command]:
    """Returns each optimizer's command, to which the input and output paths are appended."""
    shapes = {name: spec["shape"] for name, spec in model.entry["inputs"].items()}
    prelude = f"import sys; _, a, b = sys.argv; s = {shapes!r};"
    return {
        GRAPHLATHE: [optimize, "--no-verify"],
        GRAPHLATHE_HOST: [optimize, "--no-verify", "--target=host", "--no-measure"],
        GRAPHLATHE_CHECKED: [optimize, *model.get_shape_flags()],
        COPY: ["cp", "--reflink=never"],
        **{
            name: [sys.executable, "-c", prelude + code]
            for name, code in (PEERS | CHECKING_PEERS).items()
        },
    }


def collect_domains(path: Path) -> set[str]:
    model = onnx.load(path, load_external_data=False)
    return {node.domain for graph in walk_graphs(model.graph) for node in graph.node} | {""}


def was_verified(report: Path) -> bool:
    return bool(json.loads(report.read_text())["verification"]["status"] == "passed")


class BenchmarkRun:
    """Runs the optimizers on one model. Unless `timed` is set, each runs only once."""

    def __init__(self, model: Model, optimize: Path, timed: bool) -> None:
        self.model, self.timed = model, timed
        self.commands = build_commands(model, optimize)

    @cached_property
    def expected(self) -> Any:
        return create_session(self.model.path).run(None, self.model.generate_feeds())

    def is_correct(self, result: Path) -> bool:
        """Returns whether `result` has the same outputs and no additional operator domain."""
        try:
            outputs = create_session(result).run(None, self.model.generate_feeds())
        except Exception:  # The runtime raises many exception types for invalid models.
            return False
        return not find_difference(outputs, self.expected) and (
            collect_domains(result) <= collect_domains(self.model.path)
        )

    def run(self, optimizer: str) -> Metrics:
        """Returns no metrics if `optimizer` fails."""
        with tempfile.TemporaryDirectory() as directory:
            result = Path(directory) / "result.onnx"
            command = [*self.commands[optimizer], self.model.path, result]
            report = result.with_suffix(".json")
            if optimizer == GRAPHLATHE_CHECKED:
                command.append(f"--report={report}")
            try:
                metrics = dict(vars(measure_usage(command, result.parent, 5 if self.timed else 1)))
            except subprocess.CalledProcessError:
                return {}
            if report.exists() and not was_verified(report):
                return {}
            if optimizer in VALIDATED_OPTIMIZERS and self.is_correct(result):
                metrics["nodes"] = count_operators(result).total()
                if self.timed:
                    feeds = self.model.generate_feeds()
                    metrics["speedup"] = measure_speedup(self.model.path, result, feeds, "all", 0.2)
            return metrics
