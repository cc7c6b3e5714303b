"""Puts the program and its libraries into the wheel. pyproject.toml names this hook."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from tools.package import bundle

        if version == "editable":
            raise RuntimeError("GraphLathe has no editable install; use 'pip install .'")
        self.temporary_directory = tempfile.TemporaryDirectory()
        # pip deletes the clone that it builds in, which would orphan Bazel's server and files.
        first_build = not (bundle.ROOT / "bazel-out").exists()
        try:
            bundle.assemble_bundle(Path(self.temporary_directory.name))
        finally:
            if first_build:
                bundle.capture_output(bundle.ROOT / "tools/bazel", "clean", "--expunge")
        build_data["force_include"][self.temporary_directory.name] = "graphlathe"
        build_data["pure_python"] = False
        # It is a program, not an extension, so any Python 3 can use it.
        build_data["tag"] = f"py3-none-{bundle.PLATFORM}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.temporary_directory.cleanup()
