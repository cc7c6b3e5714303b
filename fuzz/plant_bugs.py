"""Plants realistic bugs in the passes, one at a time, and checks that the fuzzer finds each.

Usage: python3 fuzz/plant_bugs.py [NAME...]
It edits the sources in place and restores them, so run it in a checkout of its own.
"""

from __future__ import annotations

import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIMEOUT_SECONDS = 60

# Name: the file under passes/, the original code, and its replacement. White space is ignored.
BUGS = {
    "ignored epsilon": (
        "fold_batch_norms/affine.cc",
        'node.attributes.GetFloat("epsilon", 1e-5F)',
        "1e-5",
    ),
    "operands of Sub swapped": (
        "fold_batch_norms/affine.cc",
        "Op::kSub && constant_index == 1",
        "Op::kSub",
    ),
    "ignored beta": ("fold_batch_norms/layer.cc", "layer.linear_ ? layer.linear_->beta : 1", "1"),
    "ignored alpha": ("fold_batch_norms/layer.cc", "(linear_ ? linear_->alpha : 1)", "1"),
    "ignored padding": ("fold_batch_norms/layer.cc", "|| !conv_->window.IsUnpadded()", ""),
    "ignored dilation": ("fold_batch_norms/parallel_branches.cc", "k * inner.dilations[axis]", "k"),
    "inverse permutation": (
        "sink_transposes/transposed_variant.cc",
        "inverse = order.Inverse()",
        "inverse = order",
    ),
    "pads not permuted": (
        "sink_transposes/transposed_variant.cc",
        "variant.input_order.Apply(pad->after)",
        "pad->after",
    ),
    "old Softmax as new": (
        "sink_transposes/transposed_variant.cc",
        "!axes || graph.opset() >= 13",
        "true",
    ),
    "missed consumer": (
        "sink_transposes/region_transposer.cc",
        "patch_.Replace(value, GetInOriginalLayout(value))",
        "patch_.Replace(value, variants_[value].value)",
    ),
    "composed backwards": (
        "sink_transposes/sink_transposes.cc",
        "first->ComposeWith(*order)",
        "order->ComposeWith(*first)",
    ),
    "flag set, not toggled": (
        "sink_transposes/sink_transposes.cc",
        "int64_t{gemm.attributes.GetInt(flag, 0) == 0}",
        "int64_t{1}",
    ),
    "wrong axis": (
        "fuse_operators/normalizations.cc",
        "int64_t{norm->axis} - std::ssize(shape)",
        "int64_t{-1}",
    ),
    "zeros into MaxPool": (
        "fuse_operators/windows.cc",
        "? IsNeverNegative(graph, x)",
        "? IsNeverNegative(graph, x) || x",
    ),
    "any slope": ("fuse_operators/activations.cc", "&& slope < 1", ""),
    "step forgotten": (
        "merge_chains/copy_chains.cc",
        "*outer.GetFirstIndex(inner_length) * inner.step",
        "*outer.GetFirstIndex(inner_length)",
    ),
    "fill ignored": ("merge_chains/copy_chains.cc", "first->fill != second->fill ||", ""),
    "duplicate random nodes merged": (
        "remove_redundancy/remove_redundancy.cc",
        "|| !IsPure(graph, site.node)",
        "",
    ),
    "reversal as no-op": (
        "remove_redundancy/remove_redundancy.cc",
        "return range.step > 0;",
        "return range.step != 0;",
    ),
    "rounding ignored": (
        "manager/numerics/numeric_analysis.cc",
        "if (!is_affected ||",
        "if (!is_affected || id ||",
    ),
    "infinities ignored": (
        "manager/numerics/numeric_analysis.cc",
        "if (rewrite.assumes_finite ||",
        "if (!id ||",
    ),
    "counter off by one": (
        "simplify_control_flow/simplify_control_flow.cc",
        "Tensor::FromIntList({iterations})",
        "Tensor::FromIntList({iterations + 1})",
    ),
}


def apply_mutation(source: str, original: str, replacement: str) -> str:
    pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", original)))
    result, count = re.subn(pattern, lambda _: replacement, source, count=1)
    if count != 1:
        raise ValueError(f"the code no longer has '{original}'")
    return result


def run_mutant(file: str, original: str, replacement: str) -> str | None:
    """Returns the check that failed and the time until then, or None if no check failed."""
    path = ROOT / "passes" / file
    source = path.read_text()
    try:
        path.write_text(apply_mutation(source, original, replacement))
        subprocess.run(
            [ROOT / "tools/bazel", "build", "//fuzz:seeded"],
            cwd=ROOT,
            check=True,
            capture_output=True,
        )
    finally:
        path.write_text(source)
    start = time.monotonic()
    process = subprocess.run(
        [ROOT / "bazel-bin/fuzz/seeded", f"--seconds={TIMEOUT_SECONDS}"],
        capture_output=True,
        text=True,
    )
    failure = re.search(r"^# (\w[\w ]*):", process.stdout, re.MULTILINE)
    return f"{failure[1]}, after {time.monotonic() - start:.1f} s" if failure else None


def main(names: list[str]) -> int:
    missed_count = 0
    for name in names or BUGS:
        report = run_mutant(*BUGS[name])
        missed_count += report is None
        print(f"{name}: {report or 'MISSED'}", flush=True)
    return 1 if missed_count else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
