"""find_package() on the CMake files alone; test_archive.py builds with the whole package."""

import pytest
from conftest import ROOT, SYSTEM_ENVIRONMENT, run_command


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", True),
        ("0.2", True),
        ("0.3.1 EXACT", True),
        ("0.3 EXACT", False),
        ("0.4", False),
        ("0.2...0.3.1", True),
        ("0.2...<0.4", True),
        ("0.2...<0.3.1", False),
        ("0.1...0.2", False),
        ("0.4...1", False),
        ("COMPONENTS graphlathe program", True),
        ("COMPONENTS program python", False),
        ("OPTIONAL_COMPONENTS python", True),
    ],
)
def test_finds_only_a_matching_release(arguments, expected, tmp_path):
    for template in ROOT.glob("tools/package/*.cmake"):
        (tmp_path / template.name).write_text(template.read_text().replace("@VERSION@", "0.3.1"))
    (tmp_path / "CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.19)
        project(consumer NONE)
        find_package(GraphLathe {arguments} QUIET)
        message(STATUS "found=${{GraphLathe_FOUND}}")"""
    )
    flags = ["-S.", "-Bbuild", f"-DGraphLathe_DIR={tmp_path}"]
    output = run_command("cmake", *flags, cwd=tmp_path, env=SYSTEM_ENVIRONMENT)
    assert f"found={int(expected)}" in output
