"""What opscope adds to a step of JAX, ONNX Runtime, OpenVINO and llama.cpp, beside each one's own profiler.

Usage: runtimes_cost.py OPSCOPE LLAMA_PREFIX
"""

import contextlib
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import measure

LAYERS, WIDTH, ROUNDS, SECONDS = 50, 128, 5, 1.0


def load(name: str) -> Any:
    return importlib.import_module(name)


def jax_step(stack: contextlib.ExitStack, profile: str) -> Callable[[], object]:
    jax = load("jax")

    @jax.jit  # type: ignore[misc]
    def chain(value: Any) -> Any:
        for _ in range(LAYERS):
            value = jax.numpy.tanh(value @ value)
        return value

    given = jax.numpy.zeros((WIDTH, WIDTH))
    chain(given).block_until_ready()
    if profile:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        stack.enter_context(jax.profiler.trace(profile, profiler_options=options))
    return lambda: chain(given).block_until_ready()


def onnxruntime_step(stack: contextlib.ExitStack, profile: str) -> Callable[[], object]:
    runtime = load("onnxruntime")
    nodes = " ".join(f"p{at} = MatMul(v{at}, v{at}) v{at + 1} = Tanh(p{at})" for at in range(LAYERS))
    tensor = f"float[{WIDTH}, {WIDTH}]"
    text = (
        f'<ir_version: 8, opset_import: ["" : 17]> chain ({tensor} v0) => ({tensor} v{LAYERS}) {{ {nodes} }}'
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, bool(profile)
    options.profile_file_prefix = profile
    session = runtime.InferenceSession(load("onnx.parser").parse_model(text).SerializeToString(), options)
    stack.callback(session.end_profiling)
    given = {"v0": load("numpy").zeros((WIDTH, WIDTH), "float32")}
    return lambda: session.run(None, given)


def openvino_step(_stack: contextlib.ExitStack, profile: str) -> Callable[[], object]:
    openvino, ops = load("openvino"), load("openvino.opset13")
    given = load("numpy").zeros((WIDTH, WIDTH), "float32")
    value = first = ops.parameter(given.shape, given.dtype)
    for _ in range(LAYERS):
        value = ops.softmax(ops.matmul(value, value, False, False), 1)
    options = {"PERF_COUNT": bool(profile), "INFERENCE_NUM_THREADS": 1}
    request = (
        openvino.Core().compile_model(openvino.Model([value], [first]), "CPU", options).create_infer_request()
    )
    return lambda: (request.infer([given]), request.profiling_info if profile else None)


STEPS = {"jax": jax_step, "onnxruntime": onnxruntime_step, "openvino": openvino_step}


def time_steps(runtime: str, profile: str) -> None:
    """Prints the mean step, with its share of the time to write a profile."""
    with contextlib.ExitStack() as stack:
        step = STEPS[runtime](stack, profile)
        for _ in range(8):
            step()
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < SECONDS:
            step()
            count += 1
    print((time.perf_counter() - start) / count)


def compare(title: str, ways: dict[str, list[Any]], seconds_in: Callable[[str], float]) -> None:
    rounds = [
        {way: seconds_in(measure.run(*command)[1]) for way, command in ways.items()} for _ in range(ROUNDS)
    ]
    cells = []
    for way in list(ways)[1:]:
        ratios = sorted(own[way] / own["alone"] for own in rounds)
        cells.append(f"{way} {statistics.median(ratios):.2f} x ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    print(
        f"{title:12} {1e3 * statistics.median(own['alone'] for own in rounds):5.2f} ms",
        *cells,
        sep="  ",
        flush=True,
    )


def main(opscope: str, llama: Path, scratch: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    run = [opscope, "run", "-q", "--overwrite", "--stacks", "off", "-o", scratch / "trace"]
    for runtime in STEPS:
        job = [sys.executable, __file__, "--step", runtime]
        ways: dict[str, list[Any]] = {
            "alone": [*job, ""],
            "opscope": [*run, "--", *job, ""],
            "its profiler": [*job, scratch / runtime],
        }
        if runtime == "jax":
            ways["opscope, every step in detail"] = [*run, "--detail-every", "1", "--", *job, ""]
        compare(runtime, ways, float)
    model = scratch / "tiny.gguf"
    measure.run(sys.executable, Path(__file__).parents[1] / "tests/e2e/tiny_llama.py", model, "256", "8")
    tokens = [llama / "bin/llama-bench", "-m", model, "-p", "0", "-n", "128", "-t", "1", "-o", "json"]
    compare(
        "llama.cpp",
        {"alone": tokens, "opscope": [*run, "--", *tokens]},
        lambda text: 1 / json.loads(text)[0]["avg_ts"],
    )


if __name__ == "__main__":
    if sys.argv[1] == "--step":
        time_steps(sys.argv[2], sys.argv[3])
    else:
        with tempfile.TemporaryDirectory() as directory:
            main(sys.argv[1], Path(sys.argv[2]), Path(directory))
