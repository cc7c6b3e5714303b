"""No data is lost: unknown fields are preserved, and a failed write leaves the files intact."""

import fcntl
import os
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from conftest import OPTIMIZE, optimize_unverified, parse_model, run_optimize
from onnx import TensorProto, helper, numpy_helper

from tools.bench.models import count_operators, create_session, find_difference


def save_dense_layers(path, layers, width, external):
    """Each weight is transposed and scaled, so that all are rewritten."""
    nodes = "".join(
        f"t{i} = Transpose(w{i}) m{i} = MatMul(x{i}, t{i}) "
        f"s{i} = Mul(m{i}, k) x{i + 1} = Tanh(s{i}) "
        for i in range(layers)
    )
    model = parse_model(
        f"(float[1,{width}] x0) => (float[1,{width}] x{layers}) <float k = {{0.02}}> {{{nodes}}}"
    )
    random = np.random.default_rng(0)
    for i in range(layers):
        weight = random.random((width, width), np.float32) - 0.5
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{i}"))
    onnx.save(model, path, save_as_external_data=external, location=path.name + ".data")
    return path


def compute_outputs(path):
    runtime = create_session(path)
    return runtime.run(None, {"x0": np.ones(runtime.get_inputs()[0].shape, np.float32)})


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(("layers", "width"), [(1, 10_000), (100, 1000)])
def test_400_mb_in_under_100_mb(layers, width, tmp_path):
    source = save_dense_layers(tmp_path / "in.onnx", layers, width, external=False)
    # A child's peak memory includes its parent's, so a small process spawns the optimizer.
    probe = """import os, sys
print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"""
    completed = subprocess.run(
        [sys.executable, "-c", probe, OPTIMIZE, source, tmp_path / "out.onnx", "--no-verify"],
        capture_output=True,
        text=True,
    )
    peak = int(completed.stdout.split()[-1]) * 1024
    print(f"peak {peak / 1e6:.0f} MB")
    assert source.stat().st_size >= 400e6
    assert peak < 100e6
    assert set(count_operators(tmp_path / "out.onnx")) == {"MatMul", "Tanh"}
    assert find_difference(compute_outputs(tmp_path / "out.onnx"), compute_outputs(source)) is None


@pytest.mark.parametrize("external", [False, True])
def test_optimizes_in_place(external, tmp_path):
    path = save_dense_layers(tmp_path / "m.onnx", 3, 100, external)
    expected, names = compute_outputs(path), set(read_directory(tmp_path))
    assert run_optimize(path, path).returncode == 0
    assert find_difference(compute_outputs(path), expected) is None
    assert set(read_directory(tmp_path)) == names
    onnx.checker.check_model(path)


def test_output_never_overwrites_the_inputs_external_data(tmp_path):
    source = save_dense_layers(tmp_path / "out.onnx", 2, 100, external=True).rename(
        tmp_path / "in.onnx"
    )
    before = read_directory(tmp_path)
    result = optimize_unverified(source, tmp_path / "out.onnx")
    assert before.items() <= read_directory(tmp_path).items()
    assert find_difference(compute_outputs(result), compute_outputs(source)) is None
    assert run_optimize(source, tmp_path / "out.onnx.data").returncode == 1
    assert before.items() <= read_directory(tmp_path).items()


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("target", ["in.onnx", "old.onnx", "new.onnx"])
def test_full_disk(external, target, tmp_path):
    source = save_dense_layers(tmp_path / "in.onnx", 3, 200, external)
    save_dense_layers(tmp_path / "old.onnx", 1, 100, external)
    before = read_directory(tmp_path)
    completed = run_optimize(source, tmp_path / target, "--no-verify", file_size_limit=100_000)
    assert completed.returncode == 1
    assert target in completed.stderr
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize("external", [False, True])
def test_kill_while_writing(external, tmp_path):
    path = save_dense_layers(tmp_path / "m.onnx", 10, 1500, external)
    expected = compute_outputs(path)
    interrupted = 0
    for delay in (0, 0.02, 0.05, 0.1, 0.2):
        with subprocess.Popen(
            [OPTIMIZE, path, path, "--no-verify"], stdout=subprocess.DEVNULL
        ) as process:
            while process.poll() is None and not list(tmp_path.glob(f"*-{process.pid}-*.tmp")):
                time.sleep(0.001)
            time.sleep(delay)
            process.kill()
        interrupted += process.returncode != 0
        for temporary in tmp_path.glob("*.tmp*"):
            temporary.unlink()
        assert find_difference(compute_outputs(path), expected) is None
    assert interrupted


def list_data_files(path):
    initializers = onnx.load(path, load_external_data=False).graph.initializer
    return {e.value for tensor in initializers for e in tensor.external_data if e.key == "location"}


def test_model_never_refers_to_a_temporary_file(tmp_path):
    path = save_dense_layers(tmp_path / "m.onnx", 3, 100, external=True)
    data_files = set()
    for _ in range(10):
        with subprocess.Popen(
            [OPTIMIZE, path, path, "--no-verify"], stdout=subprocess.DEVNULL
        ) as process:
            while process.poll() is None:
                data_files |= list_data_files(path)
    assert {"m.onnx.data"} <= data_files <= {"m.onnx.data", "m.onnx.1.data"}


@pytest.mark.parametrize("in_place", [False, True])
def test_unrelated_data_file_is_kept(in_place, tmp_path):
    source = save_dense_layers(tmp_path / "in.onnx", 2, 100, external=True)
    unrelated = tmp_path / "out.onnx.data"
    unrelated.write_bytes(b"the weights of another model")
    result = optimize_unverified(source, tmp_path / "out.onnx")
    names = set(read_directory(tmp_path))
    optimize_unverified(result if in_place else source, result)
    assert unrelated.read_bytes() == b"the weights of another model"
    assert set(read_directory(tmp_path)) == names
    assert find_difference(compute_outputs(result), compute_outputs(source)) is None


@pytest.mark.parametrize("in_place", [False, True])
def test_concurrent_runs_leave_a_consistent_model(in_place, tmp_path):
    result = tmp_path / "out.onnx"
    source = result if in_place else tmp_path / "in.onnx"
    for _ in range(15):
        for path in (source, source.with_name(source.name + ".data")):
            path.unlink(missing_ok=True)
        expected = compute_outputs(save_dense_layers(source, 3, 100, external=True))
        processes = [
            subprocess.Popen(
                [OPTIMIZE, source, result, "--no-verify", *flags], stdout=subprocess.DEVNULL
            )
            for flags in ([], ["--passes=strip-unused"], ["--passes=fold-constants"])
        ]
        assert [process.wait() for process in processes] == [0, 0, 0]
        assert find_difference(compute_outputs(result), expected) is None
        assert [path.name for path in tmp_path.glob("out*.data")] == ["out.onnx.data"]


def test_no_data_file_is_replaced_without_the_lock(tmp_path):
    path = save_dense_layers(tmp_path / "m.onnx", 2, 100, external=True)
    expected, old_data = compute_outputs(path), read_directory(tmp_path)["m.onnx.data"]
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    optimize_unverified(path, path)
    os.close(descriptor)
    assert read_directory(tmp_path)["m.onnx.data"] == old_data
    assert find_difference(compute_outputs(path), expected) is None


@pytest.mark.parametrize("name", ["m.onnx", "renamed.onnx"])
def test_in_place_keeps_mode_and_owner(name, tmp_path):
    path = save_dense_layers(tmp_path / "m.onnx", 2, 100, external=True).rename(tmp_path / name)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for file, mode in ((path, 0o664), (tmp_path / "m.onnx.data", 0o640)):
        os.chown(file, *owner)
        file.chmod(mode)
    optimize_unverified(path, path)
    (data_file,) = list_data_files(path)
    for file, mode in ((path, 0o664), (tmp_path / data_file, 0o640)):
        status = file.stat()
        assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (mode, *owner)


@pytest.mark.parametrize("external", [False, True])
def test_bytes_equal_protobufs_serialization(external, tmp_path):
    model = parse_model("""(bool c, float[300] x) => (float[300] y) {
        a = custom.Thing<level=3>(x)
        y = If(c) <then_branch = t () => (float[300] u) { s = Add(a, w) u = Sin(s) },
                   else_branch = e () => (float[300] v) { v = Abs(a) }> }""")
    model.opset_import.add(domain="custom", version=1)
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.arange(300, dtype=np.float32), "w"))
    branch = graph.node[1].attribute[0]
    for message in (model, graph, *graph.node, branch, branch.g, graph.initializer[0]):
        message.doc_string = "A late field."
        message.MergeFromString(b"\xf8\x07\x2a")  # An unknown field with a high number.
    graph.MergeFromString(b"\x18\x01")  # One with a low number.
    helper.set_model_props(model, {"key": "value"})
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=external, size_threshold=0)
    written = optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx").read_bytes()
    assert written == onnx.ModelProto.FromString(written).SerializeToString()


def test_unknown_operators_and_fields_are_preserved(tmp_path):
    unknown = b"\xf8\x07\x2a"  # Field 127, with the value 42.
    model = parse_model(
        "(float[2] x) => (float[2] y) { a = Identity(x) y = custom.Thing<level=3>(a, sparse) }", 25
    )
    model.opset_import.add(domain="custom", version=4)
    graph, node = model.graph, model.graph.node[1]
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [1], [7])
    graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, helper.make_tensor("", TensorProto.INT64, [1], [1]), [2])
    )
    for dtype in sorted(
        set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}
    ):
        array = np.arange(4).astype(helper.tensor_dtype_to_np_dtype(dtype))
        graph.initializer.append(numpy_helper.from_array(array, f"k{dtype}"))
        node.input.append(f"k{dtype}")
    node.doc_string = "Does a thing."
    node.attribute.append(helper.make_attribute("kind", graph.input[0].type))
    for message in (model, graph, node, node.attribute[0], graph.initializer[0], graph.input[0]):
        message.MergeFromString(unknown)
    onnx.save(model, tmp_path / "in.onnx")

    result = onnx.load(optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx"))
    del graph.node[0]
    node.input[0] = "x"
    assert result == model


def test_inputs_that_only_share_a_label_may_differ(tmp_path):
    graph = """(float[N,4] x, float[N,4] w) => (float[?,4] z) <int64[2] s = {-1,4}> {
        a = Reshape(x, s) b = Sin(a) c = ReduceMax(b) d = Reshape(w, s) e = Add(d, c)
        f = Cos(e) z = Exp(f) }"""
    onnx.save(parse_model(graph), tmp_path / "in.onnx")
    result = optimize_unverified(tmp_path / "in.onnx", tmp_path / "out.onnx")
    feeds = {"x": np.ones((2, 4), np.float32), "w": np.ones((5, 4), np.float32)}
    assert (
        find_difference(
            create_session(result).run(None, feeds),
            create_session(tmp_path / "in.onnx").run(None, feeds),
        )
        is None
    )
