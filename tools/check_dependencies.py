"""Checks that each C++ target directly depends on the library of every header that it includes.

Usage, from the repository root: .ci/lint dependencies
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

# Third-party libraries, by the prefix of their headers.
EXTERNAL_LIBRARIES = {
    "CLI/": "@conda//:cli11",
    "absl/": "@conda//:abseil",
    "gmock/": "@conda//:gtest_main",
    "google/": "@conda//:onnx",
    "gtest/": "@conda//:gtest_main",
    "mimalloc": "@conda_allocator//:mimalloc",
    "miniz/": "@conda_codecs//:codecs",
    "nlohmann/": "@conda//:json",
    "onnx/": "@conda//:onnx",
    "onnxruntime_": "@conda_onnxruntime//:onnxruntime",
    "png.h": "@conda_codecs//:codecs",
    "turbojpeg.h": "@conda_codecs//:codecs",
}


@dataclass(frozen=True)
class Rule:
    kind: str
    sources: list[str]  # The labels in srcs and hdrs.
    dependencies: list[str]


def get_labels(rule: ElementTree.Element, attribute: str) -> list[str]:
    return [label.attrib["value"] for label in rule.iterfind(f"list[@name='{attribute}']/label")]


def query_rules() -> dict[str, Rule]:
    """Returns every rule of the workspace, by label."""
    output = subprocess.check_output(["tools/bazel", "query", "--output=xml", "//..."])
    return {
        rule.attrib["name"]: Rule(
            kind=rule.attrib["class"],
            sources=get_labels(rule, "srcs") + get_labels(rule, "hdrs"),
            dependencies=get_labels(rule, "deps"),
        )
        for rule in ElementTree.fromstring(output).iterfind("rule")
    }


def list_files(label: str, rules: dict[str, Rule]) -> Iterator[str]:
    """Yields the paths of the sources of the rule `label`, with filegroups expanded."""
    for source in rules[label].sources:
        if source in rules:
            yield from list_files(source, rules)
        else:
            yield source.replace(":", "/").lstrip("/")


def list_dependencies(label: str, rules: dict[str, Rule]) -> Iterator[str]:
    """Yields the direct dependencies of `label`. A library without sources exports its own."""
    for dependency in rules[label].dependencies:
        yield dependency
        if dependency in rules and not rules[dependency].sources:
            yield from list_dependencies(dependency, rules)


def find_undeclared_includes(rules: dict[str, Rule]) -> Iterator[str]:
    """Yields an error message for each include that no direct dependency provides."""
    files = {
        label: list(list_files(label, rules))
        for label, rule in rules.items()
        if rule.kind.startswith("cc_")
    }
    owners = {path: label for label, paths in files.items() for path in paths}
    for label, paths in files.items():
        declared = {label, *list_dependencies(label, rules)}
        # Generated sources are not in the workspace.
        for path in filter(Path.is_file, map(Path, paths)):
            for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
                prefix = next(filter(header.startswith, EXTERNAL_LIBRARIES), None)
                owner = EXTERNAL_LIBRARIES[prefix] if prefix else owners.get(header)
                if owner is None:
                    yield f"{path} includes {header}, which belongs to no known library"
                elif owner not in declared:
                    yield f"{path} includes {header}, but {owner} is not in the deps of {label}"


def main() -> int:
    errors = list(find_undeclared_includes(query_rules()))
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
