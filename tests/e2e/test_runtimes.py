"""JAX, ONNX Runtime and OpenVINO under `opscope run`, each against the real package."""

import collections
import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.frameworks
QUIET = {"ORT_DISABLE_TELEMETRY": "1"}

LOOP = """
import hashlib, time

def postprocess():
    until = time.perf_counter() + 0.03
    while time.perf_counter() < until:
        pass

digest = hashlib.sha256()
for index in range(30):
    digest.update(numpy.asarray(infer(index)).tobytes())
    if FAULT:
        postprocess()
print(digest.hexdigest())
"""

JAX = """
import jax, jax.numpy as jnp, numpy

@jax.jit
def train_step(weights, batch):
    loss, gradient = jax.value_and_grad(lambda w: jnp.tanh(batch @ w).sum())(weights)
    return weights - 1e-3 * gradient, loss

weights = numpy.full((256, 256), 0.01, "float32")

def infer(index, rows=256):
    global weights
    weights, loss = train_step(jnp.asarray(weights), numpy.ones((rows, 256), "float32"))
    return float(loss)
"""

ONNX = """
import numpy, onnx.parser, onnxruntime
model = onnx.parser.parse_model('''
    <ir_version: 8, opset_import: ["" : 17]>
    net (float[256, 256] x) => (float[256, 256] y)
    { a = MatMul(x, x)  b = Softmax(a)  y = MatMul(b, x) }''')
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.enable_profiling = "PROFILE" in globals()
session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

def infer(index):
    return session.run(None, {"x": numpy.full((256, 256), index / 99, "float32")})[0]
"""

OPENVINO = """
import numpy, openvino, openvino.opset13 as ops
image = ops.parameter([1, 16, 64, 64], numpy.float32)
weights = ops.constant(numpy.ones((16, 16, 3, 3), numpy.float32))
scores = ops.softmax(ops.convolution(image, weights, [1, 1], [1, 1], [1, 1], [1, 1], name="stem"), 1)
request = openvino.Core().compile_model(openvino.Model([scores], [image]), "CPU").create_infer_request()

def infer(index):
    return request.infer([numpy.full((1, 16, 64, 64), index / 99, "float32")])[0]
"""

RUNTIMES = {"jax": JAX, "onnxruntime": ONNX, "openvino": OPENVINO}


def record(opscope, runtime, rest, *flags, first=""):
    pytest.importorskip(runtime, reason=f"{runtime} is not installed")
    (opscope.directory / "job.py").write_text(first + RUNTIMES[runtime] + rest)
    return opscope("run", "-o", "trace", *flags, "--", sys.executable, "job.py", env=QUIET)


def labels_of(opscope):
    return collections.Counter(row["label"] for row in opscope.json("steps", "trace")["rows"])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_steps_results_and_a_planted_fault(opscope, runtime):
    printed = record(opscope, runtime, LOOP, first="FAULT = True").stdout
    plain = subprocess.run(
        [sys.executable, "job.py"],
        cwd=opscope.directory,
        env=os.environ | QUIET,
        capture_output=True,
        text=True,
        check=True,
    )
    assert printed == plain.stdout
    assert list(labels_of(opscope).values()) == [30]
    finding = opscope.json("summary", "trace")["findings"][0]
    assert (finding["id"], finding["source"]["function"]) == ("host-code", "postprocess")


def test_jax_names_the_function_that_it_compiles_again(opscope):
    record(opscope, "jax", "\nfor index in range(24): infer(index, 100 + index // 6)")
    finding = opscope.json("summary", "trace")["findings"][0]
    assert (finding["id"], finding["source"]["function"]) == ("recompilation", "train_step")
    assert opscope.rows("ops")["jax: compile train_step"]["count"] == 4


def test_jax_has_operators_in_some_steps_and_keeps_its_functions_as_they_are(opscope):
    rest = """
import traceback
for index in range(20): infer(index)
try: train_step(1.0, "text")
except TypeError: print("opscope_hooks" in traceback.format_exc())
print(type(train_step).__name__, train_step._cache_size())
print(jax.jit(lambda x: train_step(x, x)[1])(jnp.zeros((2, 2))))
"""
    assert record(opscope, "jax", rest).stdout.split() == ["False", "PjitFunction", "1", "0.0"]
    detailed = [row["step"] for row in opscope.json("steps", "trace")["rows"] if row["detailed"]]
    assert detailed[:3] == [1, 2, 3] and len(detailed) < 10
    assert any("fusion" in name or "dot" in name for name in opscope.rows("ops", "--steps", "1:2"))


def test_light_mode_chooses_the_steps_that_have_jaxs_operators(opscope):
    record(opscope, "jax", "\nfor index in range(20): infer(index)", "--detail-every", "5")
    assert [row["step"] for row in opscope.json("steps", "trace")["rows"] if row["detailed"]] == [
        4,
        9,
        14,
        19,
    ]
    assert 4 in [
        row["count"] for name, row in opscope.rows("ops").items() if "fusion" in name or "dot" in name
    ]


def test_host_work_that_jax_hides_is_not_blamed(opscope):
    rest = """
import time
def prepare():
    until = time.perf_counter() + 0.01
    while time.perf_counter() < until: pass
weights, batch = jnp.zeros((1200, 1200)), jnp.ones((1200, 1200))
for index in range(25):
    weights, loss = train_step(weights, batch)
    prepare()
    loss.block_until_ready()
"""
    record(opscope, "jax", rest)
    assert "host-code" not in [finding["id"] for finding in opscope.json("summary", "trace")["findings"]]
    assert opscope.rows("ops")["train_step (beside Python)"]["count"] > 10


def test_a_call_that_ends_unseen_behind_python_still_bounds_the_gain(opscope):
    rest = """
import statistics, time
def prepare(seconds):
    time.sleep(seconds)
weights, batch = jnp.zeros((1000, 1000)), jnp.ones((1000, 1000))
lengths = []
for index in range(40):
    start = time.perf_counter()
    weights, loss = train_step(weights, batch)
    if index >= 15: prepare(4 * statistics.median(lengths))
    loss.block_until_ready()
    if index < 15: lengths.append(time.perf_counter() - start)
"""
    record(opscope, "jax", rest)
    call_ns = opscope.rows("ops", "--steps", "15:")["train_step (beside Python)"]["p50_ns"]

    def whatif(change):
        return opscope.json("whatif", "trace", "--steps", "15:", "--scale", change)

    assert whatif("prepare=0")["predicted_ns"] == pytest.approx(call_ns, rel=0.25)
    for hidden in ("train_step=0.5", "class:compute=0.5"):
        assert whatif(hidden)["gain_ns"] < 0.25 * call_ns


def test_a_faster_call_gains_where_numpy_waits_for_it(opscope):
    rest = """
weights, batch = jnp.zeros((1000, 1000)), jnp.ones((1000, 1000))
for index in range(40):
    weights, loss = train_step(weights, batch)
    numpy.asarray(loss)
"""
    record(opscope, "jax", rest)
    answer = opscope.json("whatif", "trace", "--scale", "train_step=0.5")
    assert answer["predicted_ns"] < 0.85 * answer["measured_ns"]


def test_jaxs_own_profiler_gets_all_its_operators(opscope):
    rest = """
infer(0)
with jax.profiler.trace("own"):
    for index in range(5): infer(index)
infer(0)
"""
    record(opscope, "jax", rest)
    counts = {name: row["count"] for name, row in opscope.rows("ops", trace="own").items()}
    assert counts["PjitFunction(train_step)"] >= 5 and 5 in [
        count for name, count in counts.items() if "fusion" in name
    ]
    assert labels_of(opscope) == {"train_step": 7}


def test_onnx_runtimes_second_run_has_its_nodes(opscope):
    record(
        opscope,
        "onnxruntime",
        LOOP + "assert not options.enable_profiling and not session.get_session_options().enable_profiling",
        first="FAULT = False",
    )
    assert labels_of(opscope) == {"net": 30}
    rows = {(row["name"], row["shape"]): row for row in opscope.json("ops", "trace", "--by", "shape")["rows"]}
    assert rows["MatMul", "float32[256,256], float32[256,256]"]["count"] == 2
    assert [row["step"] for row in opscope.json("steps", "trace")["rows"] if row["detailed"]] == [1]
    assert rows["Softmax", "float32[256,256]"]["min_ns"] > 0


def test_onnx_runtime_falls_back_and_pickles_as_it_does_alone(opscope):
    rest = """
import pickle
from onnxruntime import datasets
other = onnxruntime.InferenceSession(datasets.get_example("sigmoid.onnx"), providers=[None, {"a": 1}])
assert pickle.loads(pickle.dumps(type(other).run)) is type(other).run
try: onnxruntime.InferenceSession(datasets.get_example("sigmoid.onnx"), ["CPUExecutionProvider"])
except TypeError: print("They are no options.")
"""
    said = record(opscope, "onnxruntime", rest, first="FAULT = False").stdout
    assert "Falling back" in said and "They are no options." in said


def test_onnx_runtimes_own_profile_is_whole(opscope):
    done = record(
        opscope, "onnxruntime", LOOP + "print(session.end_profiling())", first="FAULT = PROFILE = False"
    )
    events = json.loads((opscope.directory / done.stdout.split()[-1]).read_text())
    assert sum(event["name"].endswith("_kernel_time") for event in events) == 90
    assert labels_of(opscope) == {"net": 30} and "Ignoring" not in done.stderr


def test_onnx_runtime_runs_in_a_child_that_is_forked_during_a_run(opscope):
    rest = """
import os, signal, threading
entered, forked = threading.Event(), threading.Event()
class Inputs(dict):
    def keys(self):
        entered.set(), forked.wait()
        return super().keys()
thread = threading.Thread(target=session.run, args=(None, Inputs(x=numpy.ones((256, 256), "float32"))))
thread.start(), entered.wait()
if os.fork() == 0:
    signal.alarm(20)
    infer(0), os._exit(0)
forked.set(), thread.join()
print(os.wait()[1])
"""
    assert record(opscope, "onnxruntime", rest).stdout == "0\n"


def test_onnx_models_with_loops_and_namesakes_and_odd_classes(opscope):
    rest = """
import resource
looping = onnx.parser.parse_model('''
    <ir_version: 8, opset_import: ["" : 17]>
    net (int64 turns, float[2] x) => (float[2] y) {
      y = Loop(turns, , x) <body = turn (int64 at, bool go, float[2] a) => (bool on, float[2] b)
                                   { on = Identity(go)  b = Neg(a) }> }''')
class Unhashable(onnxruntime.InferenceSession):
    __hash__ = None
other = Unhashable(looping.SerializeToString(), providers=["CPUExecutionProvider"])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for _ in range(3): other.run(None, {"turns": numpy.array(20000), "x": numpy.ones(2, "float32")})
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
infer(0)
"""
    assert int(record(opscope, "onnxruntime", rest).stdout) < 20_000
    assert labels_of(opscope) == {"net#2": 3, "net": 1}


def test_jax_tells_namesakes_apart_and_ends_the_steps_of_threads(opscope):
    rest = """
import threading
functions = [jax.jit(lambda x: x + 1), jax.jit(lambda x: x @ x)]
for function in functions:
    for _ in range(6):
        thread = threading.Thread(target=lambda: function(weights).block_until_ready())
        thread.start(), thread.join()
"""
    record(opscope, "jax", rest)
    assert labels_of(opscope) == {"<lambda>": 6, "<lambda>#2": 6}
    assert "recompilation" not in [finding["id"] for finding in opscope.json("summary", "trace")["findings"]]


def test_openvinos_nodes_have_their_types_and_names(opscope):
    record(opscope, "openvino", LOOP, first="FAULT = False")
    rows = opscope.rows("ops")
    assert [(rows[name]["kind"], rows[name]["count"]) for name in ("Convolution", "stem")] == [
        ("op", 30),
        ("module", 30),
    ]


def test_doctor_says_what_is_hooked(opscope):
    rows = {row["name"]: row for row in opscope.json("doctor", "--python", sys.executable, env=QUIET)["rows"]}
    for runtime in ("jax", "onnxruntime"):
        assert rows[runtime]["finding"] == f"{pytest.importorskip(runtime).__version__} is hooked"
