"""`path`, `whatif` and the findings' gains. The right answer is a made run with the change."""

import collections
import random
import sys

import pytest
from made_run import LOADER, MS, MadeRun
from perfetto_file import PerfettoFile
from predicted_run import JOBS, Run, median_step


def write(opscope, name, step, steps=6, **options):
    run = Run(**options)
    for index in range(steps):
        with run.step(index):
            step(run)
    run.write(opscope.directory / name)
    return name


def check(opscope, step, flags, changed_step, rel=0.005, **options):
    answer = opscope.json("whatif", write(opscope, "before.json", step, **options), *flags.split())
    assert answer["measured_ns"] == median_step(opscope, "before.json")
    assert answer["replayed_ns"] == answer["measured_ns"]
    real_ns = median_step(opscope, write(opscope, "after.json", changed_step, **options))
    assert answer["predicted_ns"] == pytest.approx(real_ns, rel=rel)
    return answer


def training(load=8 * MS, kernel=MS, sync=True, host=10):
    def step(run):
        run.spend(LOADER, load)
        with run.scope("forward"):
            for _ in range(5):
                run.device_op("aten::mm", "gemm", kernel, host)
        run.on_autograds_thread(
            lambda: [run.device_op("aten::mm", "gemm_back", 2 * kernel, host) for _ in range(5)]
        )
        if sync:
            run.synchronize()

    return step


@pytest.mark.parametrize(
    ("before", "flags", "after", "limit"),
    [
        ({}, "--without input", {"load": 0}, "compute"),
        ({}, "--without sync", {"sync": False}, "compute"),
        ({}, "--scale class:compute=0.25", {"kernel": MS / 4}, "data"),
        ({}, "--scale gemm*=0.25 --without sync", {"kernel": MS / 4, "sync": False}, "data"),
        ({}, "--scale enumerate*=2", {"load": 16 * MS}, "data"),
        ({"sync": False}, "--without input", {"load": 0, "sync": False}, "compute"),
        (
            {"kernel": 20, "host": 900, "load": 0},
            "--scale class:compute=0.5",
            {"kernel": 10, "host": 900, "load": 0},
            "op",
        ),
    ],
)
def test_a_prediction_equals_the_run_with_the_change(opscope, before, flags, after, limit):
    assert check(opscope, training(**before), flags, training(**after))["limit"] == limit


def test_without_launches_the_kernels_set_the_pace(opscope):
    trace = write(opscope, "trace.json", training(load=0, kernel=100, host=900))
    assert opscope.json("whatif", trace, "--without", "launch")["predicted_ns"] == pytest.approx(
        1.5e6, rel=0.01
    )


def random_step(seed, factors):
    def step(run):
        chance = random.Random(seed)
        for _ in range(30):
            stream, other = chance.sample([7, 8, 9], 2)
            action, name, length = chance.random(), chance.choice("abc"), chance.randrange(50, 2000)
            if action < 0.1:
                run.synchronize_stream(stream)
            elif action < 0.3:
                run.spend(f"host_{name}", length * factors.get(f"host_{name}", 1))
            else:
                if action < 0.5:
                    run.wait_for_stream(stream, other)
                run.launch(name, length * factors.get(name, 1), stream=stream)
        run.call("cudaDeviceSynchronize", max(run._free.values()))

    return step


@pytest.mark.parametrize("seed", range(12))
def test_stated_waits_give_exact_predictions_for_any_program(opscope, seed):
    factors = {"a": 0.25, "b": 3} if seed % 2 else {"c": 0, "host_*": 0.5}
    flags = " ".join(f"--scale {name}={factor}" for name, factor in factors.items())
    made = {**factors, **{f"host_{name}": factors.get("host_*", 1) for name in "abc"}}
    answer = check(opscope, random_step(seed, {}), flags, random_step(seed, made), states_waits=True)
    waits = next(row for row in answer["dependencies"] if row["type"] == "stream-wait")
    assert waits["inferred"] < waits["count"]
    for by in ("name", "operator", "function", "kind"):
        rows = opscope.json("path", "before.json", "--by", by)["rows"]
        assert sum(row["path_ns"] for row in rows) == sum(
            row["duration_ns"] for row in opscope.json("steps", "before.json")["rows"]
        )


def overlapped(compute):
    def step(run):
        run.launch("gemm", 2 * MS)
        run.wait_for_stream(20, 7)
        run.launch("ncclDevKernel_AllReduce", 6 * MS, stream=20)
        run.launch("gemm_back", compute)
        run.wait_for_stream(7, 20)
        run.launch("adam", MS)
        run.synchronize_stream(7)

    return step


def test_a_hidden_collective_comes_to_light_though_its_waits_are_not_stated(opscope):
    answer = check(opscope, overlapped(10 * MS), "--scale gemm_back=0.1", overlapped(MS))
    assert answer["limit"] == "communication" and "No other rank's part" in answer["message"]
    assert "ncclDevKernel_AllReduce" not in opscope.rows("path", trace="before.json")
    row = opscope.rows("path", trace="after.json")["ncclDevKernel_AllReduce"]
    assert row["path_ns"] == row["inferred_ns"] == 6 * 6_000_000


def test_a_wait_of_jaxs_is_for_the_tasks_though_it_makes_no_call(opscope):
    run = MadeRun()
    for index in range(6):
        with run.step(index):
            run.device_op("train", "fusion", 10 * MS)
            run.op("train (waited for)", 11 * MS)
    run.write(opscope.directory / "jax.json")
    answer = opscope.json("whatif", "jax.json", "--scale", "class:compute=0.5")
    assert answer["gain_ns"] == pytest.approx(5e6, rel=0.02)


def test_a_launch_that_waits_for_room_in_the_queue_is_not_host_work(opscope):
    def queued(kernel):
        ends = [0] * 1000

        def step(run):
            for _ in range(1500):
                first = len(run.events)
                start, run.now = run.now, max(run.now, ends[-1000])
                ends.append(run.launch("gemm", kernel))
                run.events[first].update(ts=start, dur=run.now - start)

        return step

    check(opscope, queued(100), "--scale gemm=0.5", queued(50))


@pytest.mark.parametrize("first", [1, 40])
def test_a_host_that_is_far_ahead_sets_the_pace_of_faster_kernels(opscope, first):
    step = training(load=12 * MS, sync=False)
    trace = write(opscope, "before.json", step, steps=50)
    answer = opscope.json("whatif", trace, "--steps", f"{first}:", "--scale", "class:compute=0.1")
    faster = training(load=12 * MS, kernel=MS / 10, sync=False)
    real_ns = median_step(opscope, write(opscope, "after.json", faster, steps=50))
    assert answer["predicted_ns"] == pytest.approx(real_ns, rel=0.005) and answer["limit"] == "data"


def with_a_producer(model, produce, new_threads=False):
    made = collections.Counter()

    def step(run):
        with run.scope("wait"):
            run.now = max(run.now + 1, made[run])
        start, first = run.now, len(run.events)
        run.spend("produce", produce)
        run.events[first]["tid"] = 100 + (first if new_threads else 0)
        made[run], run.now = run.now, start
        run.spend("model", model)

    return step


@pytest.mark.parametrize("new_threads", [False, True])
@pytest.mark.parametrize(
    ("before", "flags", "after"),
    [
        ((40, 25), "--scale model=0.25", (10, 25)),
        ((40, 25), "--scale produce=2", (40, 50)),
        ((20, 50), "--scale model=0.5", (10, 50)),
        ((20, 50), "--scale produce=0.1", (20, 5)),
    ],
)
def test_a_thread_that_works_for_each_step_can_set_the_pace(opscope, before, flags, after, new_threads):
    steps = [with_a_producer(model * MS, produce * MS, new_threads) for model, produce in (before, after)]
    check(opscope, steps[0], flags, steps[1], steps=9)


def test_a_gain_that_the_median_hides_is_shown_as_the_mean(opscope):
    run = Run()
    for index in range(11):
        with run.step(index):
            run.spend("model", 10 * MS)
            if index % 5 == 4:
                run.spend("save", 55 * MS)
    run.write(opscope.directory / "trace.json")
    answer = opscope.json("whatif", "trace.json", "--scale", "save=0")
    assert (answer["predicted_ns"], answer["mean_ns"], answer["gain_ns"]) == (10e6, 20e6, 10e6)
    text = opscope("whatif", "trace.json", "--scale", "save=0").stdout
    assert "a step, from 20.0 ms: 10.0 ms faster (50.0%)" in text and "no gain" not in text


def test_the_path_has_what_was_waited_for_and_nothing_that_was_hidden(opscope):
    trace = write(opscope, "trace.json", training())
    rows = {name: row["path_ns"] // 6000 for name, row in opscope.rows("path", trace=trace).items()}
    # Only the first launch is exposed.
    assert rows == {
        LOADER: 8000,
        "aten::mm": 10,
        "cudaLaunchKernel": 5,
        "gemm": 5000,
        "gemm_back": 10000,
        "cudaStreamSynchronize": 2,
    }
    assert opscope.rows("path", "--by", "operator", trace=trace)["aten::mm"]["path_ns"] == 6000 * 15015
    assert opscope.rows("path", "--by", "kind", trace=trace)["compute"]["path_ns"] == 6000 * 15000
    assert (
        sum(row["path_ns"] for row in opscope.json("path", trace, "--steps", "2:4")["rows"]) == 2 * 23_017_000
    )


def test_kernels_that_end_while_the_host_loads_the_next_batch_are_on_the_path_only_once(opscope):
    trace = write(opscope, "trace.json", training(load=20 * MS, sync=False))
    assert opscope.rows("path", "--by", "kind", trace=trace)["compute"]["path_ns"] == 15_000_000


def test_a_findings_gain_is_the_replays(opscope):
    trace = write(opscope, "trace.json", training())
    [finding] = [own for own in opscope.json("summary", trace)["findings"] if own["id"] == "input-bound"]
    assert finding["gain_ns"] == opscope.json("whatif", trace, "--without", "input")["gain_ns"] == 8_000_000
    assert "Gain: By a replay, a full cure saves 8.00 ms a step (34.8%)." in opscope("summary", trace).stdout


def test_what_the_dependencies_do_not_explain_is_refused(opscope):
    def step(run):
        run.launch("gemm", MS)
        run.launch("gemm", MS, after=run.now + 9 * MS)
        run.synchronize()

    trace = write(opscope, "trace.json", step)
    answer = opscope.json("whatif", trace, "--scale", "gemm=0.5")
    assert answer["replayed_ns"] < answer["measured_ns"] / 3
    assert answer["predicted_ns"] is None and answer["gain_ns"] is None
    assert "predicts nothing" in answer["message"] and "idle for 7.8" in answer["message"]
    assert opscope.json("path", trace)["rows"][0]["name"] == "(unexplained)"


def test_a_cycle_from_skewed_clocks_is_broken_and_counted(opscope):
    def step(run):
        run.launch("first", 4)
        run.synchronize()
        run.launch("second", 1)
        first, second = (event for event in run.events[-5:] if event["cat"] == "kernel")
        second["ts"] = first["ts"] - 2
        run.spend("rest", 10 * MS)

    run = Run()
    with run.step(0):
        step(run)
    # The stream has run the second before the first, and the host has waited for both before it launched one.
    run.events[3]["name"] = "cudaMemcpy"
    run.events[2]["args"]["correlation"] = run.events[3]["args"]["correlation"] = 99
    run.write(opscope.directory / "trace.json")
    answer = opscope.json("whatif", "trace.json", "--scale", "rest=0.5")
    assert answer["broken_cycles"] == 1 and "1 cycle" in answer["message"]
    assert answer["predicted_ns"] == pytest.approx(5e6, rel=0.01)
    assert opscope.json("path", "trace.json")["path_ns"] == answer["measured_ns"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--scale foward=0.5", "the nearest are 'forward'"),
        ("--scale mm=0.5", "'aten::mm'"),
        ("--scale gemm=-1", "not a number from 0"),
        ("--scale gemm=nan", "not a number from 0"),
        ("--scale gemm=half", "not a number from 0"),
        ("--scale gemm", "NAME=FACTOR"),
        ("--scale class:computing=1", "did you mean compute?"),
        ("--without inputs", "did you mean input?"),
    ],
)
def test_a_wrong_change_is_refused_with_what_is_near(opscope, flags, words):
    trace = write(opscope, "trace.json", training())
    assert words in opscope("whatif", *flags.split(), trace, status=2).stderr


def test_a_recorded_function_is_on_the_path_and_can_be_scaled(opscope):
    settings = "decode=0,augment=10,products=0,metric=60,item=0"
    opscope("run", "-o", "trace", "--", sys.executable, JOBS, "alone", 16, settings)
    path = opscope.json("path", "trace")
    steps = [row for row in opscope.json("steps", "trace")["rows"] if not row["warmup"]]
    assert path["path_ns"] == sum(row["duration_ns"] for row in steps)
    assert (path["rows"][0]["name"], path["rows"][0]["kind"]) == ("spin (torch_jobs.py)", "function")
    # `augment` calls the same function, and stays as it is.
    gain_ns = opscope.json("whatif", "trace", "--scale", "metric=0.5")["gain_ns"]
    assert gain_ns == pytest.approx(path["rows"][0]["path_ns"] / len(steps) / 2, rel=0.1)


def test_a_faster_model_gains_nothing_while_a_real_worker_sets_the_pace(opscope):
    opscope("run", "-o", "trace", "--", sys.executable, JOBS, "workers", 14, "decode=200,model=30")
    faster = opscope.json("whatif", "trace", "--steps", "3:", "--scale", "model=0")
    assert (
        faster["predicted_ns"] == pytest.approx(faster["measured_ns"], rel=0.05) and faster["limit"] == "data"
    )
    halved = opscope.json("whatif", "trace", "--steps", "3:", "--scale", "decode=0.5")
    assert halved["predicted_ns"] == pytest.approx(halved["measured_ns"] / 2, rel=0.1)


@pytest.mark.parametrize(
    "folder", ["kineto-cuda", "kineto-rocm", "kineto-graphs", "kineto-old", "jax-xplane"]
)
def test_paths_of_real_traces_sum_to_their_steps(opscope, shared_traces, folder):
    for trace in sorted((shared_traces / folder).iterdir()):
        path = opscope.json("path", trace)
        steps = [row for row in opscope.json("steps", trace)["rows"] if row["rank"] == path["rank"]]
        counted = [row for row in steps if not row["warmup"]] or steps
        assert not steps or sum(row["path_ns"] for row in path["rows"]) == sum(
            row["duration_ns"] for row in counted
        )


def test_the_perfetto_export_has_the_path_as_a_track(opscope):
    trace = write(opscope, "trace.json", training())
    opscope("export", trace, "--to", "perfetto", "-o", "out.pftrace")
    file = PerfettoFile(opscope.directory / "out.pftrace")
    drawn = collections.Counter()
    for found in file.path:
        drawn[found.name] += found.end - found.start
    assert drawn == {name: row["path_ns"] for name, row in opscope.rows("path", trace=trace).items()}
    assert {file.tracks[found.track].name for found in file.path} == {"critical path"}
