"""Runs the `graphlathe` program in a subprocess."""

from __future__ import annotations

import copy
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from _graphlathe_command import PROGRAM

from graphlathe.report import Report

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack


FilePath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]


class Error(Exception):
    """A bad model or option, or a file that cannot be read or written."""


class Options(TypedDict, total=False):
    """The flags of `graphlathe optimize`. None stands for the default."""

    target: FilePath | None
    passes: Sequence[str] | None
    skip: Sequence[str] | None
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None
    input_shapes: Shapes | None
    typical_shapes: Shapes | Sequence[Shapes] | None
    input_layouts: Mapping[str, tuple[str, str]] | None
    output_layouts: Mapping[str, tuple[str, str]] | None
    allowed_operators: str | Sequence[str] | None
    opset: int | None
    allow_domain: Sequence[str] | None
    keep_initializer_inputs: bool | None
    verify: bool | None
    verify_timeout: int | None
    input: Mapping[str, FilePath] | None
    samples: FilePath | None
    max_error: float | None
    measure: bool | None
    measure_budget: int | None
    threads: int | None
    runner: str | None
    runtime: FilePath | None
    max_rewrites: int | None
    report: FilePath | None


def optimize(
    model: ModelProto | bytes | FilePath, **options: Unpack[Options]
) -> tuple[ModelProto, Report]:
    """Returns the optimized model and the report. `model` is not modified."""
    import onnx  # Slow to import, and nothing else here needs it.

    with tempfile.TemporaryDirectory(prefix="graphlathe-") as directory:
        result = Path(directory, "optimized.onnx")
        if isinstance(model, str | os.PathLike):
            report = optimize_file(model, result, **options)
        else:
            source = Path(directory, "model.onnx")
            _save_model(model, source)
            try:
                report = optimize_file(source, result, **options)
            except Error as error:
                raise Error(str(error).replace(f"{source}: ", "")) from None
        return onnx.load(result), report


def optimize_file(source: FilePath, result: FilePath, **options: Unpack[Options]) -> Report:
    """Reads, optimizes and writes, without loading the model into Python."""
    flags = [flag for name, value in options.items() for flag in _format_flags(name, value)]
    # Under `bazel run`, the program would change into BUILD_WORKING_DIRECTORY.
    environment = {k: v for k, v in os.environ.items() if k != "BUILD_WORKING_DIRECTORY"}
    with tempfile.TemporaryDirectory(prefix="graphlathe-") as directory:
        report = Path(directory, "report.json")
        completed = subprocess.run(
            [PROGRAM, "optimize", f"--report={report}", *flags, "--", source, result],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
        )
        if completed.returncode != 0:
            message = completed.stderr.strip().removeprefix("graphlathe optimize: ")
            raise Error(message or f"graphlathe ended with status {completed.returncode}")
        return Report.from_json(json.loads(report.read_bytes()), completed.stdout)


def _format_flags(name: str, value: Any) -> Iterator[str]:
    if name not in Options.__annotations__:
        raise TypeError(f"unknown option {name!r}; there are {', '.join(Options.__annotations__)}")
    flag = "--" + name.replace("_", "-")
    if value is None:
        return
    if name == "typical_shapes" and isinstance(value, list | tuple):
        if any(shapes.keys() != value[0].keys() for shapes in value):
            raise Error("each element of typical_shapes must name the same inputs")
        for key in value[0] if value else []:
            sizes = (",".join(map(str, shapes[key])) for shapes in value)
            yield f"--typical-shape={key}:{'/'.join(sizes)}"
    elif name == "verify":
        yield from [] if value else ["--no-verify"]
    elif name == "measure":
        yield flag if value else "--no-measure"
    elif isinstance(value, bool):
        yield from [flag] if value else []
    elif isinstance(value, Mapping):
        separator = ":" if name.endswith("layouts") else ","
        for key, parts in value.items():
            is_text = isinstance(parts, str | os.PathLike)
            text = os.fspath(parts) if is_text else separator.join(map(str, parts))
            yield f"{flag.removesuffix('s')}={key}:{text}"
    elif isinstance(value, list | tuple | set | frozenset):
        if name == "passes" and not value:
            yield "--max-rewrites=0"  # Without the flag, all passes would run.
        if name == "allowed_operators" and not value:
            raise Error("allowed_operators is empty; None allows all operators")
        yield from (f"{flag}={item}" for item in value)
    else:
        yield f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"


def _save_model(model: ModelProto | bytes, path: Path) -> None:
    import onnx
    from google.protobuf.message import EncodeError

    if isinstance(model, bytes):
        path.write_bytes(model)
        return
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"expected an onnx.ModelProto, bytes or a path, not {type(model).__name__}")
    try:
        data = model.SerializeToString()
        if len(data) <= onnx.checker.MAXIMUM_PROTOBUF:
            path.write_bytes(data)
            return
        del data
    except (EncodeError, ValueError):
        pass
    # Over 2 GB the weights need external data. Saving that mutates the message, hence the copy.
    onnx.save(copy.deepcopy(model), path, save_as_external_data=True, location="weights")
