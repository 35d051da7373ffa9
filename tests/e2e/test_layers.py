"""Layers, steps, FLOPs, compiling and memory in real PyTorch programs."""

import json
import subprocess
import sys

import pytest

MODEL = """
import time, torch
from torch import nn
torch.set_num_threads(1)

class Slow(torch.autograd.Function):
    forward = staticmethod(lambda context, x, seconds: (setattr(context, "seconds", seconds), x.clone())[1])
    backward = staticmethod(lambda context, gradient: (time.sleep(context.seconds), (gradient, None))[1])

class Block(nn.Module):
    def __init__(self, seconds=0.0):
        super().__init__()
        self.linear, self.seconds = nn.Linear(8, 8), seconds
    def forward(self, x):
        return Slow.apply(self.linear(x), self.seconds)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block(0.05), Block()])
        self.head = nn.Linear(8, 1)
    def forward(self, x):
        for block in self.blocks:
            x = nn.ReLU()(block(x))
        return self.head(x)

x = torch.ones(4, 8)
"""


def layers_of(opscope, trace="trace"):
    return opscope.rows("ops", "--by", "module", trace=trace)


def steps_of(opscope, *flags):
    return opscope.json("steps", "trace", *flags)["rows"]


def counts_by_step(opscope, name):
    return [
        opscope.rows("ops", "--steps", row["step"]).get(name, {}).get("count", 0) for row in steps_of(opscope)
    ]


def test_layers_are_in_the_order_of_their_calls_though_another_thread_runs_backward(opscope):
    opscope.run_python(
        """
import threading, torch
model = torch.nn.Sequential(*[torch.nn.Linear(4, 4) for _ in range(5)])
optimizer = torch.optim.SGD(model.parameters())
for _ in range(5):
    thread = threading.Thread(target=model(torch.ones(2, 4)).sum().backward)
    thread.start()
    thread.join()
    optimizer.step()
"""
    )
    assert list(layers_of(opscope)) == ["Sequential", *(f"Sequential.{at}" for at in range(5))]


def test_the_tree_and_each_backward_operator_under_its_layer(opscope):
    opscope.run_python(
        MODEL
        + """
net = Net()
optimizer = torch.optim.SGD(net.parameters())
target, one = x[:, :1], torch.ones(())
for _ in range(3):
    time.sleep(0.02)
    nn.MSELoss()(net(x), target).backward(one)
    time.sleep(0.01)
    optimizer.step()
"""
    )
    layers = layers_of(opscope)
    assert [(name, row["type"], row["depth"], row["count"]) for name, row in layers.items()] == [
        ("Net", "", 0, 3),
        ("Net.blocks", "", 1, 0),
        *(
            row
            for at in range(3)
            for row in [(f"Net.blocks.{at}", "Block", 2, 3), (f"Net.blocks.{at}.linear", "Linear", 3, 3)]
        ),
        ("Net.ReLU", "ReLU", 1, 9),
        ("Net.head", "Linear", 1, 3),
        ("MSELoss", "", 0, 3),
    ]
    slow = [name for name, row in layers.items() if row["backward_ns"] >= 150_000_000]
    assert slow == ["Net", "Net.blocks", "Net.blocks.1"]
    assert all(row["backward_ns"] > 0 and row["forward_ns"] > 0 for row in layers.values())
    assert layers["Net"]["total_ns"] == sum(
        row["self_ns"] for name, row in layers.items() if name.startswith("Net")
    )
    # The forward product, and those for the two gradients; the first layer's input needs none.
    assert [layers[f"Net.blocks.{at}.linear"]["flops"] for at in (0, 1)] == [3 * 2 * 512, 3 * 3 * 512]
    answer = opscope.json("ops", "trace", "--by", "module")
    assert answer["no_layer"]["backward_ns"] == 0 and answer["layer_operator_ns"] == answer["operator_ns"] > 0
    for step in steps_of(opscope):
        assert step["interval_ns"] >= 20e6 and step["forward_backward_ns"] >= 50e6 and step["tail_ns"] >= 10e6


def test_a_checkpoint_two_models_of_one_class_and_a_part_that_ran_alone_first(opscope):
    opscope.run_python(
        MODEL
        + """
from torch.utils.checkpoint import checkpoint
first, second = Net(), Net()
with torch.no_grad():
    first.head(x)
    first(x), second(x)
checkpoint(second.blocks[0], x.requires_grad_(), use_reentrant=True).sum().backward()
"""
    )
    layers = layers_of(opscope)
    assert [layers[name]["count"] for name in ("Net.head", "Net#2.head", "Net#2.blocks.0.linear")] == [
        2,
        1,
        2,
    ]
    assert layers["Net#2.blocks.0.linear"]["backward_ns"] > 0 and layers["Net"]["backward_ns"] == 0


def test_gradient_accumulation_and_evaluation(opscope):
    opscope.run_python(
        MODEL
        + """
net = Block()
optimizer = torch.optim.SGD(net.parameters())
with torch.no_grad(): net(x)
for _ in range(3):
    for _ in range(4): net(x).sum().backward()
    optimizer.step()
with torch.no_grad(): net(x)
"""
    )
    assert counts_by_step(opscope, "Block") == [5, 4, 4]


@pytest.mark.parametrize("critic_steps", [1, 3])
def test_several_optimizers_make_one_step(opscope, critic_steps):
    opscope.run_python(
        MODEL
        + f"""
critic, generator = (torch.optim.Adam(Block().parameters()) for _ in range(2))
for _ in range(4):
    for _ in range({critic_steps}): critic.step()
    torch.eye(2)
    generator.step()
"""
    )
    assert (
        counts_by_step(opscope, "Optimizer.step#Adam.step")
        == [1] * (critic_steps - 1) + [2] + [critic_steps + 1] * 3
    )


def test_a_new_optimizer_for_each_fold(opscope):
    opscope.run_python(
        MODEL
        + """
for fold in range(2):
    optimizer = torch.optim.SGD(Block().parameters())
    for _ in range(3): optimizer.step()
"""
    )
    assert counts_by_step(opscope, "Optimizer.step#SGD.step") == [1] * 6


def test_with_no_optimizer_each_outermost_call_is_a_step(opscope):
    opscope.run_python(
        MODEL
        + """
net = Net()
for _ in range(2):
    with torch.profiler.record_function("request"):
        for _ in range(2): nn.Softmax(0)(net(x))
"""
    )
    assert [(step["step"], step["label"], step["warmup"]) for step in steps_of(opscope)] == [
        (at, "Net", at == 0) for at in range(4)
    ]
    assert [step["label"] for step in steps_of(opscope, "--step-scope", "request")] == ["request"] * 2
    assert len(steps_of(opscope, "--step-scope", "Net")) == 4


def test_layers_with_no_parameters_are_steps_where_there_are_no_others(opscope):
    opscope.run_python(MODEL + "for _ in range(3): nn.Sequential(nn.ReLU())(x)")
    assert [step["label"] for step in steps_of(opscope)] == ["Sequential"] * 3


def test_a_window_of_steps(opscope):
    script = (
        MODEL
        + """
net = Block()
optimizer = torch.optim.SGD(net.parameters())
for _ in range(9):
    net(x).sum().backward()
    optimizer.step()
"""
    )
    opscope.run_python(script, "--skip-steps", 3, "--record-steps", 2)
    assert [(step["step"], step["warmup"]) for step in steps_of(opscope)] == [(3, False), (4, False)]
    assert [
        opscope.rows("ops")[name]["count"] for name in ("Block", "aten::addmm", "Optimizer.step#SGD.step")
    ] == [2, 2, 2]
    assert opscope.json("ops", "trace")["quality"]["complete"]


WORK = """
import torch
import torch.nn.functional as F
def work():
    new = lambda *sizes: torch.randn(*sizes, requires_grad=True)
    results = [
        F.linear(new(3, 5, 7), new(11, 7), new(11)), new(4, 6) @ new(6, 9), torch.baddbmm(new(2, 3, 5),
            new(2, 3, 4), new(2, 4, 5)),
        F.conv2d(torch.randn(2, 6, 17, 13), new(8, 6, 3, 3), stride=2, padding=1),
        F.conv1d(new(2, 4, 30), new(6, 4, 5), dilation=2), F.conv_transpose2d(new(1, 4, 5, 5), new(4, 3, 2,
            2), stride=2),
    ]
    sum(result.sum() for result in results).backward()
def attend():
    F.scaled_dot_product_attention(*(torch.randn(2, 3, length, 16, requires_grad=True) for length in (8, 10,
        10))).sum().backward()
"""


def test_flops_equal_pytorchs_own_count_here_and_in_its_profilers_trace(opscope, tmp_path):
    theirs = (
        WORK
        + """
from torch.utils.flop_counter import FlopCounterMode
with FlopCounterMode(display=False) as counter: work()
print(counter.get_total_flops())
with torch.profiler.profile(record_shapes=True) as profile: work(), attend()
profile.export_chrome_trace("theirs.json")
"""
    )
    counted = int(subprocess.check_output([sys.executable, "-c", theirs], cwd=tmp_path))
    opscope.run_python(WORK + "work(), attend()")
    for trace in ("trace", "theirs.json"):
        rows = opscope.rows("ops", trace=trace)
        names = ("addmm", "mm", "bmm", "baddbmm", "convolution", "convolution_backward")
        assert sum(rows[f"aten::{name}"]["flops"] for name in names) == counted
        attention = rows["aten::scaled_dot_product_attention"]
        assert attention["flops"] == 2 * 2 * (2 * 3 * 8 * 10 * 16)
        assert attention["flops_per_second"] == pytest.approx(
            attention["flops"] / attention["total_ns"] * 1e9
        )
        assert (
            rows["aten::_scaled_dot_product_flash_attention_for_cpu_backward"]["flops"]
            == 2.5 * attention["flops"]
        )
        assert rows["aten::randn"]["flops"] is None


COMPILED = """
import json, torch
from torch import nn
from torch._dynamo.utils import counters
class Breaks(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.ReLU()) for _ in range(12))
    def forward(self, x):
        for part in self.parts:
            torch._dynamo.graph_break()
            x = part(x)
        return x
graphs = []
def backend(graph, inputs):
    graphs.append(len(graph.graph.nodes))
    return graph.forward
whole = torch.compile(nn.TransformerEncoderLayer(8, 2, 16), backend=backend, fullgraph=True, dynamic=False)
broken = torch.compile(Breaks(), backend=backend)
in_place = Breaks()
in_place.compile(backend=backend)
optimizer = torch.optim.SGD(whole.parameters())
for rows in (4, 4, 4, 6):
    for model in (whole, broken, in_place): model(torch.ones(rows, 8)).sum().backward()
    optimizer.step()
print(json.dumps([graphs, dict(counters["frames"]), sum(counters["graph_break"].values())]))
"""


def test_torch_compile_gets_no_more_graphs_breaks_or_recompilations(opscope):
    plain = json.loads(subprocess.check_output([sys.executable, "-c", COMPILED]))
    assert len(plain[0]) >= 2
    assert json.loads(opscope.run_python(COMPILED).stdout) == plain
    compiling = [name for name, row in opscope.rows("ops").items() if row["kind"] == "compile"]
    assert {"torch.compile: compile frame 0", "torch.compile: recompile frame 0"} <= set(compiling)
    assert layers_of(opscope)["TransformerEncoderLayer"]["count"] == 4 and len(steps_of(opscope)) == 4


def test_nor_does_it_in_light_mode_or_with_ranges_in_the_graph(opscope):
    script = COMPILED.replace("x = part(x)", "with torch.profiler.record_function('part'): x = part(x)")
    plain = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert json.loads(opscope.run_python(script, "--detail-every", 2).stdout) == plain
    assert [step["detailed"] for step in steps_of(opscope)] == [False, True, False, True]


def test_the_fused_inference_path_stays_on(opscope):
    opscope.run_python("""
import torch
with torch.no_grad(): torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()(torch.ones(1, 4, 8))
""")
    assert "aten::_transformer_encoder_layer_fwd" in opscope.rows("ops")


LEAKY = """
import torch
from torch import nn
class Keeper(nn.Linear):
    kept = []
    def forward(self, x):
        y = super().forward(x)
        if LEAKS: self.kept.append(y.detach().clone())
        return y
class Spike(nn.Module):
    def forward(self, x):
        torch.zeros(1 << 22)
        return x
def train():
    net = nn.Sequential(nn.Linear(64, 64), Keeper(64, 256), Spike())
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(8):
        optimizer.zero_grad()
        net(torch.ones(32, 64)).sum().backward()
        optimizer.step()
        if PROFILE: PROFILE.step()
"""


def test_a_leak_and_the_peak_are_traced_to_their_layers(opscope, tmp_path):
    opscope.run_python(LEAKY + "LEAKS, PROFILE = True, None\ntrain()", "--memory", "on")
    profiled = """
LEAKS = True
with torch.profiler.profile(profile_memory=True, with_stack=True,
    schedule=lambda step: torch.profiler.ProfilerAction.RECORD) as PROFILE: train()
PROFILE.export_chrome_trace("theirs.json")
"""
    subprocess.run([sys.executable, "-c", LEAKY + profiled], cwd=tmp_path, check=True, capture_output=True)
    for trace, keeper, spike in (
        ("trace", "Sequential.1", "Sequential.2"),
        ("theirs.json", "Sequential_0.Keeper_0", "Sequential_0.Spike_0"),
    ):
        [use] = opscope.json("memory", trace)["rows"]
        assert (use["device"], use["peak_layer"], use["peak_op"], use["peak_step"]) == (
            None,
            spike,
            "aten::zeros",
            7,
        )
        assert (use["holders"][0]["layer"], use["holders"][0]["bytes"]) == (spike, 16 << 20)
        assert sum(holder["bytes"] for holder in use["holders"]) + use["earlier_bytes"] == use["peak_bytes"]
        assert [(row["layer"], row["op"], row["bytes_per_step"]) for row in use["growing"]] == [
            (keeper, "aten::clone", 32 * 256 * 4)
        ]
        assert [step["growth_bytes"] for step in use["steps"][2:8]] == [32 * 256 * 4] * 6
    assert opscope.json("memory", "trace", "--steps", "2:4")["rows"][0]["peak_step"] == 3
    assert "Sequential.1" in opscope("memory", "trace").stdout.partition("Growth")[2]


def test_no_leak_is_found_in_its_twin_and_memory_is_an_option(opscope):
    script = LEAKY + "LEAKS, PROFILE = False, None\ntrain()"
    opscope.run_python(script, "--memory", "on")
    [use] = opscope.json("memory", "trace")["rows"]
    assert (use["growing"], use["growth_bytes_per_step"]) == ([], 0)
    assert any(holder["scope"] == "Optimizer.step#Adam.step" for holder in use["holders"])
    opscope.run_python(script, "--overwrite")
    assert "--memory on" in opscope("memory", "trace").stdout


def test_layers_and_memory_of_a_real_gpu_trace(opscope, shared_traces):
    trace = shared_traces / "kineto-cuda/tl_h100_bert"
    layers = layers_of(opscope, trace)
    assert layers["BertLMHeadModel_0"]["device_ns"] == opscope.json("ops", trace)["device_ns"]
    assert layers["BertLMHeadModel_0.BertModel_0.BertEncoder_0.BertLayer_3"]["type"] == "BertLayer"
    assert [row["device"] for row in opscope.json("memory", trace)["rows"]] == [None, 0]


def test_a_layer_that_is_put_in_later_has_its_path(opscope):
    opscope.run_python(MODEL + "net = Net()\nnet(x)\nnet.head = nn.Linear(8, 2)\nnet(x)")
    assert layers_of(opscope)["Net.head"]["count"] == 2
