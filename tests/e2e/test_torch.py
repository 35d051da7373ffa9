"""Unmodified PyTorch scripts under `opscope run`."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest
from conftest import ROOT

TRAINING = """
import gc, torch
from torch.utils.data import DataLoader, TensorDataset

def train(workers=0, epochs=1):
    torch.manual_seed(0)
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2)
    optimizer = torch.optim.AdamW(model.parameters())
    loader = DataLoader(TensorDataset(torch.randn(10, 16, 32)), batch_size=2, num_workers=workers)
    for _ in range(epochs):
        for (batch,) in loader:
            with torch.profiler.record_function("forward"):
                loss = model(batch).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(loss.item().hex())
    gc.collect()
"""


def rows_of(opscope, *flags):
    return opscope.json("ops", "trace", *flags)["rows"]


def counts_of(opscope, *kinds):
    return {row["name"]: row["count"] for row in rows_of(opscope) if row["kind"] in kinds}


def shapes_of(opscope, name):
    return {row["shape"]: row["count"] for row in rows_of(opscope, "--by", "shape") if row["name"] == name}


def test_counts_equal_torch_profilers_and_losses_an_unprofiled_runs(opscope, tmp_path):
    plain = subprocess.check_output([sys.executable, "-c", TRAINING + "train()"], text=True)
    assert len(set(plain.split())) == 5
    assert opscope.run_python(TRAINING + "train()").stdout == plain

    profiled = (
        "with torch.profiler.profile(record_shapes=True) as p: train()\np.export_chrome_trace('p.json')"
    )
    subprocess.run([sys.executable, "-c", TRAINING + profiled], cwd=tmp_path, check=True, capture_output=True)
    events = json.loads((tmp_path / "p.json").read_text())["traceEvents"]
    theirs = Counter(event["name"] for event in events if event.get("cat") in ("cpu_op", "user_annotation"))
    assert theirs.total() > 10_000
    assert counts_of(opscope, "op", "user", "data") == theirs

    def by_shape(trace):
        rows = opscope.json("ops", trace, "--by", "shape")["rows"]
        return {(row["name"], row["shape"]): row["count"] for row in rows if "[" in row["shape"]}

    def without_lists(rows):
        return {key: count for key, count in rows.items() if key[0] not in ("aten::cat", "aten::stack")}

    assert without_lists(by_shape("trace")) == without_lists(by_shape("p.json"))


def test_steps_waits_ranges_and_collections(opscope):
    opscope.run_python(TRAINING + "train()")
    steps = opscope.json("steps", "trace")["rows"]
    assert [(step["step"], step["warmup"]) for step in steps] == [(at, at == 0) for at in range(5)]
    assert all(step["data_ns"] > 0 and step["compute_ns"] > 0 for step in steps)
    assert list(counts_of(opscope, "data").values()) == [6]
    assert counts_of(opscope, "user")["forward"] == 5
    assert counts_of(opscope, "python")["garbage collection, generation 2"] >= 1


def test_data_workers_leave_a_complete_trace_of_one_rank(opscope, tmp_path):
    opscope.run_python(TRAINING + "train(workers=2, epochs=3)")
    summary = opscope.json("summary", "trace")
    assert [(rank["rank"], rank["steps"]) for rank in summary["ranks"]] == [(0, 15)]
    assert summary["quality"]["complete"]
    assert shapes_of(opscope, "aten::stack")["(float32[16,32], float32[16,32]), float32[2,16,32]"] == 15
    assert list(tmp_path.glob("trace/*.pool")) == []


def test_every_thread_and_every_shape_even_past_the_caches(opscope):
    opscope.run_python("""
import threading, torch
def work(first):
    for size in range(first, 12000, 2):
        torch.empty(size, dtype=torch.int8).neg_()
threads = [threading.Thread(target=work, args=(first,)) for first in (0, 1)]
for thread in threads: thread.start()
for thread in threads: thread.join()
for dtype in (torch.bfloat16, torch.float64, torch.float64):
    torch.zeros(2, 3, dtype=dtype).neg_()
torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]).neg_()
""")
    shapes = shapes_of(opscope, "aten::neg_")
    assert [shapes[f"int8[{size}]"] for size in range(12000)] == [1] * 12000
    assert (shapes["bfloat16[2,3]"], shapes["float64[2,3]"], shapes["float32[-1]"]) == (1, 2, 1)


def test_an_operator_that_takes_a_removed_ones_place_has_its_own_name(opscope):
    opscope.run_python("""
import torch
for number in range(100, 140):
    library = torch.library.Library("passing", "FRAGMENT")
    library.define(f"operator_{number}(Tensor x) -> Tensor")
    library.impl(f"operator_{number}", lambda x: x + 1, "CPU")
    for _ in range(2): getattr(torch.ops.passing, f"operator_{number}")(torch.ones(2))
    library._destroy()
""")
    counts = counts_of(opscope, "op")
    assert [counts.get(f"passing::operator_{number}") for number in range(100, 140)] == [2] * 40


def test_lists_of_tensors_of_any_length(opscope):
    opscope.run_python("""
import torch
for length in (1, 2, 3, 16, 17, 40):
    for first in (1, 1, 2):
        torch.cat([torch.ones(first), *(torch.ones(3) for _ in range(length - 1))])
tensors = [torch.ones(2) for _ in range(40)]
torch._foreach_addcmul_(tensors, tensors, tensors)
torch.ones(2, 3)[:, torch.tensor([0])]
""")
    expected = {}
    for length in (1, 2, 3, 16, 17, 40):
        rest = ", float32[3]" * (min(length, 16) - 1) + (f", +{length - 16} more" if length > 16 else "")
        expected |= {f"(float32[1]{rest})": 2, f"(float32[2]{rest})": 1}
    assert shapes_of(opscope, "aten::cat") == expected
    forty = "(" + "float32[2], " * 16 + "+24 more)"
    assert shapes_of(opscope, "aten::_foreach_addcmul_") == {", ".join([forty] * 3): 1}
    assert shapes_of(opscope, "aten::index") == {"float32[2,3], ([], int64[1])": 1}


def test_no_code_of_the_programs_is_run_and_other_import_hooks_still_work(opscope):
    script = """
import sys
class AsksTheOthers:
    def find_spec(self, name, path, target=None):
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        return next(filter(None, specs), None) if name == "torch" else None
sys.meta_path.insert(1, AsksTheOthers())
import torch
calls = []
class Wrapper(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        calls.append(str(func))
        return {"aten.dim.default": 1, "aten.size.default": (3,)}.get(str(func), torch.ones(1))
torch.neg(torch.Tensor._make_wrapper_subclass(Wrapper, (3,), dispatch_sizes_strides_policy="sizes"))
print(calls)
"""
    assert opscope.run_python(script).stdout == subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )
    assert "float32[3]" in shapes_of(opscope, "aten::neg")


def test_the_first_step_begins_at_the_import_and_stays_out_of_the_summarys_scopes(opscope):
    done = opscope.run_python(
        TRAINING + "import time\nwith torch.profiler.record_function('load'): time.sleep(1)\ntrain()"
    )
    assert opscope.json("steps", "trace")["rows"][0]["host_ns"] >= 1e9
    assert "after warm-up" in done.stderr and " load " not in done.stderr


def test_the_example_runs_to_its_end(opscope):
    opscope("run", "-o", "trace", "--", sys.executable, ROOT / "examples/train_digits.py")
    assert opscope.json("summary", "trace")["ranks"][0]["steps"] == 150


def test_a_killed_script_shows_what_it_was_in(opscope):
    script = (
        TRAINING + "train()\nimport os\nwith torch.profiler.record_function('save'): os.kill(os.getpid(), 9)"
    )
    opscope.run_python(script, status=-signal.SIGKILL)
    assert [row["name"] for row in rows_of(opscope) if row["unfinished"]] == ["save"]
    assert len(opscope.json("steps", "trace")["rows"]) == 5


def test_ranks_that_start_at_once_share_one_build(opscope, tmp_path):
    (tmp_path / "ranks.py").write_text("""
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=int(os.environ["WHO"]), world_size=3)
for _ in range(4): dist.all_reduce(torch.ones(8))
dist.destroy_process_group()
time.sleep(0.2)  # gloo's threads abort if they outlast Python: PyTorch's issue 190489
""")
    launch = f"for who in 2 0 1; do WHO=$who {sys.executable} ranks.py & done; wait"
    env = {"OPSCOPE_CACHE_DIR": str(tmp_path / "cache"), "GLOO_SOCKET_IFNAME": "lo"}
    done = opscope("run", "-o", "trace", "--", "sh", "-c", launch, env=env)
    assert done.stderr.count("building the adapter") == 2 and done.stderr.count("(collectives)") == 1
    for rank in range(3):
        rows = {row["name"]: (row["kind"], row["count"]) for row in rows_of(opscope, "--rank", rank)}
        assert rows["gloo:all_reduce"] == ("communication", 4)


@pytest.mark.parametrize(("compiler", "cause"), [("absent-c++", "no C++ compiler"), ("false", "not compile")])
def test_with_no_compiler_steps_and_waits_are_still_recorded(opscope, tmp_path, compiler, cause):
    env = {"OPSCOPE_CACHE_DIR": str(tmp_path / "cache"), "CXX": compiler}
    assert opscope.run_python(TRAINING + "train()", env=env).stderr.count(cause) == 1
    steps = opscope.json("steps", "trace")["rows"]
    assert len(steps) == 5 and all(step["data_ns"] > 0 for step in steps)
    assert counts_of(opscope, "op") == {}


def test_a_prepared_cache_serves_a_machine_with_no_compiler(opscope, tmp_path):
    opscope("prepare", "--python", sys.executable, env={"OPSCOPE_CACHE_DIR": str(tmp_path / "made")})
    env = {"OPSCOPE_CACHE_DIR": str((tmp_path / "made").rename(tmp_path / "copied")), "CXX": "absent-c++"}
    opscope.run_python("import torch; torch.ones(2).neg()", env=env)
    assert counts_of(opscope, "op")["aten::neg"] == 1
