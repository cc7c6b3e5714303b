"""Times GraphDefs in TensorFlow, before and after.

Usage: python -m tools.bench.tensorflow_speed PROGRAM DIRECTORY
DIRECTORY has a manifest.json, whose .pb entries give `inputs` and `outputs`. Needs tensorflow.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

SECONDS = 4


def generate_input(spec: dict[str, Any]) -> Any:
    random = np.random.default_rng(1)
    if spec["dtype"] == "string":
        sound = random.uniform(-0.5, 0.5, [16000, 1]).astype(np.float32)
        return tf.audio.encode_wav(sound, 16000).numpy()
    return random.uniform(spec["low"], spec["high"], spec["shape"]).astype(spec["dtype"])


def load_graph(path: Path, entry: dict[str, Any]) -> Callable[[], Any]:
    v1 = tf.compat.v1
    values = [generate_input(spec) for spec in entry["inputs"].values()]
    with tf.Graph().as_default():
        v1.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
        config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        session = v1.Session(config=config)
    fetches, feeds = ([name + ":0" for name in entry[key]] for key in ("outputs", "inputs"))
    call = session.make_callable(fetches, feeds)
    return lambda: call(*values)


def measure_median_ms(*runs: Callable[[], Any]) -> Any:
    """Interleaves `runs`, so that background load affects them equally."""
    rows = []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        rows.append([measure_seconds(run) for run in runs])
    return np.median(rows, axis=0) * 1e3


def measure_seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main(program: str, directory: Path) -> None:
    for entry in json.loads((directory / "manifest.json").read_text()):
        source = directory / entry["file"]
        if source.suffix != ".pb":
            continue
        with tempfile.TemporaryDirectory() as temporary_directory:
            result = Path(temporary_directory) / "result.pb"
            subprocess.run([program, source, result], check=True, capture_output=True)
            original, optimized = load_graph(source, entry), load_graph(result, entry)
        for actual, expected in zip(optimized(), original(), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
        before, after = measure_median_ms(original, optimized)
        print(f"{source.stem:24} {before:8.2f} ms {after:8.2f} ms {before / after:6.2f}x")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
