"""Checks that two builds of GraphLathe write the same models, for a change that should alter none.

Usage: python3 -m tools.bench.compare_binaries OLD_GRAPHLATHE NEW_GRAPHLATHE MODEL...

Each model is optimized for each named target. The exit statuses and the files must be equal,
and so must the JSON reports apart from their free text.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

PROFILES = map("-".join, product(("ort", "plain"), ("avx512", "avx2", "neon")))
TARGETS = ["portable", "ort", *PROFILES, "tensorflow"]
FREE_TEXT_KEYS = {"detail", "notes"}


def drop_free_text(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in FREE_TEXT_KEYS}


def run_optimizer(program: Path, model: Path, target: str) -> dict[str, Any]:
    """Returns the exit status, the report, and a hash of each other file that is written."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "result.pb" if target == "tensorflow" else "result.onnx")
        report = Path(directory, "report.json")
        flags = [f"--target={target}", f"--report={report}", "--no-verify"]
        command = [str(program), "optimize", str(model), str(output), *flags]
        result: dict[str, Any] = {"status": subprocess.run(command, capture_output=True).returncode}
        for path in Path(directory).iterdir():
            result[path.name] = (
                json.loads(path.read_bytes(), object_hook=drop_free_text)
                if path == report
                else hashlib.sha256(path.read_bytes()).digest()
            )
        return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, nargs=2)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--targets", nargs="+", default=TARGETS)
    arguments = parser.parse_args()

    def compare_results(case: tuple[Path, str]) -> bool:
        old, new = (run_optimizer(program, *case) for program in arguments.programs)
        differing = sorted(key for key in old | new if old.get(key) != new.get(key))
        if differing:
            print(f"{case[0].name}, {case[1]}: {', '.join(differing)} differ", flush=True)
        return not differing

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(compare_results, product(arguments.models, arguments.targets)))
    print(f"{sum(results)} of {len(results)} results are identical")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
