"""Analyzes a Bzlmod consumer and compiles one small library; test_bazel_workspace.py builds all."""

import shutil
from pathlib import Path

from conftest import ROOT, run_command

# What Bazel itself depends on, and the build does not use.
EMPTY_MODULES = [
    "apple_support",
    "buildozer",
    "protobuf",
    "rules_java",
    "rules_license",
    "rules_proto",
    "rules_python",
    "zlib",
]
HOST_PLATFORM = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'


def create_offline_overrides(directory):
    """Writes a stand-in for each module of the central registry, and returns Bazel's flags."""
    bazel = Path(run_command(ROOT / "tools/environment", "bazel", cwd=ROOT).strip())
    shutil.copytree(next(bazel.glob("share/bazel/install/*/platforms")), directory / "platforms")
    shutil.copytree(ROOT / "third_party/offline_rules", directory / "rules_cc")
    flags = [f"--registry={directory.as_uri()}"]
    for name in ["platforms", "rules_cc", *EMPTY_MODULES]:
        (directory / name).mkdir(exist_ok=True)
        (directory / name / "MODULE.bazel").write_text(
            f'module(name = "{name}")\n{HOST_PLATFORM if name == "platforms" else ""}\n'
        )
        flags.append(f"--override_module={name}={directory / name}")
    return flags


def test_another_module_depends_on_the_library_and_the_rule(tmp_path):
    directory = shutil.copytree(ROOT / "examples/bazel_module", tmp_path / "module")
    module_file = directory / "MODULE.bazel"
    module_file.write_text(module_file.read_text().replace("../..", str(ROOT)))
    bazel = ["nice", ROOT / "tools/bazel", "--batch", f"--output_base={tmp_path / 'bazel'}"]
    # The last two are defaults from Bazel 8 on.
    flags = [
        *create_offline_overrides(tmp_path / "modules"),
        "--noenable_workspace",
        "--incompatible_disallow_empty_glob",
    ]
    run_command(*bazel, "build", *flags, "--nobuild", "//:optimized", "//:stripped", cwd=directory)
    run_command(*bazel, "build", *flags, "@graphlathe//support", cwd=directory)
    assert list(directory.glob("bazel-bin/external/graphlathe*/support/libsupport.a"))
