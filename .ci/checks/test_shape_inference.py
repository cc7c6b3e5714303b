"""The sizes that we infer are true, whichever axes of a conformance model are dynamic."""

import copy
from collections import defaultdict

import onnx
import pytest
from conformance_data import list_cases, make_parameters_constant, read_inputs
from conftest import optimize_unverified
from onnx import helper


def list_variants(graph):
    """Sets of dynamic (input, axis) pairs. An axis of None stands for an unknown rank."""
    axes = [
        (index, axis)
        for index, value in enumerate(graph.input)
        for axis in range(len(value.type.tensor_type.shape.dim))
    ]
    unranked = [[(index, None)] for index in range(len(graph.input))]
    return [[], axes, *([pair] for pair in axes), *unranked]


def append_variant(merged, graph, prefix, dynamic_axes, label_sizes):
    graph = copy.deepcopy(graph)
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = prefix + value.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
    for index, axis in dynamic_axes:
        tensor_type = graph.input[index].type.tensor_type
        if axis is None:
            tensor_type.ClearField("shape")
        else:
            label = f"size{len(label_sizes)}"
            label_sizes[label] = tensor_type.shape.dim[axis].dim_value
            tensor_type.shape.dim[axis].dim_param = label
    merged.input.extend(graph.input)
    merged.initializer.extend(graph.initializer)
    merged.node.extend(graph.node)
    # The optimizer annotates only values that are not outputs.
    for output in graph.output:
        merged.node.append(helper.make_node("Size", [output.name], [output.name + "/size"]))
        merged.output.append(
            helper.make_tensor_value_info(output.name + "/size", onnx.TensorProto.INT64, [])
        )
    return [output.name for output in graph.output]


@pytest.mark.parametrize("constant_parameters", [False, True])
def test_inferred_sizes_are_true(constant_parameters, tmp_path):
    graphs = defaultdict(lambda: onnx.GraphProto(name="merged"))
    expected_shapes, label_sizes = {}, {}
    for case in list_cases():
        if case.parent.name != "node" or "expanded" in case.name:
            continue
        model = onnx.load(case / "model.onnx")
        graph = model.graph
        if not all(v.type.HasField("tensor_type") for v in [*graph.input, *graph.output]):
            continue
        if any(a.HasField("g") for node in graph.node for a in node.attribute):
            continue
        if constant_parameters:
            make_parameters_constant(model, list(read_inputs(case, model)))
        shapes = [
            list(onnx.load_tensor(case / f"test_data_set_0/output_{i}.pb").dims)
            for i in range(len(graph.output))
        ]
        opsets = {"": 17} | {opset.domain: opset.version for opset in model.opset_import}
        merged = graphs[tuple(opsets.items())]
        for i, variant in enumerate(list_variants(graph)):
            names = append_variant(merged, graph, f"{case.name}/{i}/", variant, label_sizes)
            expected_shapes.update(zip(names, shapes, strict=True))

    errors, checked_count = {}, 0
    for opsets, graph in graphs.items():
        imports = [helper.make_opsetid(*opset) for opset in opsets]
        onnx.save(helper.make_model(graph, opset_imports=imports), tmp_path / "in.onnx")
        result = optimize_unverified(
            tmp_path / "in.onnx", tmp_path / "out.onnx", "--passes=strip-unused"
        )
        for value in onnx.load(result).graph.value_info:
            expected = expected_shapes.get(value.name)
            if expected is None or not value.type.tensor_type.HasField("shape"):
                continue
            actual = [
                dim.dim_value if dim.HasField("dim_value") else label_sizes.get(dim.dim_param)
                for dim in value.type.tensor_type.shape.dim
            ]
            checked_count += 1
            if len(actual) != len(expected) or any(
                size not in (None, true_size)
                for size, true_size in zip(actual, expected, strict=True)
            ):
                errors[value.name] = (actual, expected)
    assert errors == {}
    assert checked_count > 5000
