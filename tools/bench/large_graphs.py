"""Models with very many nodes, or very many bytes, in which every part gets rewritten."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

IMAGE = "float[1,4,6,8]"


def parse_model(
    inputs: str, output: str, weights: Iterable[str], nodes: Iterable[str]
) -> onnx.ModelProto:
    initializers = ", ".join(weights)
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 17]> g ({inputs}) => ({output})'
        f"{initializers and f'<{initializers}>'} {{ {' '.join(nodes)} }}"
    )


def build_chain(node_count: int) -> onnx.ModelProto:
    """Layers with a batch norm to fold and an Identity to remove."""
    layers = range(node_count // 4)
    weights = [f"float[4,1,1,1] w{i} = {{1, -1, 0.5, {1 + i / node_count}}}" for i in layers]
    body = (
        f"c{i} = Conv<group=4>(x{i}, w{i}) b{i} = BatchNormalization(c{i}, k, k, k, k) "
        f"t{i} = Tanh(b{i}) x{i + 1} = Identity(t{i})"
        for i in layers
    )
    weights.append("float[4] k = {0.5, 1, 1.5, 2}")
    return parse_model(f"{IMAGE} x0", f"{IMAGE} x{len(layers)}", weights, body)


def build_fan_out(node_count: int) -> onnx.ModelProto:
    """One value with a user in each of many branches, which a single node joins."""
    branches = range(node_count // 4)
    weights = (f"float k{i} = {{{1 + i / node_count}}}" for i in branches)
    body = [
        f"r{i} = Relu(x) m{i} = Mul(r{i}, k{i}) t{i} = Tanh(m{i}) y{i} = Identity(t{i})"
        for i in branches
    ]
    body.append(f"y = Concat<axis=0>({', '.join(f'y{i}' for i in branches)})")
    return parse_model(f"{IMAGE} x", f"float[{len(branches)},4,6,8] y", weights, body)


def build_transpose_region(node_count: int) -> onnx.ModelProto:
    """Residual blocks between two Transposes that cancel."""
    blocks = range(node_count // 3)
    body = [
        "x0 = Transpose<perm=[0,2,3,1]>(x)",
        *(f"s{i} = Sin(x{i}) a{i} = Add(s{i}, x{i}) x{i + 1} = Tanh(a{i})" for i in blocks),
        f"y = Transpose<perm=[0,3,1,2]>(x{len(blocks)})",
    ]
    return parse_model(f"{IMAGE} x", f"{IMAGE} y", [], body)


def build_subgraphs(node_count: int) -> onnx.ModelProto:
    """Ifs with no-ops in their branches. Every second condition is a constant."""
    steps = range(node_count // 5)
    body = (
        f"x{i + 1} = If({'yes' if i % 2 else 'flag'}) <"
        f"then_branch = g () => ({IMAGE} a{i}) {{ p{i} = Identity(x{i}) a{i} = Sin(p{i}) }},"
        f"else_branch = g () => ({IMAGE} b{i}) {{ q{i} = Identity(x{i}) b{i} = Cos(q{i}) }}>"
        for i in steps
    )
    return parse_model(f"{IMAGE} x0, bool flag", f"{IMAGE} x{len(steps)}", ["bool yes = {1}"], body)


BUILDERS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "A long chain": build_chain,
    "A wide fan-out": build_fan_out,
    "One transpose region": build_transpose_region,
    "Many subgraphs": build_subgraphs,
}


def save_dense_layers(path: Path, layers: int, width: int) -> Path:
    """Saves layers whose weights, in PATH.data, are each transposed and scaled."""
    body = (
        f"t{i} = Transpose(w{i}) m{i} = MatMul(x{i}, t{i}) "
        f"s{i} = Mul(m{i}, k) x{i + 1} = Tanh(s{i})"
        for i in range(layers)
    )
    row = f"float[1,{width}]"
    model = parse_model(f"{row} x0", f"{row} x{layers}", [f"float k = {{{4 / width**0.5}}}"], body)
    weight = np.random.default_rng(0).random((width, width), np.float32) - 0.5
    with path.with_name(path.name + ".data").open("wb") as data:
        for i in range(layers):
            tensor = model.graph.initializer.add(name=f"w{i}", dims=weight.shape)
            tensor.data_type = onnx.TensorProto.FLOAT
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=path.name + ".data")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            tensor.external_data.add(key="length", value=str(weight.nbytes))
            weight[0, 0] = i / layers  # Equal weights would be merged.
            data.write(weight.data)
    onnx.save(model, path)
    return path
