"""Turns the results of side_by_side into the tables and the chart of docs/benchmarks.md."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from tools.bench.models import PEERS
from tools.bench.optimizers import (
    CHECKING_PEERS,
    COPY,
    GRAPHLATHE,
    GRAPHLATHE_CHECKED,
    VALIDATED_OPTIMIZERS,
)

Models = dict[str, Any]


def format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def format_mean(numbers: Iterable[float], template: str) -> str:
    values = list(numbers)
    return template.format(geometric_mean(values)) if values else "-"


def get_metrics(model: dict[str, Any], optimizers: Iterable[str], key: str) -> list[float]:
    """Returns the metric `key` of each of `optimizers` that has it."""
    return [model["runs"][name][key] for name in optimizers if key in model["runs"].get(name, {})]


def format_ratio(models: Models, peers: Iterable[str], key: str, baseline: str = GRAPHLATHE) -> str:
    """Formats the mean ratio of the lowest metric `key` among `peers` to that of `baseline`."""
    pairs = ((get_metrics(m, peers, key), get_metrics(m, [baseline], key)) for m in models.values())
    return format_mean((min(others) / own[0] for others, own in pairs if others and own), "{:.1f}x")


def format_summary(models: Models) -> str:
    def format_row(name: str) -> list[str]:
        runs = [(model["runs"][name], model["nodes"]) for model in models.values()]
        finished = [run for run, _ in runs if run]
        correct = [(run, nodes) for run, nodes in runs if "nodes" in run]
        baseline = (
            GRAPHLATHE_CHECKED if name in (GRAPHLATHE_CHECKED, *CHECKING_PEERS) else GRAPHLATHE
        )
        return [
            name,
            format_mean((run["seconds"] * 1e3 for run in finished), "{:.0f} ms"),
            format_ratio(models, [name], "seconds", baseline),
            # The probe that measures memory needs more than cp does.
            format_mean((run["peak_bytes"] / 1e6 for run in finished if name != COPY), "{:.0f} MB"),
            str(len(finished)),
            str(len(correct)) if name in VALIDATED_OPTIMIZERS else "-",
            format_mean((run["nodes"] / nodes * 100 for run, nodes in correct), "{:.0f}%"),
            format_mean((run["speedup"] for run, _ in correct), "{:.2f}x"),
        ]

    header = [
        "Tool",
        "Time",
        "Time ratio",
        "Memory",
        "Finished",
        "Correct",
        "Nodes left",
        "Speedup",
    ]
    return format_table(
        header, map(format_row, [COPY, *VALIDATED_OPTIMIZERS, GRAPHLATHE_CHECKED, *CHECKING_PEERS])
    ) + (
        f"\nOn each of the {len(models)} models, the fastest peer takes "
        f"**{format_ratio(models, PEERS, 'seconds')}** GraphLathe's time, "
        "and the peer with the least memory\n"
        f"**{format_ratio(models, PEERS, 'peak_bytes')}** its memory, in geometric mean.\n"
    )


def format_times(models: Models) -> str:
    names = [COPY, GRAPHLATHE, *PEERS]
    rows = (
        [name, f"{model['bytes'] / 1e6:.0f}", str(model["nodes"])]
        + [
            format_mean((s * 1e3 for s in get_metrics(model, [n], "seconds")), "{:.0f}")
            for n in names
        ]
        for name, model in models.items()
    )
    return format_table(["Model", "MB", "Nodes", *names], rows)


def format_node_counts(models: Models) -> str:
    """An optimizer without a correct result counts with the original's node count."""
    counts = {
        name: [
            min(get_metrics(m, side, "nodes"), default=m["nodes"]) for side in (PEERS, [GRAPHLATHE])
        ]
        for name, m in sorted(models.items())
    }
    ratio = format_mean((own / best for best, own in counts.values()), "{:.3f}")
    rows = [[name, str(best), str(own)] for name, (best, own) in counts.items() if best < own]
    return (
        f"Over {len(models)} models, GraphLathe leaves **{ratio}** times the nodes of "
        f"each model's best peer, in geometric mean.\nA peer has fewer on {len(rows)}:\n\n"
    ) + format_table(["Model", "Best peer", GRAPHLATHE], rows)


def format_huge_model(result: dict[str, Any]) -> str:
    count, size, runs = result["tensors"], result["tensor_bytes"], result["runs"]
    row = [
        f"{count * size / 1e9:.1f} GB in {count} tensors of {size / 1e6:.0f} MB",
        *(f"{runs[name]['seconds']:.1f} s" for name in (COPY, GRAPHLATHE)),
        f"{runs[GRAPHLATHE]['peak_bytes'] / 1e6:.0f} MB",
    ]
    return format_table(["Weights", COPY, GRAPHLATHE, "Memory"], [row])


def format_growth(result: dict[str, Any]) -> str:
    def format_row(name: str) -> list[str]:
        small, large = result[name]
        return [
            name,
            *(f"{r['seconds']:.2f} s, {r['peak_bytes'] / 1e6:.0f} MB" for r in (small, large)),
            *(f"{large[key] / small[key]:.1f}x" for key in ("seconds", "peak_bytes")),
        ]

    return format_table(
        ["Graph", "50,000 nodes", "500,000 nodes", "Time", "Memory"], map(format_row, result)
    )


def draw_chart(models: Models, path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = [("seconds", 1, "Time (s)"), ("peak_bytes", 1e6, "Peak memory (MB)")]
    for axes, (key, unit, label) in zip(figure.subplots(1, 2), panels, strict=True):
        for name, marker in zip([GRAPHLATHE, *PEERS, COPY], "os^vDP_", strict=True):
            points = [
                (model["bytes"] / 1e6, value / unit)
                for model in models.values()
                for value in get_metrics(model, [name], key)
            ]
            if points and (name != COPY or key == "seconds"):
                axes.loglog(*zip(*points, strict=True), marker, markersize=5, label=name)
        axes.set(xlabel="Model (MB)", ylabel=label)
        axes.grid(alpha=0.3)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter("{x:g}")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=7, columnspacing=1, handletextpad=0)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "graphlathe"}):
        figure.savefig(path, metadata={"Date": None})


def publish_results(results: dict[str, Any], docs: Path) -> str:
    """Replaces the text between <!-- NAME --> and <!-- end -->, and returns the new text."""
    by_size = sorted(results["models"].items(), key=lambda item: item[1]["bytes"])
    timed = {name: model for name, model in by_size if model["timed"]}
    versions = ", ".join(f"{name} {version}" for name, version in results["peers"].items())
    sections = {"peers": f"Releases: {versions}.\n"}
    if timed:
        sections |= {"summary": format_summary(timed), "times": format_times(timed)}
        sections["nodes"] = format_node_counts(results["models"])
        draw_chart(timed, docs / "benchmarks.svg")
    sections |= {
        name: format_section(results[name])
        for name, format_section in (("huge", format_huge_model), ("growth", format_growth))
        if name in results
    }
    page = docs / "benchmarks.md"
    page.write_text(
        re.sub(
            r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)",
            lambda match: match[1] + sections.get(match[2], match[3]) + match[4],
            page.read_text(),
            flags=re.DOTALL,
        )
    )
    return "\n".join(sections.values())
