"""Runs models in OpenVINO on the CPU. Needs the `openvino` environment."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.bench.models import Feeds

if importlib.util.find_spec("openvino_telemetry"):
    raise ImportError("openvino-telemetry reports usage: run in `tools/environment openvino`")

import openvino


@dataclass(frozen=True)
class ExecutedKernel:
    """One node of OpenVINO's execution graph."""

    layer_type: str  # Such as "Convolution" or "Reorder".
    implementation: str  # Such as "jit_avx2_dw_f32".
    output_layout: str  # Such as "abcd" (planar), "acdb" (channels last) or "aBcd8b" (blocked).
    output_shape: list[int | None]  # None for a dynamic size.
    microseconds: float  # The mean over the runs so far.


def create_request(path: Path, feeds: Feeds, threads: int = 1, profile: bool = False) -> Any:
    """Compiles the model for float32 and low latency, and binds `feeds` to its inputs."""
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
        "PERF_COUNT": profile,
    }
    compiled_model = openvino.Core().compile_model(str(path), "CPU", settings)
    request = compiled_model.create_infer_request()
    # An input that no node uses is not part of the compiled model.
    names = {name for port in compiled_model.inputs for name in port.get_names()}
    request.infer({name: array for name, array in feeds.items() if name in names})
    return request


def list_executed_kernels(request: Any) -> list[ExecutedKernel]:
    """Returns the kernels that `request` has run, in order. It must have `profile` set."""
    kernels = []
    for node in request.get_compiled_model().get_runtime_model().get_ordered_ops():
        info = {key: value.astype(str) for key, value in node.get_rt_info().items()}
        if info["execTimeMcs"] != "not_executed":
            kernels.append(
                ExecutedKernel(
                    info["layerType"],
                    info["primitiveType"],
                    info["outputLayouts"],
                    [
                        size.get_length() if size.is_static else None
                        for size in node.get_output_partial_shape(0)
                    ],
                    float(info["execTimeMcs"]),
                )
            )
    return kernels
