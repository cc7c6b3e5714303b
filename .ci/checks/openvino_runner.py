"""Runs ONNX files in OpenVINO, for test_openvino.py. Needs the `openvino` environment.

Usage: python openvino_runner.py DIRECTORY

For each NAME.onnx in DIRECTORY, it reads the inputs from NAME.inputs.npz, and writes the outputs
to NAME.outputs.npz and the executed kernels to NAME.kernels.json.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np

from tools.bench.openvino_runtime import create_request, list_executed_kernels


def run_model(path: Path) -> None:
    request = create_request(path, dict(np.load(path.with_suffix(".inputs.npz"))), profile=True)
    np.savez(path.with_suffix(".outputs.npz"), *(tensor.data for tensor in request.output_tensors))
    kernels = [asdict(kernel) for kernel in list_executed_kernels(request)]
    path.with_suffix(".kernels.json").write_text(json.dumps(kernels))


if __name__ == "__main__":
    for model_path in sorted(Path(sys.argv[1]).glob("*.onnx")):
        print(model_path.name, file=sys.stderr)
        run_model(model_path)
