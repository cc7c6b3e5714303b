"""Benchmarks and external checks of GraphLathe's results, run under ONNX Runtime."""

import os

# The onnxruntime wheel uploads telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
