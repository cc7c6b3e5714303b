"""Model suites: a directory of ONNX files with a manifest.json that describes their inputs."""

from __future__ import annotations

import json
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]

ort.set_default_logger_severity(4)

# For each other optimizer, Python code that optimizes the path `a` into `b` with default settings.
PEERS = {
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(a)[0], b)",
    "onnxslim": "import onnxslim; onnxslim.slim(a, b)",
    "onnxscript": "import onnx, onnxscript.optimizer as o; onnx.save(o.optimize(onnx.load(a)), b)",
    "onnxoptimizer": "import onnx, onnxoptimizer as o; onnx.save(o.optimize(onnx.load(a)), b)",
    "ORT offline": "import onnxruntime as r; o = r.SessionOptions();"
    "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC;"
    "o.optimized_model_filepath = b; r.InferenceSession(a, o)",
}

LEVELS = {
    "off": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


@dataclass(frozen=True)
class Model:
    """One entry of a manifest."""

    path: Path
    entry: dict[str, Any]

    @property
    def name(self) -> str:
        return self.path.stem

    def generate_feeds(self, seed: int = 0, shapes: dict[str, list[int]] | None = None) -> Feeds:
        """Returns seeded inputs. `shapes` overrides the manifest's shapes, by input name."""
        random = np.random.default_rng(seed)
        feeds: Feeds = {}
        for name, spec in self.entry["inputs"].items():
            dtype, shape = np.dtype(spec["dtype"]), (shapes or {}).get(name, spec["shape"])
            if "value" in spec:
                feeds[name] = np.full(shape, spec["value"], dtype)
            else:
                sample = random.uniform if dtype.kind == "f" else random.integers
                feeds[name] = np.asarray(sample(spec["low"], spec["high"], shape)).astype(dtype)
        return feeds

    def get_shape_flags(self) -> list[str]:
        """Returns the manifest's shapes as --typical-shape flags."""
        return [
            f"--typical-shape={name}:{','.join(map(str, spec['shape']))}"
            for name, spec in self.entry["inputs"].items()
        ]

    def optimize(self, program: str, result: Path, target: str | Path, *flags: str) -> Any:
        """Runs GraphLathe at the manifest's shapes, and returns its report."""
        report = result.with_suffix(".json")
        flags += (
            "--no-verify",
            f"--target={target}",
            f"--report={report}",
            *self.get_shape_flags(),
        )
        subprocess.run([program, self.path, result, *flags], check=True, capture_output=True)
        return json.loads(report.read_text())


def load_suite(directory: Path) -> list[Model]:
    entries = json.loads((directory / "manifest.json").read_text())
    return [Model(directory / e["file"], e) for e in entries if e["file"].endswith(".onnx")]


def add_to_suite(path: Path, inputs: dict[str, dict[str, Any]]) -> None:
    """Adds the model at `path` to the manifest in its directory."""
    manifest = path.parent / "manifest.json"
    entries = json.loads(manifest.read_text()) if manifest.exists() else []
    others = [entry for entry in entries if entry["file"] != path.name]
    manifest.write_text(json.dumps([*others, {"file": path.name, "inputs": inputs}], indent=1))


def make_float_spec(shape: list[int]) -> dict[str, Any]:
    return {"dtype": "float32", "shape": shape, "low": -1.0, "high": 1.0}


def make_integer_spec(shape: list[int], high: int) -> dict[str, Any]:
    return {"dtype": "int64", "shape": shape, "low": 0, "high": high}


def create_session_options(level: str, threads: int = 1) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.graph_optimization_level = LEVELS[level]
    options.intra_op_num_threads = threads
    # An idle session's threads would spin, and slow the one that is being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4
    return options


def create_session(path: Path, level: str = "off", threads: int = 1) -> ort.InferenceSession:
    return ort.InferenceSession(
        str(path), create_session_options(level, threads), ["CPUExecutionProvider"]
    )


def walk_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yields `graph` and its subgraphs, recursively."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk_graphs(attribute.g)


def count_operators(path: Path) -> Counter[str]:
    """Counts nodes by operator, including subgraphs and excluding Constant nodes."""
    model = onnx.load(path, load_external_data=False)
    return Counter(
        n.op_type for g in walk_graphs(model.graph) for n in g.node if n.op_type != "Constant"
    )


def find_difference(actual: Any, expected: Any, absolute_tolerance: float = 0) -> str | None:
    """Describes how `actual` differs from `expected`, or returns None if they match.

    The tolerance for floats is 1e-3 of the largest expected magnitude, and 2e-2 for float16.
    """
    if isinstance(expected, dict):
        if list(actual) != list(expected):
            return "keys differ"
        return find_difference(np.array(list(actual.values())), np.array(list(expected.values())))
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return "lengths differ"
        return next(
            filter(
                None,
                map(
                    partial(find_difference, absolute_tolerance=absolute_tolerance),
                    actual,
                    expected,
                ),
            ),
            None,
        )
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    if expected.dtype.kind != "f":
        return None if np.array_equal(actual, expected) else "elements differ"
    max_magnitude = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    tolerance = absolute_tolerance + max_magnitude * (
        2e-2 if expected.dtype == np.float16 else 1e-3
    )
    if np.allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True):
        return None
    return (
        f"off by {np.nanmax(np.abs(actual - expected)):.3g}, with values up to {max_magnitude:.3g}"
    )
