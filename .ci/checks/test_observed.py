"""compare --observed, on preprocessing errors applied in NumPy and run in another ONNX Runtime."""

import re
from functools import cache

import numpy as np
import onnx
import pytest
from conftest import SHARED, needs_shared, run_graphlathe
from images import generate_image, write_png

from tools.bench.models import create_session

pytestmark = needs_shared
MODEL = SHARED / "models/keras_classifier_180.onnx"
IMAGES = range(10)
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

VERTICAL, HORIZONTAL = "the image is flipped vertically", "the image is flipped horizontally"
SWAPPED, BGR = "height and width are swapped", "the channels are in BGR order"
PLANAR, UNIT = "NCHW data is put into the NHWC tensor", "the values are 0..1"
LISTED = {
    VERTICAL: lambda x: x[::-1],
    HORIZONTAL: lambda x: x[:, ::-1],
    SWAPPED: lambda x: x.transpose(1, 0, 2),
    BGR: lambda x: x[..., ::-1],
    PLANAR: lambda x: x.transpose(2, 0, 1).reshape(x.shape),
    "the gamma is decoded to linear light": lambda x: 255 * (x / 255) ** 2.2,
    UNIT: lambda x: x / 255,
    "the values are -1..1": lambda x: x / 127.5 - 1,
    "the values are normalized by ImageNet's mean and deviation": (
        lambda x: (x / 255 - MEAN) / DEVIATION
    ),
}
UNLISTED = {
    "contrast": lambda x: x / 2 + 64,
    "negative": lambda x: 255 - x,
    "shift": lambda x: np.roll(x, 20, axis=1),
}


@cache
def get_session():
    return create_session(MODEL, "all")


def compute_logits(pixels):
    return get_session().run(None, {"input": pixels[None].astype(np.float32)})[0][0]


def compute_softmax(values):
    return np.exp(values) / np.exp(values).sum()


def format_values(values):
    return "[ " + " ".join(f"{value:.7g}" for value in values).replace(".", ",") + " ]"


def run_diagnosis(input_path, observed, *flags, model=MODEL):
    """Returns the preprocessing errors that compare reports, or None for no match."""
    completed = run_graphlathe(
        "compare", model, f"--input=input:{input_path}", f"--observed={observed}", *flags
    )
    last = completed.stdout.splitlines()[-1] if completed.stdout else completed.stderr
    if last.startswith("No match"):
        assert completed.returncode == 3
        return None
    assert completed.returncode == 0, last
    match = re.fullmatch(r"Output '\w+' matches (as given.*|if (.*?)( \(off by .*\))?\.)", last)
    return set(match[2].split(", and ")) if match[2] else set()


@pytest.fixture(params=IMAGES)
def image(request, tmp_path):
    pixels = generate_image(request.param)
    return write_png(tmp_path / "image.png", pixels), pixels.astype(float)


def test_names_each_preprocessing_error(image):
    path, pixels = image
    assert run_diagnosis(path, format_values(compute_logits(pixels))) == set()
    for description, preprocess in LISTED.items():
        assert run_diagnosis(path, format_values(compute_logits(preprocess(pixels)))) == {
            description
        }


def test_names_an_extra_or_missing_softmax(image, tmp_path):
    path, pixels = image
    (extra,) = run_diagnosis(path, format_values(compute_softmax(compute_logits(pixels))))
    assert "Softmax too many" in extra
    model = onnx.load(MODEL)
    model.graph.node.append(onnx.helper.make_node("Softmax", ["output"], ["chances"]))
    model.graph.output[0].name = "chances"
    onnx.save(model, tmp_path / "softmax.onnx")
    (missing,) = run_diagnosis(
        path, format_values(compute_logits(pixels)), model=tmp_path / "softmax.onnx"
    )
    assert "Softmax too few" in missing


def test_unlisted_preprocessing_error_is_no_match(image, request):
    path, pixels = image
    preprocess = list(UNLISTED.values())[request.node.callspec.params["image"] % len(UNLISTED)]
    assert run_diagnosis(path, format_values(compute_logits(preprocess(pixels)))) is None


@pytest.mark.parametrize(
    "descriptions", [(VERTICAL, BGR), (HORIZONTAL, SWAPPED, UNIT), (VERTICAL, BGR, UNIT, PLANAR)]
)
def test_names_combinations(descriptions, tmp_path):
    preprocessed = pixels = generate_image(20)
    for description in descriptions:
        preprocessed = LISTED[description](preprocessed)
    assert run_diagnosis(
        write_png(tmp_path / "a.png", pixels), format_values(compute_logits(preprocessed))
    ) == set(descriptions)


def test_names_an_input_that_was_never_filled(tmp_path):
    pixels = generate_image(25)
    path = write_png(tmp_path / "a.png", pixels)
    assert run_diagnosis(path, format_values(compute_logits(0 * pixels))) == {
        "the input is all zeros, or nearly so"
    }


def test_takes_arrays_and_files(tmp_path):
    pixels = generate_image(21)
    np.save(tmp_path / "in.npy", pixels / 255)
    np.save(tmp_path / "out.npy", compute_logits(pixels[::-1]))
    (tmp_path / "out.txt").write_text(str(compute_logits(pixels / 255)))
    expected = {VERTICAL, "the values are 0..255"}
    assert run_diagnosis(tmp_path / "in.npy", tmp_path / "out.npy") == expected
    assert run_diagnosis(tmp_path / "in.npy", tmp_path / "out.txt") == set()


def test_mean_and_deviation_set_the_expected_normalization(tmp_path):
    pixels = generate_image(22)
    observed = format_values(compute_logits((pixels[::-1] / 255 - 0.3) / 0.01))
    path = write_png(tmp_path / "a.png", pixels)
    assert run_diagnosis(path, observed, "--mean=0.3", "--std=0.01") == {VERTICAL}


def test_finds_how_the_image_was_resized(tmp_path):
    pixels = generate_image(23, 540, 360)
    path = write_png(tmp_path / "a.png", pixels)
    assert run_diagnosis(path, format_values(compute_logits(pixels[::3, ::2][::-1]))) == {VERTICAL}


def test_too_few_digits_are_no_match(tmp_path):
    pixels = generate_image(24)
    path = write_png(tmp_path / "a.png", pixels)
    assert run_diagnosis(path, format_values(compute_logits(pixels[::-1] / 255).round(1))) is None
    assert run_diagnosis(path, f"{compute_logits(pixels[::-1])[2]:.1f}") is None
