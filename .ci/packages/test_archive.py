import re
import shutil

import pytest
from conftest import (
    MODEL,
    ROOT,
    SYSTEM_ENVIRONMENT,
    assert_optimizes_and_compares,
    assert_self_contained,
    run_command,
)

PUBLIC_HEADERS = {
    "analysis/compare/compare.h",
    "analysis/compare/explain.h",
    "analysis/inspect/inspect.h",
    "ir/eval/ort_evaluator.h",
    "ir/io/model_io.h",
    "ir/ops/views.h",
    "passes/driver/optimize.h",
    "passes/driver/quantizing/report.h",
    "passes/manager/pass.h",
    "passes/manager/pass_manager.h",
    "passes/passes.h",
}


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    archive = run_command(ROOT / "tools/make_archive", cwd=directory).strip()
    run_command("tar", "xzf", archive, cwd=directory)
    return next(directory.glob("graphlathe-*")).rename(directory / "moved elsewhere")


def test_the_program_runs(install_directory, tmp_path):
    assert_self_contained(
        [install_directory / "bin/graphlathe", *install_directory.glob("lib/**/*.so*")],
        install_directory,
    )
    (tmp_path / "link").symlink_to(install_directory / "bin/graphlathe")
    assert_optimizes_and_compares(tmp_path / "link", tmp_path)
    assert (install_directory / "share/doc/graphlathe/licenses/onnxruntime.txt").exists()


@pytest.mark.parametrize(
    ("architecture", "machine"), [("aarch64", "AArch64"), ("x86_64", "X86-64")]
)
def test_the_runner_needs_only_glibc(install_directory, architecture, machine):
    runner = install_directory / "runner" / architecture / "graphlathe-runner"
    headers = run_command("readelf", "--file-header", "--dynamic", runner, cwd=install_directory)
    assert re.search(f"Machine:.*{machine}", headers)
    libraries = set(re.findall(r"Shared library: \[([\w+]+)", headers))
    assert "libc" in libraries
    assert libraries <= {"ld", "libc", "libdl", "libm", "libpthread"}


def test_the_runner_loads_the_runtime_beside_it(install_directory, tmp_path):
    shutil.copy(install_directory / "runner/x86_64/graphlathe-runner", tmp_path)
    shutil.copy(install_directory / "lib/graphlathe/libonnxruntime.so.1", tmp_path)
    assert "Timed under ONNX Runtime" in run_command(
        install_directory / "bin/graphlathe",
        "compare",
        MODEL,
        MODEL,
        "--time",
        "--runner=./graphlathe-runner",
        cwd=tmp_path,
        env=SYSTEM_ENVIRONMENT,
    )


def test_cmake_finds_the_library(install_directory, tmp_path):
    run_command(
        "cmake",
        ROOT / "examples/cmake",
        f"-DCMAKE_PREFIX_PATH={install_directory}",
        cwd=tmp_path,
        env=SYSTEM_ENVIRONMENT,
    )
    run_command("cmake", "--build", ".", cwd=tmp_path, env=SYSTEM_ENVIRONMENT)
    summary = run_command(
        "./optimize_model", MODEL, "out.onnx", cwd=tmp_path, env=SYSTEM_ENVIRONMENT
    )
    assert "Outputs: the same" in summary


def list_headers(include_directory):
    """Returns the relative paths of the shipped headers, except Abseil's."""
    paths = (path.relative_to(include_directory) for path in include_directory.rglob("*.h"))
    return {str(path) for path in paths if path.parts[0] != "absl"}


def test_ships_public_headers_with_their_includes(install_directory):
    include_directory = install_directory / "include/graphlathe"
    headers = list_headers(include_directory)
    assert headers >= PUBLIC_HEADERS
    included = {
        name
        for header in headers
        for name in re.findall(r'#include "(.+)"', (include_directory / header).read_text())
    }
    assert not [name for name in included if not (include_directory / name).is_file()]
    assert not [
        name
        for name in headers - included - PUBLIC_HEADERS
        if not name.startswith("passes/manager/")
    ]


def test_system_compiler_compiles_all_headers(install_directory, tmp_path):
    include_directory = install_directory / "include/graphlathe"
    includes = (f'#include "{name}"\n' for name in sorted(list_headers(include_directory)))
    (tmp_path / "all.cc").write_text("".join(includes))
    flags = ["-std=c++20", "-fsyntax-only", "-isystem", include_directory]
    run_command("c++", *flags, "all.cc", cwd=tmp_path, env=SYSTEM_ENVIRONMENT)
