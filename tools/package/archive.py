"""Builds the relocatable archive: the programs, the library, its headers and a CMake package."""

from __future__ import annotations

import argparse
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from tools.package.bundle import ROOT, add_notices, assemble_bundle, capture_output, get_environment

# The headers that docs/library.md documents. The fuzzer is available only through Bazel.
PUBLIC_HEADER_PATTERNS = [
    "analysis/compare/compare.h",
    "analysis/compare/explain.h",
    "analysis/inspect/inspect.h",
    "ir/eval/ort_evaluator.h",
    "ir/io/model_io.h",
    "ir/ops/views.h",
    "passes/driver/quantizing/report.h",
    "passes/driver/optimize.h",
    "passes/manager/*.h",
    "passes/passes.h",
]
RUNNER_ARCHITECTURES = ["aarch64", "x86_64"]


def collect_headers() -> set[Path]:
    """Returns the public headers and all that they include, transitively, except Abseil's."""
    headers: set[Path] = set()
    pending = [path for pattern in PUBLIC_HEADER_PATTERNS for path in ROOT.glob(pattern)]
    while pending:
        header = pending.pop()
        if header in headers:
            continue
        headers.add(header)
        for name in re.findall(r'^#include "(?!absl/)(.+)"', header.read_text(), re.MULTILINE):
            if not (ROOT / name).is_file():
                raise LookupError(f"{header} is public but includes {name}, which is not shipped")
            pending.append(ROOT / name)
    return headers


def add_headers(include_directory: Path) -> None:
    shutil.copytree(get_environment("cxx") / "include/absl", include_directory / "absl")
    for header in collect_headers():
        copy = include_directory / header.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(header, copy)


def add_cmake_package(directory: Path, version: str) -> None:
    directory.mkdir(parents=True)
    for template in Path(__file__).parent.glob("*.cmake"):
        (directory / template.name).write_text(template.read_text().replace("@VERSION@", version))


def add_runners(directory: Path) -> None:
    capture_output(ROOT / "tools/bazel", "build", "//runner:all")
    for architecture in RUNNER_ARCHITECTURES:
        (directory / architecture).mkdir(parents=True)
        shutil.copy(
            ROOT / "bazel-bin/runner" / architecture / "graphlathe-runner", directory / architecture
        )


def normalize_tar_entry(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/make_archive", description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?", default=Path("dist"))
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        tree = Path(temporary_directory).resolve() / "tree"
        assemble_bundle(tree, library=True)
        version = capture_output(tree / "bin/graphlathe", "--version").split()[-1]
        add_runners(tree / "runner")
        add_headers(tree / "include/graphlathe")
        add_cmake_package(tree / "lib/cmake/GraphLathe", version)
        add_notices(tree / "share/doc/graphlathe")
        archive_path = Path(temporary_directory) / f"graphlathe-{version}-linux-x86_64.tar.gz"
        with tarfile.open(archive_path, "w:gz", compresslevel=6) as archive:
            archive.add(tree, f"graphlathe-{version}", filter=normalize_tar_entry)
        print(archive_path.replace(directory / archive_path.name))


if __name__ == "__main__":
    main()
