import sys
from pathlib import Path

import pytest
from conftest import (
    MODEL,
    NO_TELEMETRY,
    ROOT,
    SYSTEM_ENVIRONMENT,
    assert_optimizes_and_compares,
    assert_self_contained,
    run_command,
)


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run_command(*pip, "wheel", "--no-deps", ROOT, cwd=directory)
    run_command(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=directory)
    install = ["--python", "venv/bin/python", "install", "--no-compile"]
    run_command(*pip, *install, *directory.glob("*.whl"), "onnxruntime", cwd=directory)
    return directory / "venv"


def test_the_command_runs(install_directory, tmp_path):
    package = next(install_directory.glob("lib/python*/site-packages/graphlathe"))
    assert_self_contained(
        [package / "bin/graphlathe", *package.glob("lib/**/*.so*")], install_directory
    )
    assert_optimizes_and_compares(install_directory / "bin/graphlathe", tmp_path)


def test_the_module_works_beside_onnx_and_its_runtime(install_directory, tmp_path):
    script = Path(__file__).with_name("use_wheel.py")
    run_command(
        install_directory / "bin/python",
        script,
        MODEL,
        cwd=tmp_path,
        env=SYSTEM_ENVIRONMENT | NO_TELEMETRY,
    )
