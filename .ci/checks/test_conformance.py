"""ONNX's conformance suite, as it is and with the inputs as constants."""

from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from conformance_data import RANDOM, list_cases, passes_checker, read_inputs, run_model
from conftest import run_optimize

from tools.bench.models import count_operators, find_difference


def make_inputs_constant(model, inputs):
    for name, message, _ in inputs:
        message.name = name
        model.graph.initializer.append(message)
    del model.graph.input[:]
    model.ir_version = max(model.ir_version, 4)


def check_case(case, directory, constant_inputs):
    """Returns an error message or None, and whether all nodes folded (None if it was not run)."""
    model = onnx.load(case / "model.onnx")
    inputs = list(read_inputs(case, model))
    if constant_inputs:
        if not all(isinstance(message, onnx.TensorProto) for _, message, _ in inputs):
            return None, None
        make_inputs_constant(model, inputs)
    feeds = {} if constant_inputs else {name: value for name, _, value in inputs}
    source, result = (
        directory / f"{case.parent.name}-{case.name}{end}.onnx" for end in ("", "-out")
    )
    onnx.save(model, source)
    completed = run_optimize(source, result, "--no-verify")
    if completed.returncode:
        return f"rejected: {completed.stderr}", None
    if not passes_checker(result) and passes_checker(source):
        return "fails the checker", None
    expected = run_model(source, feeds)
    if expected is None:
        return None, None
    actual = run_model(result, feeds)
    if actual is None:
        return "does not run", None
    problem = (
        None if any(word in case.name for word in RANDOM) else find_difference(actual, expected)
    )
    return problem, not count_operators(result)


@pytest.mark.parametrize("constant_inputs", [False, True], ids=["plain", "constant"])
def test_conformance(constant_inputs, tmp_path):
    cases = list_cases()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda case: check_case(case, tmp_path, constant_inputs), cases))
    assert {case.name: v[0] for case, v in zip(cases, results, strict=True) if v[0]} == {}
    folded = [v[1] for v in results if v[1] is not None]
    print(f"{len(cases)} models, {len(folded)} run, {sum(folded)} fold away")
    assert not constant_inputs or sum(folded) >= 0.88 * len(folded)
