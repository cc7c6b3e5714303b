"""compare A B, and the files that it takes as inputs."""

import struct
import subprocess

import numpy as np
import onnx
import pytest
from conftest import (
    ROOT,
    SHARED,
    assert_rejected,
    needs_shared,
    optimize_unverified,
    parse_model,
    run_graphlathe,
)
from images import generate_image, write_png
from onnx import numpy_helper

PIXELS = generate_image(0, 16, 24)
GREY = PIXELS[..., :1]


@pytest.fixture
def identity_model(tmp_path):
    """A model whose output shows what it was fed. Its input's name has a colon."""
    model = parse_model("(float[1,16,24,3] x) => (float[1,16,24,3] y) { y = Identity(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "x:0"
    onnx.save(model, tmp_path / "copier.onnx")
    return tmp_path / "copier.onnx"


def assert_reads(identity_model, path, expected):
    np.save(path.parent / "expected.npy", np.broadcast_to(expected, PIXELS.shape))
    observed = f"--observed={path.parent / 'expected.npy'}"
    completed = run_graphlathe(
        "compare", identity_model, f"--input=x:0:{path}", observed, "--tolerance=0"
    )
    assert "matches as given" in completed.stdout, completed.stdout + completed.stderr


@pytest.mark.parametrize(
    "array",
    [PIXELS, PIXELS[None].astype(">f4"), np.asfortranarray(PIXELS / 1), PIXELS.astype("f2")],
)
def test_reads_npy(array, identity_model, tmp_path):
    np.save(tmp_path / "a:b.npy", array)
    assert_reads(identity_model, tmp_path / "a:b.npy", PIXELS)


def test_reads_a_tensor_proto(identity_model, tmp_path):
    onnx.save_tensor(numpy_helper.from_array(PIXELS[None].astype("f4")), tmp_path / "a.pb")
    assert_reads(identity_model, tmp_path / "a.pb", PIXELS)


def test_reads_the_stored_pixels_of_every_kind_of_png(identity_model, tmp_path):
    path, colours = tmp_path / "a.png", PIXELS.reshape(-1, 3)[:256]
    linear = [(b"gAMA", struct.pack(">I", 100000))]
    assert_reads(identity_model, write_png(path, PIXELS, linear), PIXELS)
    assert_reads(identity_model, write_png(path, np.dstack([PIXELS, GREY])), PIXELS)
    assert_reads(identity_model, write_png(path, PIXELS.astype("u2") * 257), PIXELS)
    assert_reads(identity_model, write_png(path, GREY), GREY)
    palette = [(b"PLTE", colours.tobytes())]
    assert_reads(
        identity_model, write_png(path, GREY, palette, palette=True), colours[GREY[..., 0]]
    )


def encode_exif(orientation, byte_order=">"):
    """Returns a TIFF header and a directory with a resolution unit and `orientation`."""
    fields = (42, 8, 2, 0x128, 3, 1, 2, 0, 0x112, 3, 1, orientation, 0, 0)
    magic = b"MM" if byte_order == ">" else b"II"
    return magic + struct.pack(f"{byte_order}HIH HHIHH HHIHH I", *fields)


def test_reads_jpeg(identity_model, tmp_path):
    codecs = subprocess.check_output([ROOT / "tools/environment", "codecs"], text=True).strip()
    jpeg = subprocess.check_output(
        f"{codecs}/bin/cjpeg", input=b"P6 24 16 255\n" + PIXELS.tobytes()
    )
    decoded = subprocess.check_output(f"{codecs}/bin/djpeg", input=jpeg)[-PIXELS.size :]
    expected = np.frombuffer(decoded, "u1").reshape(PIXELS.shape)
    (tmp_path / "a.jpg").write_bytes(jpeg)
    assert_reads(identity_model, tmp_path / "a.jpg", expected)
    # Truncated EXIF data counts as absent.
    for exif, pixels in [(encode_exif(3, "<"), expected[::-1, ::-1]), (b"II*\0\xff", expected)]:
        segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif
        (tmp_path / "a.jpg").write_bytes(jpeg[:20] + segment + jpeg[20:])
        assert_reads(identity_model, tmp_path / "a.jpg", pixels)


STORED_BY_ORIENTATION = {
    1: PIXELS,
    2: PIXELS[:, ::-1],
    3: np.rot90(PIXELS, 2),
    4: PIXELS[::-1],
    5: PIXELS.transpose(1, 0, 2),
    6: np.rot90(PIXELS),
    7: np.rot90(PIXELS, 2).transpose(1, 0, 2),
    8: np.rot90(PIXELS, -1),
    9: PIXELS,
}


@pytest.mark.parametrize("orientation", STORED_BY_ORIENTATION)
def test_reads_a_photo_upright(orientation, identity_model, tmp_path):
    chunks = [(b"eXIf", encode_exif(orientation))]
    path = write_png(tmp_path / "a.png", STORED_BY_ORIENTATION[orientation], chunks)
    assert_reads(identity_model, path, PIXELS)


def explain_pixels(model, path, pixels):
    np.save(path.parent / "observed.npy", pixels)
    observed = f"--observed={path.parent / 'observed.npy'}"
    return run_graphlathe("compare", model, f"--input={path}", observed).stdout


@pytest.mark.parametrize("orientation", [3, 6])
def test_finds_an_ignored_orientation(orientation, identity_model, tmp_path):
    path = write_png(tmp_path / "a.png", PIXELS, [(b"eXIf", encode_exif(orientation))])
    assert "matches if the EXIF orientation is ignored." in explain_pixels(
        identity_model, path, PIXELS
    )


def test_finds_a_crop_and_a_letterbox(identity_model, tmp_path):
    tall = generate_image(1, 40, 24)
    text = explain_pixels(identity_model, write_png(tmp_path / "a.png", tall), tall[12:28] / 255)
    assert "matches if the image is cropped at its centre, and the values are 0..1." in text
    odd = generate_image(3, 39, 24)
    text = explain_pixels(identity_model, write_png(tmp_path / "a.png", odd), odd[11:27])
    assert "cropped at its centre." in text and "before resizing" in text
    narrow = generate_image(2, 16, 11)
    padded = np.pad(narrow, [(0, 0), (6, 7), (0, 0)], constant_values=114)
    text = explain_pixels(identity_model, write_png(tmp_path / "a.png", narrow), padded)
    assert "matches if the image is letterboxed." in text and "padding of 114" in text


@pytest.mark.parametrize(("power", "expected"), [(2.2, "decoded"), (1 / 2.2, "encoded")])
def test_finds_a_gamma_error(power, expected, identity_model, tmp_path):
    path = write_png(tmp_path / "a.png", PIXELS)
    text = explain_pixels(identity_model, path, 255 * (PIXELS / 255) ** power)
    assert f"matches if the gamma is {expected}" in text


def test_reads_a_column_with_its_header(identity_model, tmp_path):
    path = write_png(tmp_path / "a.png", PIXELS)
    observed = "--observed=0\n" + "\n".join(f"{value}.0" for value in PIXELS.flat)
    completed = run_graphlathe("compare", identity_model, f"--input={path}", observed)
    assert "matches as given" in completed.stdout


def test_prints_the_outputs_of_one_model(identity_model, tmp_path):
    arguments = ["compare", identity_model, f"--input={write_png(tmp_path / 'a.png', PIXELS)}"]
    completed = run_graphlathe(*arguments)
    assert completed.returncode == 0
    assert completed.stdout.splitlines()[-2] == (
        f"Output 'y': float[1,16,24,3], from {PIXELS.min()} to {PIXELS.max()}, "
        f"largest at flat index {PIXELS.argmax()}"
    )
    assert "matches as given" in run_graphlathe(*arguments, f"--observed={completed.stdout}").stdout
    values = run_graphlathe(*arguments, "--output=y").stdout.splitlines()[-1]
    assert values.strip(" []").split() == [str(value) for value in PIXELS.flat]


def test_rejects_bad_inputs(identity_model, tmp_path):
    def assert_input_rejected(path, *parts):
        completed = run_graphlathe("compare", identity_model, identity_model, f"--input={path}")
        assert_rejected(completed, 1, *parts)

    def truncate_file(path):
        path.write_bytes(path.read_bytes()[:-40])
        return path

    array, other = tmp_path / "a.npy", tmp_path / "a.bin"
    np.save(array, PIXELS.T)
    assert_input_rejected(array, "a.npy", "uint8[3,24,16]", "float[1,16,24,3]")
    assert_input_rejected(f"x:1:{array}", "did you mean 'x:0'")
    assert_input_rejected(truncate_file(array), "truncated")
    np.save(array, np.array([None]))
    assert_input_rejected(array, "'|O'")
    assert_input_rejected(
        truncate_file(write_png(tmp_path / "a.png", PIXELS)), "a.png", "truncated"
    )
    other.write_bytes(b"\xff\xd8\xff\xe0 no more")
    assert_input_rejected(other, "cannot decode")
    other.write_bytes(b"GIF89a")
    assert_input_rejected(other, "not a .npy, .pb, PNG or JPEG")
    assert_input_rejected(tmp_path / "gone.png", "gone.png")


def test_rejects_bad_usage(identity_model):
    assert_rejected(run_graphlathe("compare", identity_model), 2, "--observed")
    assert_rejected(
        run_graphlathe("compare", identity_model, "--observed=1", "--time"), 2, "two models"
    )
    assert_rejected(
        run_graphlathe("compare", identity_model, identity_model, "--std=0"), 2, "deviation"
    )
    assert_rejected(
        run_graphlathe("compare", identity_model, "--observed=1"), 1, "--input=x:0:FILE"
    )


@needs_shared
def test_finds_one_changed_weight_behind_all_rewrites(tmp_path):
    source = SHARED / "models/keras_mobilenetv2_raw.onnx"
    result = optimize_unverified(source, tmp_path / "faster.onnx")
    completed = run_graphlathe("compare", source, result)
    assert completed.returncode == 0 and "The models agree" in completed.stdout

    model = onnx.load(result)
    conv = [node for node in model.graph.node if node.op_type == "Conv"][20]
    weight = next(t for t in model.graph.initializer if t.name == conv.input[1])
    values = numpy_helper.to_array(weight).copy()
    values.flat[0] += 10
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(model, tmp_path / "broken.onnx")
    completed = run_graphlathe("compare", result, tmp_path / "broken.onnx")
    assert completed.returncode == 3
    assert f"diverge at '{conv.output[0]}'" in completed.stdout
    assert f"constant '{weight.name}' differs" in completed.stdout
    # There the layer's input has another name and layout.
    completed = run_graphlathe("compare", source, tmp_path / "broken.onnx")
    assert completed.returncode == 3 and f"'{conv.input[0]}'" in completed.stdout


def test_times_models_with_other_inputs(tmp_path):
    negations = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(40))
    onnx.save(
        parse_model(f"(float[99999] v0) => (float[99999] v40) {{ {negations} }}"),
        tmp_path / "a.onnx",
    )
    onnx.save(
        parse_model("(float[99999] x) => (float[99999] y) { y = Identity(x) }"), tmp_path / "b.onnx"
    )
    completed = run_graphlathe("compare", tmp_path / "a.onnx", tmp_path / "b.onnx", "--time")
    assert completed.returncode == 0
    assert float(completed.stdout.split("the second is ")[1].split("x")[0]) > 3
