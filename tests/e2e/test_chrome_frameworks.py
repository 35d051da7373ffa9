"""Fresh traces from each framework's own profiler, against that framework's own figures."""

import json
from collections import Counter

import pytest


def rows_by_name(opscope, trace, *options):
    return {row["name"]: row for row in opscope.json("ops", trace, *options)["rows"]}


def shapes_of(opscope, trace, name):
    return {
        row["shape"] for row in opscope.json("ops", trace, "--by", "shape")["rows"] if row["name"] == name
    }


def test_pytorch(opscope, tmp_path):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batches = iter(torch.utils.data.DataLoader(torch.ones(64, 16), batch_size=8))
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
    with torch.profiler.profile(schedule=schedule, record_shapes=True, profile_memory=True) as profile:
        for _ in range(4):
            with torch.profiler.record_function("forward"):
                loss = model(next(batches)).sum()
            loss.backward()
            optimizer.step()
            profile.step()
    trace = tmp_path / "trace.json"
    profile.export_chrome_trace(str(trace))

    theirs = {row.key: row for row in profile.key_averages()}
    ours = rows_by_name(opscope, trace)
    for name in ("aten::addmm", "aten::mm", "aten::relu", "AddmmBackward0", "forward"):
        assert ours[name]["count"] == theirs[name].count
        assert ours[name]["total_ns"] == pytest.approx(theirs[name].cpu_time_total * 1000, abs=20)
        assert ours[name]["self_ns"] == pytest.approx(theirs[name].self_cpu_time_total * 1000, abs=100)
    assert "float32[32], float32[8,16], float32[16,32]" in shapes_of(opscope, trace, "aten::addmm")

    steps = opscope.json("steps", trace)["rows"]
    assert [row["step"] for row in steps] == [1, 2, 3]
    step_ns = theirs["ProfilerStep*"].cpu_time_total * 1000
    assert sum(row["duration_ns"] for row in steps) == pytest.approx(step_ns, abs=20)
    [loader] = [row for name, row in theirs.items() if name.startswith("enumerate(DataLoader)")]
    assert sum(row["data_ns"] for row in steps) == pytest.approx(loader.cpu_time_total * 1000, abs=20)


@pytest.mark.frameworks
def test_onnx_runtime(opscope, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="onnxruntime is not installed")
    parser = pytest.importorskip("onnx.parser", reason="onnx is not installed")
    numpy = pytest.importorskip("numpy")
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        graph (float[64, 64] x) => (float[64, 64] y)
        { a = MatMul(x, x)  b = Softmax(a)  y = MatMul(b, x) }""")
    options = runtime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "profile")
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    for _ in range(5):
        session.run(None, {"x": numpy.ones((64, 64), "float32")})
    trace = tmp_path / session.end_profiling()

    # ONNX Runtime prints no table. Its profiling tool sums the kernel times by operator type, as here.
    events = json.loads(trace.read_text())
    theirs_ns = Counter()
    for event in events:
        if event["name"].endswith("_kernel_time"):
            theirs_ns[event["args"]["op_name"]] += event["dur"] * 1000
    ours = {name: row for name, row in rows_by_name(opscope, trace).items() if row["kind"] == "op"}
    assert {name: row["total_ns"] for name, row in ours.items()} == theirs_ns
    assert (ours["MatMul"]["count"], ours["Softmax"]["count"]) == (10, 5)
    assert shapes_of(opscope, trace, "MatMul") == {"float32[64,64], float32[64,64]"}
    assert [row["step"] for row in opscope.json("steps", trace)["rows"]] == [0, 1, 2, 3, 4]


@pytest.mark.frameworks
def test_paddle(opscope, tmp_path):
    paddle = pytest.importorskip("paddle", reason="paddlepaddle is not installed")
    model = paddle.nn.Sequential(paddle.nn.Linear(16, 16), paddle.nn.ReLU())
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())
    profiler = paddle.profiler.Profiler(targets=[paddle.profiler.ProfilerTarget.CPU], on_trace_ready=id)
    with profiler:
        for _ in range(3):
            model(paddle.ones([8, 16])).mean().backward()
            optimizer.step()
            profiler.step()
    trace = tmp_path / "trace.json"
    profiler.export(str(trace))

    result = profiler.profiler_result
    table = paddle.profiler.profiler_statistic.StatisticData(result.get_data(), result.get_extra_info())
    ours = rows_by_name(opscope, trace)
    assert len(table.event_summary.items) > 5
    for name, theirs in table.event_summary.items.items():
        assert (ours[name]["kind"], ours[name]["count"]) == ("op", theirs.call)
        assert ours[name]["total_ns"] == pytest.approx(theirs.cpu_time, rel=1e-6, abs=theirs.call)
    assert [row["step"] for row in opscope.json("steps", trace)["rows"]] == [0, 1, 2, 3]


@pytest.mark.frameworks
def test_jax_json_agrees_with_its_xplane(opscope, tmp_path):
    jax = pytest.importorskip("jax", reason="jax is not installed")
    work = jax.jit(lambda x: (x @ x).sum())
    matrix = jax.numpy.ones((256, 256))
    work(matrix).block_until_ready()
    with jax.profiler.trace(str(tmp_path)):
        for step in range(3):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                work(matrix).block_until_ready()
    [trace] = tmp_path.rglob("*.trace.json.gz")
    [xplane] = tmp_path.rglob("*.xplane.pb")

    def operators(path):
        return {
            name: row["count"] for name, row in rows_by_name(opscope, path).items() if row["kind"] == "op"
        }

    assert operators(trace) == operators(xplane) != {}
    ours, theirs = (opscope.json("steps", path)["rows"] for path in (trace, xplane))
    assert [row["step"] for row in ours] == [0, 1, 2]
    assert [row["duration_ns"] for row in ours] == pytest.approx(
        [row["duration_ns"] for row in theirs], abs=2
    )
