"""GraphDef import and export, checked with TensorFlow 2 and TensorFlow 1.14."""

import io
import json
import os
import subprocess
import wave
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance_data import list_cases
from conftest import (
    ROOT,
    SHARED,
    needs_shared,
    optimize_unverified,
    parse_model,
    run_graphlathe,
    run_optimize,
)

from tools.bench.models import count_operators, create_session, find_difference, load_suite

HERE = Path(__file__).parent
with_both_releases = pytest.mark.parametrize("release", [1, 2])


@cache
def get_interpreter(release):
    """GRAPHLATHE_TENSORFLOW2 may name the Python of another installation."""
    if override := os.environ.get(f"GRAPHLATHE_TENSORFLOW{release}"):
        return override
    command = [ROOT / "tools/environment", f"tensorflow{release}"]
    return subprocess.check_output(command, text=True).strip() + "/bin/python"


def run_script(release, name, argument):
    command = [get_interpreter(release), "-B", HERE / name, argument]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr


@dataclass
class Job:
    graph: Path
    feeds: dict = field(repr=False)
    fetches: list
    # Set by run_jobs.
    outputs: list | str = field(default="not run", repr=False)
    operators: Counter | None = None

    def compare_outputs(self, expected):
        if isinstance(self.outputs, str):
            return self.outputs
        return find_difference(self.outputs, list(expected), absolute_tolerance=1e-6)


def run_jobs(release, jobs, directory):
    """One process for all, since TensorFlow takes seconds to start."""
    requests = []
    for i, job in enumerate(jobs):
        files = {key: str(directory / f"{key}{i}.npz") for key in ("feeds", "result")}
        np.savez(files["feeds"], *job.feeds.values())
        requests.append(
            {"graph": str(job.graph), "inputs": list(job.feeds), "outputs": job.fetches} | files
        )
    listing = directory / "jobs.json"
    listing.write_text(json.dumps(requests))
    run_script(release, "tensorflow_runner.py", listing)
    for job, request, response in zip(jobs, requests, json.loads(listing.read_text()), strict=True):
        job.operators = Counter(response.get("operators", []))
        job.outputs = response.get("error") or list(np.load(request["result"]).values())


def assert_same(pairs):
    errors = {
        job.graph.name: error for job, expected in pairs if (error := job.compare_outputs(expected))
    }
    assert not errors


def generate_array(shape, low=-1.0, high=1.0):
    return np.random.default_rng(1).uniform(low, high, shape).astype(np.float32)


@pytest.fixture(scope="module")
def generated_jobs(tmp_path_factory):
    """The graphs of tensorflow_graphs.py, with their outputs in TensorFlow 2."""
    directory = tmp_path_factory.mktemp("generated")
    run_script(2, "tensorflow_graphs.py", directory)
    shapes = json.loads((directory / "manifest.json").read_text())
    jobs = {
        n: Job(directory / f"{n}.pb", {"x": generate_array(shape)}, ["y"])
        for n, shape in shapes.items()
    }
    run_jobs(2, list(jobs.values()), directory)
    assert not [job.outputs for job in jobs.values() if isinstance(job.outputs, str)]
    return jobs


@with_both_releases
def test_graph_defs_keep_their_outputs(generated_jobs, release, tmp_path):
    # These use what TensorFlow 1.14 lacks, and keep it.
    newer = {name for name in generated_jobs if "grouped" in name} | {
        "only_branches",
        "only_function",
    }
    jobs = {}
    for name in generated_jobs.keys() - (newer if release == 1 else set()):
        result = optimize_unverified(
            generated_jobs[name].graph, tmp_path / f"{name}.pb", "--outputs=y"
        )
        jobs[name] = Job(result, generated_jobs[name].feeds, ["y"])
    run_jobs(release, list(jobs.values()), tmp_path)
    assert_same((job, generated_jobs[name].outputs) for name, job in jobs.items())
    for name, job in jobs.items():
        assert job.operators["Transpose"] <= generated_jobs[name].operators["Transpose"], name
        if name.startswith("keras"):
            assert not any("BatchNorm" in op or op in ("Rsqrt", "Sub") for op in job.operators), (
                name
            )


def test_graph_defs_keep_to_their_original_operators(generated_jobs, tmp_path):
    jobs = {}
    for name, job in generated_jobs.items():
        flags = ["--outputs=y", "--allowed-operators=original"]
        result = optimize_unverified(job.graph, tmp_path / f"{name}.pb", *flags)
        jobs[name] = Job(result, job.feeds, ["y"])
    run_jobs(2, list(jobs.values()), tmp_path)
    assert_same((job, generated_jobs[name].outputs) for name, job in jobs.items())
    for name, job in jobs.items():
        assert job.operators.keys() <= {"Const", *generated_jobs[name].operators}, name


def test_text_in_and_out(generated_jobs, tmp_path):
    pairs = []
    for name in ("slices", "only_loop", "only_checked", "only_function"):
        source = generated_jobs[name].graph.with_suffix(".pbtxt")
        result = optimize_unverified(source, tmp_path / source.name)
        pairs.append((Job(result, generated_jobs[name].feeds, ["y"]), generated_jobs[name].outputs))
    run_jobs(2, [job for job, _ in pairs], tmp_path)
    assert_same(pairs)


def test_graph_defs_convert_to_onnx(generated_jobs, tmp_path):
    for name, job in generated_jobs.items():
        result = tmp_path / f"{name}.onnx"
        completed = run_optimize(job.graph, result, "--no-verify", "--outputs=y")
        if name.startswith("only"):
            assert (
                completed.returncode == 1
                and "no ONNX form" in completed.stderr
                and not result.exists()
            )
            continue
        assert completed.returncode == 0, completed.stderr
        onnx.checker.check_model(result, full_check=True)
        assert job.compare_outputs(create_session(result).run(None, job.feeds)) is None, name
        if name.startswith("keras"):
            assert count_operators(result)["Transpose"] <= (2 if "unet" in name else 1), name


def test_inspect_and_compare_take_graph_defs(generated_jobs, tmp_path):
    source = generated_jobs["keras_unet"].graph
    inspection = json.loads(run_graphlathe("inspect", source, "--json").stdout)
    assert inspection["target"] == "tensorflow"
    assert inspection["operators"]["Conv2D"] == generated_jobs["keras_unet"].operators["Conv2D"]
    assert "Transpose" not in inspection["operators"]
    for name in ("out.pb", "out.onnx"):
        completed = run_graphlathe(
            "compare",
            source,
            optimize_unverified(source, tmp_path / name),
            "--typical-shape=x:1,8,8,3",
        )
        assert completed.returncode == 0, completed.stdout + completed.stderr
    assert (
        run_graphlathe(
            "compare", generated_jobs["dilated"].graph, generated_jobs["dilated_depthwise"].graph
        ).returncode
        == 3
    )


@pytest.mark.parametrize("name", ["saved", "saved/saved_model.pb", "unfrozen.pb"])
def test_error_for_variables_explains_freezing(generated_jobs, name, tmp_path):
    completed = run_optimize(generated_jobs["slices"].graph.parent / name, tmp_path / "out.pb")
    assert completed.returncode == 1 and "convert_variables_to_constants_v2" in completed.stderr


def make_conformance_job(case, directory):
    """An ONNX test whose integer operands after the first are constants, if it can be written."""
    model = onnx.load(case / "model.onnx")
    values = [*model.graph.input, *model.graph.output]
    if not all(value.type.HasField("tensor_type") for value in values):
        return None

    def load_tensors(kind):
        files = sorted((case / "test_data_set_0").glob(f"{kind}_*"), key=lambda f: (len(f.name), f))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    defaults = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in defaults]
    feeds = {}
    for value, array in zip(inputs, load_tensors("input"), strict=True):
        if feeds and (array.dtype == np.int64 or value.name in ("scales", "roi")):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
            model.graph.input.remove(value)
            model.ir_version = max(model.ir_version, 4)
        else:
            feeds[value.name] = array
    if any(array.dtype == object for array in feeds.values()):
        return None
    onnx.save(model, directory / "case.onnx")
    completed = run_optimize(directory / "case.onnx", directory / f"{case.name}.pb", "--no-verify")
    if completed.returncode != 0:
        assert "cannot be written to a GraphDef" in completed.stderr, completed.stderr
        return None
    fetches = [value.name for value in model.graph.output]
    return Job(directory / f"{case.name}.pb", feeds, fetches), load_tensors("output")


@pytest.fixture(scope="module")
def conformance_jobs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("conformance")
    cases = [case for case in list_cases() if case.parent.name == "node"]
    pairs = [
        make_conformance_job(case, directory) for case in cases if "_expanded" not in case.name
    ]
    return [pair for pair in pairs if pair]


@with_both_releases
def test_exported_graph_defs_conform_to_onnx(conformance_jobs, release, tmp_path):
    assert len(conformance_jobs) > 400
    run_jobs(release, [job for job, _ in conformance_jobs], tmp_path)
    assert_same(conformance_jobs)


# Not covered by ONNX's own tests: windows that TensorFlow's padding modes cannot express.
WINDOWS = [
    ("Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)", [6, 4, 3, 3]),
    ("Conv<pads = [1, 1, 1, 1], strides = [2, 2], group = 4>(x, w)", [8, 1, 3, 3]),
    ("Conv<pads = [0, 2, 1, 0], strides = [2, 1], group = 4>(x, w)", [4, 1, 3, 2]),
    (
        "Conv<pads = [2, 1, 2, 3], strides = [2, 2], dilations = [2, 3], group = 4>(x, w)",
        [4, 1, 3, 3],
    ),
    (
        "Conv<pads = [2, 1, 0, 1], strides = [2, 1], dilations = [2, 3], group = 2>(x, w)",
        [6, 2, 3, 2],
    ),
    (
        "ConvTranspose<pads = [1, 1, 1, 1], strides = [2, 2], output_padding = [1, 1]>(x, w)",
        [4, 3, 3, 3],
    ),
    ("ConvTranspose<pads = [1, 1, 1, 1], strides = [2, 2], group = 2>(x, w)", [4, 3, 4, 4]),
    ("ConvTranspose<output_shape = [20, 26], strides = [2, 2]>(x, w)", [4, 3, 3, 4]),
    ("MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2], ceil_mode = 1>(x)", []),
    ("AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x)", []),
    (
        "AveragePool<kernel_shape = [3, 2], pads = [1, 0, 1, 0], strides = [2, 3], "
        "ceil_mode = 1, count_include_pad = 1>(x)",
        [],
    ),
]


@with_both_releases
def test_windows_that_tensorflow_lacks(release, tmp_path):
    pairs = []
    for i, (call, weight) in enumerate(WINDOWS):
        model = parse_model(f"(float[N,4,10,13] x) => (float[N,C,H,W] y) {{ y = {call} }}")
        model.graph.initializer.append(onnx.numpy_helper.from_array(generate_array(weight), "w"))
        onnx.save(model, tmp_path / "in.onnx")
        completed = run_optimize(tmp_path / "in.onnx", tmp_path / f"{i}.pb")
        assert "with the GraphDef read back" in completed.stdout, (
            call + completed.stdout + completed.stderr
        )
        feeds = {"x": generate_array([2, 4, 10, 13])}
        expected = create_session(tmp_path / "in.onnx").run(None, feeds)
        pairs.append((Job(tmp_path / f"{i}.pb", feeds, ["y"]), expected))
    run_jobs(release, [job for job, _ in pairs], tmp_path)
    assert_same(pairs)


def generate_wav_file():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16000, 16000, "NONE", ""))
        sound.writeframes((generate_array([16000]) * 9000).astype(np.int16).tobytes())
    return np.frombuffer(file.getvalue(), np.uint8)


def make_shared_job(entry):
    feeds = {
        name: generate_wav_file()
        if spec["dtype"] == "string"
        else generate_array(spec["shape"], spec["low"], spec["high"])
        for name, spec in entry["inputs"].items()
    }
    return Job(SHARED / "models" / entry["file"], feeds, entry["outputs"])


@pytest.fixture(scope="module")
def shared_jobs(tmp_path_factory):
    entries = json.loads((SHARED / "models/manifest.json").read_text())
    jobs = {Path(e["file"]).stem: make_shared_job(e) for e in entries if e["file"].endswith(".pb")}
    speech = jobs["kws_ds_cnn_s"]
    jobs["cut"] = Job(speech.graph, {"Mfcc": generate_array([1, 49, 10], -9, 9)}, speech.fetches)
    run_jobs(2, list(jobs.values()), tmp_path_factory.mktemp("shared"))
    return jobs


@needs_shared
@with_both_releases
def test_shared_graph_defs(shared_jobs, release, tmp_path):
    pairs = []
    for name, job in shared_jobs.items():
        result = optimize_unverified(
            job.graph, tmp_path / f"{name}.pb", "--inputs=" + ",".join(job.feeds)
        )
        pairs.append((Job(result, job.feeds, job.fetches), job.outputs))
    yolo = shared_jobs["tiny_yolo_darkflow"]
    completed = run_graphlathe(
        "transform_graph",
        f"--in_graph={yolo.graph}",
        f"--out_graph={tmp_path}/folded.pb",
        "--inputs=input",
        "--outputs=output",
        '--transforms=strip_unused_nodes(type=float, shape="1,299,299,3") '
        "fold_constants(ignore_errors=true) fold_batch_norms fold_old_batch_norms",
    )
    assert "fold_batch_norms: 8 changes" in completed.stdout
    assert "fold_old_batch_norms changed nothing" in completed.stdout
    assert "the shape [1,299,299,3] was ignored for 'input'" in completed.stdout
    folded = Job(tmp_path / "folded.pb", yolo.feeds, yolo.fetches)
    pairs.append((folded, yolo.outputs))
    run_jobs(release, [job for job, _ in pairs], tmp_path)
    assert_same(pairs)
    assert folded.operators["Sub"] == folded.operators["RealDiv"] == 0
    for original, (job, _) in zip(shared_jobs.values(), pairs, strict=False):
        assert job.operators["Transpose"] <= original.operators["Transpose"]
        assert not job.operators["FusedBatchNorm"]


# The limits are the Transposes that tf2onnx 1.17 leaves. It fails on fsrcnn_x2,
# whose input is dynamic and needs one.
@needs_shared
@pytest.mark.parametrize(
    ("name", "transposes"),
    [
        ("cut", 0),
        ("face_mask_ssd", 11),
        ("fsrcnn_x2", 1),
        ("pose_cpm", 2),
        ("tiny_yolo_darkflow", 2),
    ],
)
def test_shared_graph_defs_as_onnx(shared_jobs, name, transposes, tmp_path):
    job = shared_jobs[name]
    result = optimize_unverified(
        job.graph, tmp_path / "out.onnx", "--inputs=" + ",".join(job.feeds)
    )
    onnx.checker.check_model(result, full_check=True)
    assert job.compare_outputs(create_session(result).run(job.fetches, job.feeds)) is None
    assert count_operators(result)["Transpose"] <= transposes


@needs_shared
@with_both_releases
def test_a_pytorch_model_needs_no_transpose(release, tmp_path):
    source = SHARED / "models/hardnet_like.onnx"
    x, y = "input0", onnx.load(source).graph.output[0].name
    layouts = [f"--input-layout={x}:nchw:nhwc", f"--output-layout={y}:nchw:nhwc"]
    image = generate_array([1, 3, 256, 448])
    job = Job(
        optimize_unverified(source, tmp_path / "out.pb", *layouts),
        {x: image.transpose(0, 2, 3, 1)},
        [y],
    )
    run_jobs(release, [job], tmp_path)
    assert (
        job.compare_outputs([create_session(source).run(None, {x: image})[0].transpose(0, 2, 3, 1)])
        is None
    )
    assert job.operators["Conv2D"] > 50 and job.operators["Transpose"] == 0


ENGINE_OPERATORS = {
    *("Add", "AvgPool", "BiasAdd", "ConcatV2", "Conv2D", "DepthwiseConv2dNative", "MatMul"),
    *("Mean", "Mul", "Pad", "Relu", "Relu6", "Reshape", "ResizeBilinear", "Softmax"),
}


@needs_shared
@with_both_releases
def test_models_fit_a_fixed_operator_set(release, tmp_path):
    listing = tmp_path / "operators.txt"
    listing.write_text("\n".join(ENGINE_OPERATORS))
    pairs = []
    for name, is_nchw in (("hardnet_like", True), ("keras_mobilenetv3small_raw", False)):
        model = next(model for model in load_suite(SHARED / "models") if model.name == name)
        ((x, image),) = model.generate_feeds().items()
        session = create_session(model.path)
        y, expected = session.get_outputs()[0].name, session.run(None, {x: image})[0]
        flags = [f"--allowed-operators=@{listing}"]
        if is_nchw:
            flags += [f"--input-layout={x}:nchw:nhwc", f"--output-layout={y}:nchw:nhwc"]
            image, expected = image.transpose(0, 2, 3, 1), expected.transpose(0, 2, 3, 1)
        result = optimize_unverified(model.path, tmp_path / f"{name}.pb", *flags)
        pairs.append((Job(result, {x: image}, [y]), [expected]))
    run_jobs(release, [job for job, _ in pairs], tmp_path)
    assert_same(pairs)
    for job, _ in pairs:
        assert job.operators.keys() <= {"Const", "Placeholder", *ENGINE_OPERATORS}
