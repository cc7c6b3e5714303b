"""Exports full-size PyTorch models as a suite, with both of PyTorch's exporters.

Usage: python -m tools.bench.export_torch DIRECTORY
Needs torch, torchvision, timm, transformers, onnx and onnxscript.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers

from tools.bench.models import Model, add_to_suite, make_float_spec, make_integer_spec


@dataclass
class ExportSpec:
    module: torch.nn.Module
    inputs: dict[str, dict[str, Any]]
    # For each input, the labels of its dynamic axes.
    axes: dict[str, dict[int, str]] = field(default_factory=dict)


class PositionalAdapter(torch.nn.Module):
    """Wraps `model` so that it takes and returns positional tensors."""

    def __init__(self, model: torch.nn.Module, run_model: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.run_model = model, run_model

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.run_model(self.model, *tensors)


def load_pretrained(model_class: Any, name: str) -> Any:
    return model_class.from_pretrained(name, attn_implementation="eager")


def make_image_spec(model: torch.nn.Module, size: int = 224) -> ExportSpec:
    return ExportSpec(
        model, {"image": make_float_spec([2, 3, size, size])}, {"image": {0: "batch"}}
    )


def make_untrained_spec(factory: Callable[[], torch.nn.Module]) -> ExportSpec:
    """An untrained network whose batch norms have real statistics, and no zero scales."""
    torch.manual_seed(0)
    model = factory()
    for module in model.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = None
            torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            torch.nn.init.normal_(module.bias, 0, 0.1)
    with torch.no_grad():
        model.train()(torch.rand(4, 3, 224, 224) * 2 - 1)
    return make_image_spec(model)


def make_bert_spec(name: str) -> ExportSpec:
    def run_model(model: Any, ids: Any, mask: Any, types: Any) -> Any:
        return model(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    inputs = {
        "input_ids": make_integer_spec([2, 64], 1000),
        "attention_mask": {"dtype": "int64", "shape": [2, 64], "value": 1},
        "token_type_ids": make_integer_spec([2, 64], 2),
    }
    axes = {key: {0: "batch", 1: "sequence"} for key in inputs}
    return ExportSpec(
        PositionalAdapter(load_pretrained(transformers.AutoModel, name), run_model), inputs, axes
    )


def make_gpt2_spec() -> ExportSpec:
    def run_model(model: Any, ids: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(input_ids=ids, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return (result.logits, *(t for layer in layers for t in (layer.keys, layer.values)))

    model = load_pretrained(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    past = {f"past{i}": make_float_spec([2, 12, 16, 64]) for i in range(2 * model.config.n_layer)}
    axes = {"input_ids": {0: "batch", 1: "sequence"}} | {k: {0: "batch", 2: "past"} for k in past}
    return ExportSpec(
        PositionalAdapter(model, run_model),
        {"input_ids": make_integer_spec([2, 4], 1000)} | past,
        axes,
    )


def make_whisper_spec() -> ExportSpec:
    def run_model(model: Any, audio: Any, ids: Any) -> Any:
        return model(input_features=audio, decoder_input_ids=ids).last_hidden_state

    model = load_pretrained(transformers.WhisperModel, "openai/whisper-tiny")
    inputs = {"audio": make_float_spec([2, 80, 3000]), "tokens": make_integer_spec([2, 8], 1000)}
    return ExportSpec(
        PositionalAdapter(model, run_model),
        inputs,
        {"audio": {0: "batch"}, "tokens": {0: "batch", 1: "sequence"}},
    )


def make_vit_spec() -> ExportSpec:
    model = load_pretrained(transformers.ViTForImageClassification, "google/vit-base-patch16-224")
    return make_image_spec(PositionalAdapter(model, lambda m, image: m(image).logits))


def make_detr_spec() -> ExportSpec:
    model = load_pretrained(transformers.DetrForObjectDetection, "facebook/detr-resnet-50")
    return make_image_spec(PositionalAdapter(model, lambda m, image: m(image).to_tuple()[:2]), 256)


TRANSFORMERS: dict[str, Callable[[], ExportSpec]] = {
    "bert": partial(make_bert_spec, "sentence-transformers/all-MiniLM-L6-v2"),
    "gpt2_cache": make_gpt2_spec,
    "whisper": make_whisper_spec,
    "vit": make_vit_spec,
    "detr": make_detr_spec,
}
TIMM = [
    "mobilenetv3_large_100",
    "ghostnet_100",
    "repvgg_a0",
    "densenet121",
    "levit_128s",
    "resnet50",
    "efficientnet_b0",
    "convnext_atto",
]
CONVOLUTIONAL: dict[str, Callable[[], ExportSpec]] = {
    "shufflenet": partial(make_untrained_spec, torchvision.models.shufflenet_v2_x1_0),
    **{name: partial(make_untrained_spec, partial(timm.create_model, name)) for name in TIMM},
}


def export_model(export_spec: ExportSpec, path: Path, dynamo: bool) -> None:
    model = Model(path, {"inputs": export_spec.inputs})
    example = tuple(torch.from_numpy(array) for array in model.generate_feeds().values())
    shapes = tuple(export_spec.axes[name] for name in export_spec.inputs)
    options: dict[str, Any] = (
        {"dynamic_shapes": (shapes,), "opset_version": 18, "external_data": False}
        if dynamo
        else {"dynamic_axes": export_spec.axes, "opset_version": 17}
    )
    torch.onnx.export(
        export_spec.module.eval(),
        example,
        path,
        input_names=list(export_spec.inputs),
        dynamo=dynamo,
        **options,
    )
    # Tracing needs a batch of two to keep it dynamic; the suite runs one.
    add_to_suite(
        path,
        {
            name: spec | {"shape": [1, *spec["shape"][1:]]}
            for name, spec in export_spec.inputs.items()
        },
    )


def main(directory: Path) -> int:
    directory.mkdir(parents=True, exist_ok=True)
    failure_count = 0
    for name, factory in (CONVOLUTIONAL | TRANSFORMERS).items():
        for dynamo in (False, True) if name in TRANSFORMERS else (False,):
            path = directory / f"{name}{'_dynamo' if dynamo else ''}.onnx"
            try:
                if not path.exists():
                    export_model(factory(), path, dynamo)
            except Exception as error:  # Exporters raise many types; continue with the next model.
                failure_count += 1
                print(f"FAILED {path.name}: {str(error)[:400]}", file=sys.stderr)
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
