"""Bad input exits 1 with one line that names the file and the cause."""

import io
import zipfile

import onnx
import pytest
from conftest import ROOT, assert_rejected, parse_model, run_optimize
from onnx import TensorProto, helper

from tools.bench.models import count_operators

VALID_GRAPH = (
    "(float[2] image) => (float[2] scores) <float[2] k = {1, 2}> { scores = Add(image, k) }"
)


def make_checkpoint():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", "")
    return buffer.getvalue()


def serialize_with_weight(**fields):
    model = parse_model(VALID_GRAPH)
    model.graph.initializer[0].CopyFrom(
        TensorProto(name="k", data_type=1, **{"dims": [2], **fields})
    )
    return model.SerializeToString()


def serialize_with_external_data(location, **entries):
    data = [{"key": k, "value": v} for k, v in {"location": location, **entries}.items()]
    return serialize_with_weight(data_location=TensorProto.EXTERNAL, external_data=data)


def serialize_nested_ifs(depth):
    graph = parse_model("() => (float[2] y) { y = Neg(x) }").graph
    for _ in range(depth):
        outer = parse_model("() => (float[2] y) { y = If(c) }").graph
        outer.node[0].attribute.append(helper.make_attribute("then_branch", graph))
        graph = outer
    model = parse_model("(bool c, float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.node[0].CopyFrom(graph.node[0])
    return model.SerializeToString()


def serialize_graph(graph):
    return parse_model(graph).SerializeToString()


FILES = {
    "empty": (b"", "is empty"),
    "truncated": (serialize_graph(VALID_GRAPH)[:-20], "truncated"),
    "html": (b"\n<!DOCTYPE html><html></html>", "HTML page"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
    "pytorch": (make_checkpoint(), "PyTorch"),
    "text": (b'<ir_version: 8, opset_import: ["": 17]> g () => () {}', "onnxtxt"),
    "cycle": (serialize_graph("(float[2] x) => (y) { a = Add(x, y) y = Relu(a) }"), "cycle"),
    "undefined": (serialize_graph("(float[2] x) => (y) { y = Add(x, missing) }"), "'missing'"),
    "no_output": (serialize_graph("(float[2] x) => (y) { a = Relu(x) }"), "output 'y'"),
    "twice": (serialize_graph("(float[2] x) => (y) { y = Relu(x) y = Neg(x) }"), "defined twice"),
    "short_tensor": (serialize_with_weight(raw_data=b"1234"), "tensor 'k' holds 4 bytes"),
    "long_tensor": (serialize_with_weight(raw_data=bytes(4000)), "tensor 'k' holds 4000 bytes"),
    "huge_tensor": (serialize_with_weight(dims=[1 << 40, 1 << 40]), "impossible shape"),
    "negative_size": (serialize_with_weight(dims=[-2]), "impossible shape"),
    "rank": (serialize_with_weight(dims=[1] * 65, raw_data=b"1234"), "the limit is 64"),
    "nesting": (serialize_nested_ifs(26), "nested more than 24"),
    "missing_data": (serialize_with_external_data("gone.bin"), "'gone.bin'"),
    "short_data": (serialize_with_external_data("data.bin", offset="4"), "has only 8 bytes"),
    "parent_data": (serialize_with_external_data("../secret.bin"), "outside the model directory"),
    "absolute_data": (
        serialize_with_external_data(str(ROOT / "WORKSPACE")),
        "outside the model directory",
    ),
    "linked_data": (serialize_with_external_data("link.bin"), "outside the model directory"),
}


@pytest.mark.parametrize("name", FILES)
def test_bad_file(name, tmp_path):
    content, cause = FILES[name]
    directory = tmp_path / "model"
    directory.mkdir()
    (tmp_path / "secret.bin").write_bytes(bytes(8))
    (directory / "data.bin").write_bytes(bytes(8))
    (directory / "link.bin").symlink_to(tmp_path / "secret.bin")
    (directory / "bad.onnx").write_bytes(content)
    before = set(directory.iterdir())
    completed = run_optimize(
        directory / "bad.onnx", directory / "out.onnx", memory_limit=1 << 30, timeout=5
    )
    assert_rejected(completed, 1, "bad.onnx", cause)
    assert set(directory.iterdir()) == before


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--passes=fold-constant", 1, "did you mean 'fold-constants'?"),
        ("--skip=sink_transposes", 1, "did you mean 'sink-transposes'?"),
        ("--target=ort-avx", 1, "did you mean 'ort-avx2'?"),
        ("--target=gone.json", 1, "gone.json"),
        ("--outputs=score", 1, "did you mean 'scores'?"),
        ("--inputs=imgae", 1, "did you mean 'image'?"),
        ("--typical-shape=Image:2", 1, "did you mean 'image'?"),
        ("--input-shape=image:3", 1, "does not fit input 'image'"),
        ("--allow-domain=com.microsft", 1, "did you mean 'com.microsoft'?"),
        ("--opset=3", 1, "supported opsets"),
        ("--report=/no/such/directory/r.json", 1, "r.json"),
        ("--input-shape=image", 2, "NAME:1,3,224,224"),
        ("--no-verfy", 2, "did you mean '--no-verify'?"),
        ("--max-rewrites=-1", 2, "--max-rewrites"),
    ],
)
def test_bad_flag(flag, status, message, tmp_path):
    onnx.save(parse_model(VALID_GRAPH), tmp_path / "in.onnx")
    assert_rejected(
        run_optimize(tmp_path / "in.onnx", tmp_path / "out.onnx", flag, timeout=5), status, message
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]


def test_deep_brackets_in_text(tmp_path):
    (tmp_path / "in.onnxtxt").write_text("g (" + "seq(" * 100_000)
    assert_rejected(
        run_optimize(tmp_path / "in.onnxtxt", tmp_path / "out.onnx", timeout=5), 1, "nested"
    )


def format_loop(limit, step):
    return f"""<int64 n = {{{limit}}}, bool go = {{1}}, float[1] a = {{1}}> {{
        k = Loop(n, go, a) <body = b (int64 i, bool on, float[?] v) => (bool more, float[?] next) {{
            more = LessOrEqual(i, n) next = {step} }}>"""


CONSTANTS = {
    "index_out_of_range": ("Gather", "<float[1] a = {1}, int64[1] i = {5}> { k = Gather(a, i)"),
    "division_by_zero": (
        "Div",
        "<int32[1] a = {1}, int32[1] z = {0}> { q = Div(a, z) k = Cast<to=1>(q)",
    ),
    "overflowing_division": (
        "Div",
        "<int64[1] a = {-9223372036854775808}, int64[1] b = {-1}>{ q = Div(a, b) k = Cast<to=1>(q)",
    ),
    "terabytes": (
        "ConstantOfShape",
        "<int64[2] s = {1000000, 1000000}> { c = ConstantOfShape(s) k = ReduceSum<keepdims=0>(c)",
    ),
    "hours_of_arithmetic": (
        "MatMul",
        "<int64[2] s = {15000, 15000}>"
        "{ c = ConstantOfShape(s) m = MatMul(c, c) k = ReduceSum<keepdims=0>(m)",
    ),
    "endless_loop": ("Loop", format_loop(1 << 62, "Tanh(v)")),
    "doubling_loop": ("Loop", format_loop(100, "Concat<axis=0>(v, v)")),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_constant_that_cannot_be_computed_stays(name, tmp_path):
    op, body = CONSTANTS[name]
    onnx.save(
        parse_model(f"(float[1] x) => (float[?] y) {body} y = Add(x, k) }}"), tmp_path / "in.onnx"
    )
    completed = run_optimize(
        tmp_path / "in.onnx", tmp_path / "out.onnx", "--no-verify", memory_limit=2 << 30, timeout=20
    )
    assert completed.returncode == 0, completed.stderr
    assert count_operators(tmp_path / "out.onnx")[op] == 1


def test_model_that_crashes_the_runtime_is_not_checked(tmp_path):
    graph = """(int64[1] x) => (int64[1] y) <int64[1] a = {-9223372036854775808}>
        { n = Neg(x) y = Div(a, n) }"""
    onnx.save(parse_model(graph), tmp_path / "in.onnx")
    completed = run_optimize(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert completed.returncode == 0
    assert "not checked" in completed.stdout


def test_listing_the_passes_needs_no_model():
    completed = run_optimize("--list-passes")
    assert completed.returncode == 0 and "fold-constants" in completed.stdout
