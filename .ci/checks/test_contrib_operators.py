"""The shapes that we infer for ONNX Runtime's operators are those that it computes."""

import json
import re

import numpy as np
import onnx
import onnx.parser
import pytest
from conftest import optimize_unverified, parse_model, run_graphlathe
from onnx import helper, numpy_helper

from tools.bench.models import create_session

SIZES = {"B": 2, "S": 3, "P": 5, "T": 8, "ONE": 1}
CONSTANTS = "<float s = {0.5}, uint8 z = {3}, int8 sz = {0}, int32 total = {8}>"
IMAGE = "uint8[B,3,T,P] x"
CACHES = "float[ONE,2,P,16] keys, float[ONE,2,P,16] values, int32[ONE] last"
# The inputs of a graph, and its one node without the domain.
CASES = [
    ("float[B,3,T,P] x, float[4,3,3,2] w", 'y = FusedConv<activation="Relu", strides=[2,1]>(x, w)'),
    ("float[7,B] x, float[4,7] w", 'y = FusedGemm<activation="Tanh", transA=1, transB=1>(x, w)'),
    ("float[B,4,7,S] a, float[4,P,7] b", "y = FusedMatMul<transA=1, transB=1>(a, b)"),
    ("float[S,B,7] a, float[7,B,P] b", "y = FusedMatMul<transBatchA=1, transBatchB=1>(a, b)"),
    ("float[B,S,7] x", "y = Gelu(x)"),
    ("float[B,S,7] x", "y = QuickGelu(x)"),
    ("float[B,S,7] x, float[7] b", "y = FastGelu(x, b)"),
    ("float[B,S,7] x, float[7] b", "y = BiasGelu(x, b)"),
    ("float[B,S,7] x, float[7] g", 'y, "", "", sum = SkipLayerNormalization(x, x, g, g)'),
    ("float[B,S,7] x, float[7] g", 'y, "", "", sum = SkipSimplifiedLayerNormalization(x, x, g)'),
    ("float[B,S,7] x, float[7] g", "y = SimplifiedLayerNormalization(x, g)"),
    (
        "int32[B,S] ids, float[9,7] table, float[7] g",
        "y, mask, sum = EmbedLayerNormalization(ids, ids, table, table, table, g, g)",
    ),
    (
        "float[B,S,6] x, float[6,28] w, float[28] b",
        "y = Attention<num_heads=2, qkv_hidden_sizes=[8,8,12]>(x, w, b)",
    ),
    (
        "float[B,S,6] x, float[6,24] w, float[24] b, float[2,B,2,P,4] past",
        'y, present = Attention<num_heads=2>(x, w, b, "", past)',
    ),
    (
        "uint8[B,S,8] x, uint8[8,24] w, float[24] b",
        "y = QAttention<num_heads=2>(x, w, b, s, s)",
    ),
    (
        "float[B,S,32] q, float[B,4,P,8] past",
        'y, a, b = MultiHeadAttention<num_heads=4>(q, q, q, "", "", "", past, past)',
    ),
    (
        "float[B,S,32] q, float[B,P,32] k, float[B,P,64] v",
        "y = MultiHeadAttention<num_heads=4>(q, k, v)",
    ),
    (
        f"float[ONE,S,64] q, float[ONE,S,32] k, {CACHES}",
        "y, a, b = GroupQueryAttention<num_heads=4, kv_num_heads=2>"
        "(q, k, k, keys, values, last, total)",
    ),
    (
        f"float[ONE,S,128] q, {CACHES}",
        "y, a, b = GroupQueryAttention<num_heads=4, kv_num_heads=2>"
        '(q, "", "", keys, values, last, total)',
    ),
    (
        "float[B,S,32] x, int64[B,S] positions, float[9,4] angles",
        "y = RotaryEmbedding(x, positions, angles, angles)",
    ),
    (
        "float[B,S,32] x, uint8[7,1,16] w, float[7] scales",
        "y = MatMulNBits<K=32, N=7, bits=4, block_size=32>(x, w, scales)",
    ),
    (
        "float[B,S,32] x, uint8[112] w, float[7] scales",
        "y = MatMulBnb4<K=32, N=7, block_size=32, quant_type=1>(x, w, scales)",
    ),
    (
        "uint8[9,16] table, int64[B,S] ids, float[9,1] scales",
        "y = GatherBlockQuantized<block_size=32, quantize_axis=1>(table, ids, scales)",
    ),
    ("float[B,S,8] x, int8[8,7] w", "y = DynamicQuantizeMatMul(x, w, s)"),
    ("uint8[B,S,8] x, int8[8,7] w", "y = MatMulIntegerToFloat(x, w, s, s)"),
    ("uint8[B,8] x, int8[7,8] w", "y = QGemm<transB=1>(x, s, z, w, s, sz)"),
    ("uint8[B,8] x, int8[8,7] w", 'y = QGemm(x, s, z, w, s, sz, "", s, z)'),
    (
        "float[S,B,6] x, int8[1,6,28] w, int8[1,7,28] r, float[1] f, int8[1] o",
        'y, h, c = DynamicQuantizeLSTM<hidden_size=7>(x, w, r, "", "", "", "", "", f, o, f, o)',
    ),
    ("float[B,S] x", "y = QuantizeLinear(x, s, sz)"),
    (IMAGE, "y = DequantizeLinear(x, s, z)"),
    (f"uint8[3,1,1] a, {IMAGE}", "y = QLinearAdd(a, s, z, x, s, z, s, z)"),
    (f"uint8[3,1,1] a, {IMAGE}", "y = QLinearMul(a, s, z, x, s, z, s, z)"),
    (f"bool[P] c, {IMAGE}", "y = QLinearWhere(c, x, s, z, x, s, z, s, z)"),
    (IMAGE, "y = QLinearConcat<axis=2>(s, z, x, s, z, x, s, z)"),
    (IMAGE, "y = QLinearLeakyRelu(x, s, z, s, z)"),
    (IMAGE, "y = QLinearSigmoid(x, s, z, s, z)"),
    (IMAGE, "y = QLinearSoftmax<opset=13>(x, s, z, s, z)"),
    (IMAGE, "y = QLinearAveragePool<kernel_shape=[3,2]>(x, s, z, s, z)"),
    (IMAGE, "y = QLinearGlobalAveragePool(x, s, z, s, z)"),
]


def parse_contrib_model(graph):
    header = '<ir_version: 10, opset_import: ["": 17, "com.microsoft": 1]> g '
    return onnx.parser.parse_model(header + graph)


def inspect_model(path):
    completed = run_graphlathe("inspect", path, "--json", "--target=ort-avx2")
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)


@pytest.mark.parametrize(("inputs", "node"), CASES)
def test_infers_the_types_that_the_runtime_computes(inputs, node, tmp_path):
    results, call = node.split(" = ", 1)
    names = re.findall(r"\w+", results)
    inputs = re.sub(r"\b[A-Z]+\b", lambda match: str(SIZES[match[0]]), inputs)
    domain = "" if call.startswith("Simplified") else "com.microsoft."
    model = parse_contrib_model(
        f"({inputs}) => ({', '.join(names)}) {CONSTANTS} {{ {results} = {domain}{call} }}"
    )
    onnx.save(model, tmp_path / "model.onnx")
    feeds = {
        value.name: np.full(
            [dim.dim_value for dim in value.type.tensor_type.shape.dim],
            SIZES["T"] - 1 if value.name == "last" else 0,
            helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
        )
        for value in model.graph.input
    }
    expected = create_session(tmp_path / "model.onnx").run(None, feeds)
    inspection = inspect_model(tmp_path / "model.onnx")
    assert inspection["unpriced_nodes"] == 0
    assert inspection["predicted_ms"] > 0
    for output, tensor in zip(inspection["outputs"], expected, strict=True):
        dtype = tensor.dtype.name.replace("float32", "float")
        assert output["type"].startswith(f"{dtype}[")
        sizes = list(tensor.shape)
        if call.startswith("GroupQueryAttention") and output["name"] != "y":
            sizes[2] = None  # The cache may be a preallocated buffer.
        assert output["shape"] == sizes


@pytest.mark.parametrize(
    "call",
    [
        'FusedConv(x, "")',
        'FusedConv<activation="Unknown", group=0>(x, x)',
        "FusedMatMul<transBatchA=1>(x)",
        "QLinearAdd(x)",
        "QLinearConcat<axis=9>(x, x, x)",
        "QLinearConcat(x)",
        "Attention<num_heads=0>(x, x)",
        "GroupQueryAttention<num_heads=-1, kv_num_heads=9223372036854775807>(x)",
        "MatMulNBits<N=-4>(x)",
        "MatMulNBits<N=4>(x)",
        "DynamicQuantizeLSTM(x)",
        "Gelu(x, x)",
    ],
)
def test_a_malformed_node_passes_through(call, tmp_path):
    model = parse_contrib_model(f"(float[2,3,4] x) => (y) {{ y = com.microsoft.{call} }}")
    onnx.save(model, tmp_path / "in.onnx")
    result = onnx.load(optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx"))
    assert result.graph.node == model.graph.node


def test_nodes_after_a_contrib_operator_have_a_cost(tmp_path):
    model = parse_contrib_model("""(float[1,128,384] x) => (y) {
        normalized = com.microsoft.SkipLayerNormalization(x, x, scale, scale)
        hidden = MatMul(normalized, up)
        activated = com.microsoft.BiasGelu(hidden, bias)
        y = MatMul(activated, down) }""")
    shapes = {"scale": [384], "up": [384, 1536], "bias": [1536], "down": [1536, 384]}
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, "f"), name))
    onnx.save(model, tmp_path / "model.onnx")
    inspection = inspect_model(tmp_path / "model.onnx")
    assert inspection["unpriced_nodes"] == 0
    # 151 million multiply-accumulates.
    assert 1 < inspection["predicted_ms_by_operator"]["MatMul"] < 10


def test_a_layer_norm_of_an_older_opset_has_a_shape_and_a_cost(tmp_path):
    graph = "(float[2,7] x, float[7] g) => (y) { n = LayerNormalization(x, g) y = Neg(n) }"
    onnx.save(parse_model(graph, opset=11), tmp_path / "model.onnx")
    inspection = inspect_model(tmp_path / "model.onnx")
    assert inspection["unpriced_nodes"] == 0
    assert inspection["outputs"][0]["shape"] == [2, 7]


def test_the_past_of_an_attention_operator_is_a_cache(tmp_path):
    model = parse_contrib_model("""(float[1,new,32] x, float[1,4,m,8] k, float[1,4,n,8] v)
        => (y, keys, values) {
        y, keys, values = com.microsoft.MultiHeadAttention<num_heads=4>(
            x, x, x, "", "", "", k, v) }""")
    onnx.save(model, tmp_path / "model.onnx")
    text = run_graphlathe("inspect", tmp_path / "model.onnx").stdout
    assert re.findall("--typical-shape=(.*)", text) == ["x:1,1,32", "k:1,4,512,8", "v:1,4,512,8"]


@pytest.mark.parametrize("target", ["portable", "openvino"])
def test_a_fused_clip_has_a_cost(target, tmp_path):
    """Its lowering has constants that the graph lacks."""
    model = parse_contrib_model("""(float[1,8,6,6] x, float[8,8,1,1] w) => (y) {
        y = com.microsoft.FusedConv<activation="Clip", activation_params=[0.0, 6.0]>(x, w) }""")
    onnx.save(model, tmp_path / "in.onnx")
    report = tmp_path / "report.json"
    flags = [f"--target={target}", f"--report={report}"]
    optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx", *flags)
    assert json.loads(report.read_text())["unpriced_nodes"]["before"] == 0
