"""ONNX's conformance models. The onnx package of the oldest environment still ships them."""

import subprocess
from functools import cache
from pathlib import Path

import onnx
import onnxruntime as ort
from conftest import ROOT
from onnx import numpy_helper

from tools.bench.models import create_session_options

KINDS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}
RANDOM = ("bernoulli", "training_dropout")


@cache
def list_cases():
    """The directory of each model."""
    command = [ROOT / "tools/environment", "python_oldest"]
    environment = Path(subprocess.check_output(command, text=True).strip())
    # The environment has the same directory under several Python versions' names.
    data = max(environment.glob("lib/python*/site-packages/onnx/backend/test/data")).resolve()
    cases = sorted(path.parent for path in data.glob("*/*/model.onnx"))
    assert len(cases) > 1500, f"{data} has only {len(cases)} models"
    return cases


def read_inputs(case, model):
    """The first data set: each input's name, message and value."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    for i, value in enumerate(v for v in model.graph.input if v.name not in defaults):
        kind, convert = KINDS[value.type.WhichOneof("value")]
        message = kind.FromString((case / f"test_data_set_0/input_{i}.pb").read_bytes())
        yield value.name, message, convert(message)


def make_parameters_constant(model, inputs):
    """Turns scalars and lists after the first input into initializers. Returns the other inputs."""
    remaining = inputs[:1]
    for name, message, value in inputs[1:]:
        if isinstance(message, onnx.TensorProto) and len(message.dims) <= 1:
            message.name = name
            model.graph.initializer.append(message)
            model.graph.input.remove(next(v for v in model.graph.input if v.name == name))
            model.ir_version = max(model.ir_version, 4)
        else:
            remaining.append((name, message, value))
    return remaining


def run_model(path, feeds):
    """Returns the outputs, or None if ONNX Runtime cannot load or run the model."""
    try:
        return ort.InferenceSession(str(path), create_session_options("off")).run(None, feeds)
    except Exception:
        return None


def passes_checker(path):
    try:
        onnx.checker.check_model(path, full_check=True)
    except Exception:
        return False
    return True
