"""A client of graphlathe-runner, for the tests. execution/server/protocol.h has the protocol."""

from __future__ import annotations

import io
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

REQUEST_MAGIC, RESPONSE_MAGIC = b"\x7fLATHE?1", b"\x7fLATHE!1"
LOAD_RUNTIME, RUN_MODEL, OPTIMIZE_MODEL = 0, 4, 5


class RunnerError(Exception):
    """An error message from the runner."""


def encode(value: Any) -> bytes:
    """Encodes a list as a vector, and a tuple as a struct."""
    if isinstance(value, int):
        return struct.pack("<q", value)
    if isinstance(value, str):
        return encode(value.encode())
    if isinstance(value, bytes):
        return encode(len(value)) + value
    fields = b"".join(map(encode, value))
    return fields if isinstance(value, tuple) else encode(len(value)) + fields


def read_integer(stream: io.BufferedIOBase) -> int:
    return struct.unpack("<q", stream.read(8))[0]


def read_bytes(stream: io.BufferedIOBase) -> bytes:
    return stream.read(read_integer(stream))


def make_model_fields(path: Path, feeds: dict[str, NDArray[Any]]) -> tuple[Any, ...]:
    inputs = [
        (name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), [*array.shape], [array.tobytes()])
        for name, array in feeds.items()
    ]
    optimize, thread_count = True, 1
    return b"", str(path.resolve()), inputs, optimize, thread_count


class RunnerClient:
    """Starts `command`, which must share this machine's files, and loads `library` in it."""

    def __init__(self, command: Sequence[str | Path], library: str | Path = "") -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.call(LOAD_RUNTIME, str(library))

    def __enter__(self) -> RunnerClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(timeout=10)

    def call(self, *request: Any) -> io.BytesIO:
        self.process.stdin.write(REQUEST_MAGIC + encode(encode(request)))
        self.process.stdin.flush()
        payload = b""
        while not payload:  # An empty frame is a heartbeat.
            assert self.process.stdout.read(len(RESPONSE_MAGIC)) == RESPONSE_MAGIC
            payload = read_bytes(self.process.stdout)
        response = io.BytesIO(payload)
        if message := read_bytes(response):
            raise RunnerError(message.decode())
        return response

    def run_model(self, path: Path, feeds: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        response = self.call(RUN_MODEL, make_model_fields(path, feeds))
        declared_outputs = onnx.load(path, load_external_data=False).graph.output
        assert read_integer(response) == len(declared_outputs)
        outputs = []
        for declared in declared_outputs:
            shape = [read_integer(response) for _ in range(read_integer(response))]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            outputs.append(np.frombuffer(read_bytes(response), dtype).reshape(shape))
        return outputs

    def get_optimized_model(self, path: Path) -> onnx.ModelProto:
        response = self.call(OPTIMIZE_MODEL, make_model_fields(path, {}))
        return onnx.load_from_string(read_bytes(response))
