"""Creates the quantization suite: trained models, each with real samples.

Usage: python -m tools.bench.quantization_suite DIRECTORY [SHARED_MODELS]
Needs what export_torch needs, scikit-image and scikit-learn (for their photos).

Each model gets a directory with model.onnx, `samples` for the quantizers, and `judged`, which are
cut from other photos or other text. SHARED_MODELS holds the models of SHARED_IMAGE_MODELS.
"""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

from tools.bench.export_torch import PositionalAdapter, load_pretrained
from tools.bench.models import Feeds, Model, load_suite

SAMPLE_COUNTS = {"samples": 16, "judged": 8}
PHOTOS = {
    "samples": [
        "skimage/data/astronaut.png",
        "skimage/data/coffee.png",
        "skimage/data/rocket.jpg",
        "skimage/data/coins.png",
        "skimage/data/brick.png",
        "sklearn/datasets/images/china.jpg",
        "skimage/data/ihc.png",
    ],
    "judged": [
        "skimage/data/chelsea.png",
        "skimage/data/camera.png",
        "skimage/data/motorcycle_left.png",
        "sklearn/datasets/images/flower.jpg",
    ],
}
SHARED_IMAGE_MODELS = [
    "deeplabv3_mnv2_257",
    "fastestdet",
    "ultraface_rfb_320",
    "xfeat_256",
    "yolox_nano",
]
# The peers need it for per-channel weights.
MIN_OPSET = 13

# Returns the sample of an index in a split.
SampleFactory = Callable[[str, int], Feeds]


def crop_photo(split: str, index: int, height: int, width: int) -> Any:
    """Returns a random part of a photo as [1, height, width, 3], with values from 0 to 1."""
    package, _, file = PHOTOS[split][index % len(PHOTOS[split])].partition("/")
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(package)
    photo = Image.open(Path(spec.origin).parent / file).convert("RGB")
    random = np.random.default_rng(index)
    size = np.array(photo.size) * random.uniform(0.5, 1)
    corner = random.uniform(0, np.array(photo.size) - size)
    part = photo.resize((width, height), box=(*corner, *(corner + size)))
    return np.asarray(part, np.float32)[None] / 255


def select_text(split: str, index: int) -> str:
    """Returns a chapter of Python's language reference."""
    chapters = sorted({text for text in topics.values() if len(text) > 2600})
    offset = 0 if split == "samples" else SAMPLE_COUNTS["samples"]
    return re.sub(r"[\s*=]+", " ", chapters[offset + index])


def export_module(module: Any, feeds: Feeds, path: Path, axes: dict[str, Any]) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def create_imagenet_sample(split: str, index: int) -> Feeds:
    pixels = (crop_photo(split, index, 224, 224) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")}


def prepare_classifier(name: str, path: Path) -> SampleFactory:
    module = timm.create_model(name, pretrained=True)
    export_module(module, create_imagenet_sample("samples", 0), path, {})
    return create_imagenet_sample


def prepare_image_encoder(name: str, path: Path) -> SampleFactory:
    module = PositionalAdapter(load_pretrained(transformers.AutoModel, name), lambda m, x: m(x)[0])
    export_module(module, create_imagenet_sample("samples", 0), path, {})
    return create_imagenet_sample


def tokenize_text(tokenizer: Any, split: str, index: int) -> Feeds:
    length = int(np.random.default_rng(index).integers(32, 129))
    text = select_text(split, index)
    return dict(tokenizer(text, truncation=True, max_length=length, return_tensors="np"))


def prepare_text_encoder(model_class: Any, name: str, path: Path) -> SampleFactory:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def create_sample(split: str, index: int) -> Feeds:
        tokens = tokenize_text(tokenizer, split, index)
        return {key: tokens[key] for key in ("input_ids", "attention_mask")}

    module = PositionalAdapter(load_pretrained(model_class, name), lambda m, *x: m(*x)[0])
    example = create_sample("samples", 0)
    export_module(module, example, path, {key: {1: "length"} for key in example})
    return create_sample


def prepare_minilm(path: Path) -> SampleFactory:
    name = "Xenova/all-MiniLM-L6-v2"
    path.write_bytes(Path(hf_hub_download(name, "onnx/model.onnx")).read_bytes())
    return partial(tokenize_text, transformers.AutoTokenizer.from_pretrained(name))


def run_decoder(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
    layers = result.past_key_values.layers
    return (result.logits, *(t for layer in layers for t in (layer.keys, layer.values)))


def prepare_decoder(name: str, path: Path) -> SampleFactory:
    """Each sample is one decoding step, after 128 to 512 tokens of text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = load_pretrained(transformers.AutoModelForCausalLM, name).float()

    def create_feeds(ids: list[int], cache: list[Any]) -> Feeds:
        start = cache[0].shape[2]
        return {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, start + len(ids)), np.int64),
            "position_ids": start + np.arange(len(ids))[None],
            **{f"past{i}": array for i, array in enumerate(cache)},
        }

    def create_sample(split: str, index: int) -> Feeds:
        length = int(np.random.default_rng(index).integers(128, 513))
        *prompt, token = tokenizer(select_text(split, index))["input_ids"][: length + 1]
        with torch.no_grad():
            layers = model.model(torch.tensor([prompt])).past_key_values.layers
        return create_feeds([token], [t.numpy() for x in layers for t in (x.keys, x.values)])

    config = model.config
    block = np.zeros((1, config.num_key_value_heads, 4, config.head_dim), np.float32)
    example = create_feeds([1, 2], [block.copy() for _ in range(2 * config.num_hidden_layers)])
    axes = {key: {2: "past"} if key.startswith("past") else {1: "length"} for key in example}
    axes["attention_mask"] = {1: "total"}
    export_module(PositionalAdapter(model, run_decoder), example, path, axes)
    return create_sample


def prepare_shared_model(model: Model, path: Path) -> SampleFactory:
    proto = onnx.load(model.path)
    if model.entry["opset"] < MIN_OPSET:
        proto = onnx.version_converter.convert_version(proto, MIN_OPSET)
    # Weights that are listed as inputs stop the peers.
    inputs = [x for x in proto.graph.input if x.name in model.entry["inputs"]]
    proto.graph.ClearField("input")
    proto.graph.input.extend(inputs)
    proto.ir_version = max(proto.ir_version, 7)
    onnx.save(proto, path)
    ((name, spec),) = model.entry["inputs"].items()
    is_channels_first = spec["shape"][1] == 3

    def create_sample(split: str, index: int) -> Feeds:
        size = spec["shape"][2:] if is_channels_first else spec["shape"][1:3]
        pixels = spec["low"] + crop_photo(split, index, *size) * (spec["high"] - spec["low"])
        return {name: pixels.transpose(0, 3, 1, 2).copy() if is_channels_first else pixels}

    return create_sample


def main(directory: Path, shared_models: Path | None = None) -> None:
    torch.set_num_threads(1)
    preparers: dict[str, Callable[[Path], SampleFactory]] = {
        "minilm": prepare_minilm,
        "resnet18": partial(prepare_classifier, "resnet18.a1_in1k"),
        "resnet50": partial(prepare_classifier, "resnet50.a1_in1k"),
        **{
            model.name: partial(prepare_shared_model, model)
            for model in (load_suite(shared_models) if shared_models else [])
            if model.name in SHARED_IMAGE_MODELS
        },
        "dinov2_small": partial(prepare_image_encoder, "facebook/dinov2-small"),
        "distilbert": partial(
            prepare_text_encoder, transformers.AutoModel, "distilbert/distilbert-base-uncased"
        ),
        "t5_small_encoder": partial(
            prepare_text_encoder, transformers.T5EncoderModel, "google-t5/t5-small"
        ),
        "smollm2": partial(prepare_decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    }
    for name, prepare_model in preparers.items():
        if (directory / name / "judged").exists():
            continue
        (directory / name).mkdir(parents=True, exist_ok=True)
        create_sample = prepare_model(directory / name / "model.onnx")
        for split, count in SAMPLE_COUNTS.items():
            (directory / name / split).mkdir(exist_ok=True)
            for index in range(count):
                feeds: dict[str, Any] = create_sample(split, index)
                np.savez(directory / name / split / f"{index:02}.npz", **feeds)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
