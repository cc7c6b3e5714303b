"""Fetches the last commit, so it does not see changes that are not committed."""

import shutil

from conftest import ROOT, list_operators, run_command


def test_another_workspace_runs_a_pass_and_the_rule(tmp_path):
    directory = shutil.copytree(ROOT / "examples/bazel_workspace", tmp_path / "workspace")
    commit = run_command("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    for path in (directory / "WORKSPACE", directory / ".bazelrc"):
        text = path.read_text().replace("/path/to/graphlathe", str(ROOT))
        path.write_text(text.replace('branch = "main"', f'commit = "{commit}"'))
    bazel = ["nice", ROOT / "tools/bazel", "--batch", f"--output_base={tmp_path / 'bazel'}"]
    fast_build_flags = ["--host_compilation_mode=fastbuild"]
    run_command(*bazel, "build", *fast_build_flags, "//:optimized", "//:stripped", cwd=directory)
    assert list_operators(directory / "bazel-bin/optimized.onnx") == ["Conv"]
    assert list_operators(directory / "bazel-bin/stripped.onnx") == ["Transpose", "Conv"]
    assert "sink-transposes" in (directory / "bazel-bin/report.html").read_text()
