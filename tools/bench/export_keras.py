"""Exports Keras models with tf2onnx into a suite.

Usage: python -m tools.bench.export_keras DIRECTORY
Needs tensorflow-cpu and tf2onnx.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx

from tools.bench.models import add_to_suite, make_float_spec


def build_encoder() -> Any:
    layers = tf.keras.layers
    x = tokens = layers.Input((64, 256))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        hidden = tf.keras.activations.gelu(layers.Dense(1024)(x), approximate=True)
        x = layers.LayerNormalization()(x + layers.Dense(256)(hidden))
    return tf.keras.Model(tokens, x)


def export_model(model: Any, path: Path) -> None:
    random = np.random.default_rng(0)
    for weight in model.weights:  # Untrained vectors are all zeros or ones, and would fold away.
        if len(weight.shape) == 1:
            weight.assign(weight + random.uniform(0, 0.2, weight.shape).astype(np.float32))
    shape = list(model.input_shape[1:])
    signature = [tf.TensorSpec([None, *shape], tf.float32, name="input")]
    function = tf.function(lambda x: model(x, training=False), input_signature=signature)
    tf2onnx.convert.from_function(function, signature, opset=17, output_path=str(path))
    add_to_suite(path, {"input": make_float_spec([1, *shape])})


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    tf.keras.utils.set_random_seed(0)
    applications = tf.keras.applications
    export_model(
        applications.MobileNetV3Large((224, 224, 3), weights=None),
        directory / "keras_mobilenetv3.onnx",
    )
    export_model(
        applications.EfficientNetV2B0(weights=None, include_preprocessing=False),
        directory / "keras_efficientnetv2.onnx",
    )
    export_model(build_encoder(), directory / "keras_encoder.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
