"""Compares predicted kernel counts with the nodes of a graph that ONNX Runtime has optimized."""

from collections import Counter

import pytest

from tools.bench.models import walk_graphs

# For each group, the kernel names in ONNX Runtime and in the cost model.
GROUPS = {
    "blocked Convs": (
        ["nchwc.Conv"],
        ["blocked_conv", "blocked_pointwise", "blocked_depthwise", "blocked_from_plain"],
    ),
    "conversions": (
        ["nchwc.ReorderInput", "nchwc.ReorderOutput"],
        ["to_blocked", "from_blocked", "blocked_channels_last"],
    ),
    "attention": (["microsoft.Attention"], ["Attention"]),
    "SiLU": (["microsoft.QuickGelu"], ["SiLU"]),
    "Gelu": (["microsoft.Gelu", "microsoft.BiasGelu", "microsoft.FastGelu", ".Gelu"], ["Gelu"]),
    "layer norms": (
        [".LayerNormalization", "microsoft.SkipLayerNormalization"],
        ["LayerNormalization"],
    ),
}


def skip_if_shapes_are_unknown(report):
    if report["unpriced_nodes"]["after"] > report["nodes"]["after"] / 2:
        pytest.skip("an unknown operator hides the shapes, and the report says so")


def find_mismatches(optimized_model, predicted, groups):
    """Returns the actual and predicted counts of each group in which they differ."""
    actual = Counter(
        f"{node.domain.rpartition('.')[2]}.{node.op_type}"
        for graph in walk_graphs(optimized_model.graph)
        for node in graph.node
    )
    mismatches = {}
    for group, (runtime_names, predicted_names) in groups.items():
        counts = (
            sum(actual[name] for name in runtime_names),
            sum(predicted.get(name, 0) for name in predicted_names),
        )
        # The runtime converts some values twice, and merges some duplicates.
        if abs(counts[0] - counts[1]) > 2 + counts[0] // 10:
            mismatches[group] = counts
    return mismatches
