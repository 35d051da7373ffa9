"""XPlane files, against JAX's own reader and the tables published with them."""

import csv
import subprocess
import sys
from collections import Counter

import pytest

JAX_PROGRAM = """
import jax
import jax.numpy as jnp

update = jax.jit(lambda w, x: w - 0.1 * jax.grad(lambda w: jnp.tanh(x @ w).sum())(w))
weights, inputs = jnp.ones((256, 256)), jnp.ones((64, 256))
with jax.profiler.trace("trace", create_perfetto_trace=True):
    for step in range(5, 8):
        with jax.profiler.StepTraceAnnotation("train", step_num=step), jax.profiler.TraceAnnotation("update"):
            weights = update(weights, inputs).block_until_ready()
"""


def events_by_jax(path):
    """(plane, line, event) as JAX's reader gives them."""
    profiler = pytest.importorskip("jax.profiler", reason="jax is not installed")
    for plane in profiler.ProfileData.from_file(str(path)).planes:
        for line in plane.lines:
            for event in line.events:
                yield plane.name, line.name, event


@pytest.mark.frameworks
def test_current_jax_matches_its_own_reader(opscope, tmp_path):
    pytest.importorskip("jax", reason="jax is not installed")
    subprocess.run([sys.executable, "-c", JAX_PROGRAM], cwd=tmp_path, check=True, timeout=600)
    (path,) = tmp_path.glob("trace/plugins/profile/*/*.xplane.pb")
    counts, times_ns, operators = Counter(), Counter(), set()
    for _, _, event in events_by_jax(path):
        counts[event.name] += 1
        times_ns[event.name] += event.duration_ns
        if "hlo_op" in dict(event.stats):
            operators.add(event.name)

    # The directory also has the same events as Chrome traces.
    answer = opscope.json("ops", "trace")
    assert answer["quality"]["complete"]
    assert answer["quality"]["skipped"] == 0
    found = {row["name"]: row for row in answer["rows"]}
    assert operators == {name for name, row in found.items() if row["kind"] == "op"} != set()
    for name in operators:
        assert found[name]["count"] == counts[name]
        # An operator that another thread finishes lasts beyond its event.
        assert found[name]["total_ns"] >= times_ns[name]
    assert (found["update"]["count"], found["update"]["total_ns"]) == (3, times_ns["update"])
    assert any(row["kind"] == "compile" for row in found.values())

    steps = opscope.json("steps", "trace")["rows"]
    assert [step["step"] for step in steps] == [5, 6, 7]
    assert sum(step["duration_ns"] for step in steps) == times_ns["train"]
    assert all(step["compute_ns"] > 0 for step in steps)


def test_gpu_kernels_match_the_published_table(opscope, shared_traces):
    trace = shared_traces / "jax-xplane/tl_mi300_conv_legacy"
    with (trace / "reference/kernel_launchers_summary.csv").open(newline="") as file:
        expected = {
            row["name"]: (int(row["Count"]), round(float(row["total_direct_kernel_time_sum"]) * 1000))
            for row in csv.DictReader(file)
        }
    rows = opscope.json("tasks", trace)["rows"]
    assert {
        row["name"]: (row["count"], row["total_ns"]) for row in rows if row["class"] == "compute"
    } == expected
    assert opscope.json("ops", trace)["unlaunched_device_ns"] == 0


@pytest.mark.frameworks
def test_tpu_transfers_match_the_profilers_own_line(opscope, shared_traces):
    (path,) = (shared_traces / "tensorflow/xprof_tpu_inference").glob("*.xplane.pb")
    spans = sorted(
        (event.start_ns, event.end_ns)
        for plane, line, event in events_by_jax(path)
        if (plane, line) == ("/device:TPU:0", "Async XLA Ops")
    )
    covered_ns = reached_ns = 0
    for start_ns, end_ns in spans:
        covered_ns += max(end_ns - max(start_ns, reached_ns), 0)
        reached_ns = max(reached_ns, end_ns)
    device = opscope.json("summary", path)["ranks"][0]["devices"][0]
    assert device["memory_ns"] == pytest.approx(covered_ns, rel=1e-7)
    assert opscope.json("ops", path)["unlaunched_device_ns"] == 0
