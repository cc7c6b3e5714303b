"""Bundles the build outputs with every library that they load, in a relocatable directory."""

from __future__ import annotations

import re
import shutil
import subprocess
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The glibc is that of the sysroot in third_party/conda/cxx.txt.
PLATFORM = "manylinux_2_34_x86_64"
# Loaded with dlopen on first use, so no DT_NEEDED entry lists it.
ONNX_RUNTIME = "libonnxruntime.so.1"
GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux-x86-64)\.so\.\d+")


def capture_output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout


@cache
def get_environment(name: str) -> Path:
    return Path(capture_output(ROOT / "tools/environment", name).strip())


def run_patchelf(*arguments: str | Path) -> str:
    return capture_output(get_environment("package") / "bin/patchelf", *arguments)


def build_targets(targets: dict[str, Path]) -> None:
    """Builds each target, and copies its file to the path given."""
    capture_output(ROOT / "tools/bazel", "build", *targets)
    for target, path in targets.items():
        copy_stripped(ROOT / "bazel-bin" / target.removeprefix("//").replace(":", "/"), path)


def copy_stripped(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    capture_output(get_environment("cxx") / "bin/strip", "--strip-unneeded", source, "-o", target)
    target.chmod(0o755)


def find_library(name: str) -> Path:
    listed_patterns = re.findall(r"\blib[\w+*]+", (ROOT / "NOTICE").read_text())
    if not any(fnmatch(name, f"{pattern}.so*") for pattern in listed_patterns):
        raise LookupError(f"{name} would be bundled, but NOTICE does not list it")
    directories = [get_environment(pins) / "lib" for pins in ("cxx", "codecs", "allocator")]
    for directory in (get_environment("onnxruntime") / "runtime", *directories):
        if (directory / name).exists():
            return directory / name
    raise LookupError(f"{name} is in none of the pinned environments")


def assemble_bundle(directory: Path, library: bool = False) -> None:
    """Writes bin/graphlathe and lib/graphlathe/, and if `library` is set, lib/libgraphlathe.so."""
    targets = {"//tools:graphlathe": directory / "bin/graphlathe"}
    if library:
        targets["//tools/package:libgraphlathe.so"] = directory / "lib/libgraphlathe.so"
    build_targets(targets)
    needed = [ONNX_RUNTIME]
    for path in targets.values():
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH and the libonnx.so there.
        run_patchelf("--remove-rpath", path)
        run_patchelf("--force-rpath", "--set-rpath", "$ORIGIN/../lib/graphlathe", path)
        needed += run_patchelf("--print-needed", path).split()
    # conda-forge's libraries look for each other in their own directory.
    while needed:
        name = needed.pop()
        copy = directory / "lib/graphlathe" / name
        if not GLIBC.fullmatch(name) and not copy.exists():
            copy_stripped(find_library(name), copy)
            needed += run_patchelf("--print-needed", copy).split()


def add_notices(directory: Path) -> None:
    shutil.copytree(ROOT / "third_party/licenses", directory / "licenses")
    for name in ("LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, directory)
