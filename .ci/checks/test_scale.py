"""Models of any size: many nodes, many bytes, many files."""

import os
import pty
import select
import subprocess

import numpy as np
import onnx
import pytest
from conftest import OPTIMIZE, optimize_unverified, parse_model, run_optimize
from onnx import TensorProto, numpy_helper

from tools.bench import large_graphs
from tools.bench.models import count_operators, create_session, find_difference
from tools.bench.usage import run_once


def build_split_and_sum(node_count):
    parts = range(node_count // 2)
    body = [
        f"{', '.join(f's{i}' for i in parts)} = Split(x)",
        *(f"i{i} = Identity(s{i}) y{i} = Relu(i{i})" for i in parts),
        f"y = Sum({', '.join(f'y{i}' for i in parts)})",
    ]
    return large_graphs.parse_model(f"float[{len(parts)},4] x", "float[1,4] y", [], body)


def build_growing_concat(node_count):
    body = (f"x{i + 1} = Concat<axis=0>(x{i}, x0)" for i in range(node_count))
    return large_graphs.parse_model(
        "float[1] x0", f"float[{node_count + 1}] x{node_count}", [], body
    )


def build_dynamic_inputs(node_count):
    indices = range(node_count // 2)
    body = [f"i{i} = Identity(x{i}) y{i} = Relu(i{i})" for i in indices]
    body.append(f"y = Concat<axis=1>({', '.join(f'y{i}' for i in indices)})")
    inputs = ", ".join(f"float[batch,1] x{i}" for i in indices)
    return large_graphs.parse_model(inputs, f"float[batch,{len(indices)}] y", [], body)


@pytest.mark.parametrize(
    "build_model",
    [
        *large_graphs.BUILDERS.values(),
        build_split_and_sum,
        build_growing_concat,
        build_dynamic_inputs,
    ],
)
def test_work_is_not_quadratic(build_model, tmp_path):
    source, result, usages = tmp_path / "in.onnx", tmp_path / "out.onnx", []
    for node_count in (2000, 32_000):
        onnx.save(build_model(node_count), source)
        usages.append(run_once([OPTIMIZE, source, result, "--no-verify"]))
    assert count_operators(result).total() < count_operators(source).total()
    # Linear is 16, and quadratic 256. The benchmark has the real figures.
    assert usages[1].cpu_seconds < 50 * usages[0].cpu_seconds
    assert usages[1].peak_bytes < 16 * usages[0].peak_bytes


@pytest.mark.parametrize("build_model", large_graphs.BUILDERS.values())
def test_large_graphs_keep_their_outputs(build_model, tmp_path):
    onnx.save(build_model(2000), tmp_path / "in.onnx")
    summary = run_optimize(tmp_path / "in.onnx", tmp_path / "out.onnx").stdout
    assert "Outputs: the same" in summary
    assert "Left out" not in summary


def test_reads_one_data_file_per_weight(tmp_path):
    source = large_graphs.save_dense_layers(tmp_path / "joined.onnx", 60, 1000)
    model, source = onnx.load(source), tmp_path / "in.onnx"
    onnx.save(model, source, save_as_external_data=True, all_tensors_to_one_file=False)
    result = tmp_path / "out.onnx"
    assert run_once([OPTIMIZE, source, result, "--no-verify"]).peak_bytes < 120e6
    feeds = {"x0": np.ones((1, 1000), np.float32)}
    assert (
        find_difference(*(create_session(path).run(["x60"], feeds) for path in (result, source)))
        is None
    )


def encode_field_header(number, size):
    """The start of a length-delimited protobuf field."""
    groups = [size >> shift & 127 for shift in range(0, size.bit_length(), 7)]
    return bytes([number << 3 | 2, *(group | 128 for group in groups[:-1]), groups[-1]])


def test_result_over_2_gb_uses_external_data(tmp_path):
    rows, added = 520_000, 20_000
    model = parse_model(f"""(int64[2] i) => (float[2,1024] y, float[2,1024] z)
        <int64[2] shape = {{{added}, 1024}}> {{
        y = Gather(w, i) e = Expand(row, shape) s = Sin(e) z = Gather(s, i) }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1024, np.float32), "row"))
    # The weight's zeros are a hole at the end of the file.
    size = rows * 4096
    head = TensorProto(name="w", dims=[rows, 1024], data_type=TensorProto.FLOAT).SerializeToString()
    head += encode_field_header(TensorProto.RAW_DATA_FIELD_NUMBER, size)
    for number in (onnx.GraphProto.INITIALIZER_FIELD_NUMBER, onnx.ModelProto.GRAPH_FIELD_NUMBER):
        head = encode_field_header(number, len(head) + size) + head
    source, data = tmp_path / "in.onnx", tmp_path / "out.onnx.data"
    source.write_bytes(model.SerializeToString() + head)
    os.truncate(source, source.stat().st_size + size)
    try:
        result = optimize_unverified(source, tmp_path / "out.onnx")
        assert data.stat().st_size > 2**31
        y, z = create_session(result).run(None, {"i": np.array([0, added - 1])})
        assert not y.any()
        assert np.allclose(z, np.sin(1))
    finally:
        data.unlink(missing_ok=True)


def test_a_model_larger_than_memory_is_not_checked(tmp_path):
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    model = parse_model("(float[2] x) => (float[2] y) { y = Relu(x) }")
    weight = model.graph.initializer.add(name="unused", dims=[size], data_type=TensorProto.UINT8)
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="hole")
    with (tmp_path / "hole").open("wb") as hole:
        hole.truncate(size)
    onnx.save(model, tmp_path / "in.onnx")
    completed = run_optimize(
        tmp_path / "in.onnx", tmp_path / "out.onnx", memory_limit=2 * size + (4 << 30)
    )
    assert completed.returncode == 0
    assert "not checked" in completed.stdout
    assert "free memory" in completed.stdout


def test_a_terminal_shows_progress_while_a_stage_is_silent(tmp_path):
    onnx.save(large_graphs.build_chain(8), tmp_path / "in.onnx")
    os.mkfifo(tmp_path / "pipe")  # Writing waits until it is read.
    controller_fd, terminal_fd = pty.openpty()
    command = [OPTIMIZE, tmp_path / "in.onnx", tmp_path / "pipe", "--no-verify"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal_fd) as process:
        terminal_output = (
            os.read(controller_fd, 4096) if select.select([controller_fd], [], [], 30)[0] else b""
        )
        result = onnx.load_from_string((tmp_path / "pipe").read_bytes())
    assert process.returncode == 0
    assert b"% Writing" in terminal_output
    assert len(result.graph.node) == 4


def test_running_out_of_memory_is_an_error(tmp_path):
    onnx.save(large_graphs.build_chain(200_000), tmp_path / "in.onnx")
    completed = run_optimize(
        tmp_path / "in.onnx", tmp_path / "out.onnx", "--no-verify", memory_limit=200 << 20
    )
    assert completed.returncode == 1
    assert "memory" in completed.stderr
    assert not (tmp_path / "out.onnx").exists()
