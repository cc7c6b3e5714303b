"""Writes compile_commands.json, for clangd and other tools, from Bazel's compile actions.

Usage: python3 tools/compile_commands.py
"""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run_bazel(*arguments: str) -> str:
    return subprocess.check_output([ROOT / "tools/bazel", *arguments], cwd=ROOT, text=True)


def main() -> None:
    output_base = run_bazel("info", "output_base").strip()
    query = run_bazel("aquery", "--output=jsonproto", "mnemonic(CppCompile, //...)")
    commands = {}
    for action in json.loads(query)["actions"]:
        # Bazel's paths of external repositories are relative to its output base.
        arguments = [
            f"{output_base}/{argument}" if argument.startswith("external/") else argument
            for argument in action["arguments"]
        ]
        source = arguments[arguments.index("-c") + 1]
        commands[source] = {"directory": str(ROOT), "file": source, "arguments": arguments}
    (ROOT / "compile_commands.json").write_text(json.dumps(list(commands.values()), indent=1))


if __name__ == "__main__":
    main()
