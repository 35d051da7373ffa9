"""Traces for the tests of exports and the report: one as PyTorch's profiler writes it, and recordings."""

import json
import sys

from conftest import BUILD, ROOT, STAND_IN_FLAGS

ODD_NAMES = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "<!-- <script>",
    "say \"hi\", \\ 'you'",
    "=1+1",
    "a;b c",
    "/*DATA*/ ${x} `y`",
    "__proto__",
    "名前 😀",
]
STEP_US = 1000
WITH_PACKAGE = {"PYTHONPATH": str(BUILD / "python")}


class KinetoRank:
    """Times are in microseconds. Every rank has the same process, thread and correlation ids."""

    def __init__(self, ahead_us):
        self.ahead_us, self.events, self.launches = ahead_us, [], 0

    def add(self, phase, name, at, place=(41, 41), **members):
        event = {"ph": phase, "name": name, "pid": place[0], "tid": place[1], "ts": at + self.ahead_us}
        self.events.append(event | members)

    def scope(self, category, name, at, length, **arguments):
        self.add("X", name, at, cat=category, dur=length, args=arguments)

    def launch(self, op, at, task, start, length, stream=7, category="kernel", **arguments):
        self.launches += 1
        self.scope("cpu_op", op, at, 30, **{"Input Dims": [[8, 16]], "Input type": ["float"]})
        self.scope("cuda_runtime", "cudaLaunchKernel", at + 10, 10, correlation=self.launches)
        arguments |= {"correlation": self.launches, "device": 0, "stream": stream}
        self.add("X", task, start, (0, stream), cat=category, dur=length, args=arguments)

    def allocate(self, at, size, total):
        arguments = {"Device Type": 1, "Device Id": 0, "Addr": 4096, "Bytes": size, "Total Allocated": total}
        self.add("i", "[memory]", at, cat="cpu_instant_event", s="t", args=arguments)


def write_gpu_job(directory, ranks=1, steps=6, slow_step=None, gemm_us=200, names=()):
    """Each rank's clock is a second ahead of the one before, and the last rank's `gemm` is the longest.

    A step has four tasks, of which `gemm` and `overlap` share a stream and some time.
    """
    directory.mkdir()
    for rank in range(ranks):
        made = KinetoRank(1_000_000 * (rank + 1))
        at = 0
        for step in range(steps):
            wait = 2000 if step == slow_step else 0
            made.scope("user_annotation", f"ProfilerStep#{step}", at, STEP_US + wait)
            made.scope("user_annotation", "enumerate(DataLoader)#__next__", at + 5, 40 + wait)
            at += wait
            made.launch("aten::copy_", at + 50, "Memcpy HtoD", at + 80, 20, 8, "gpu_memcpy", bytes=4096)
            made.scope("python_function", "nn.Module: Net_0", at + 95, 100)
            gemm = gemm_us + (200 if 0 < rank == ranks - 1 else 0)
            made.launch("aten::mm", at + 100, "gemm", at + 130, gemm + 0.125)
            made.launch("aten::relu", at + 150, "overlap", at + 300, 60)
            made.allocate(at + 105, 1 << 20, 3 << 20)
            made.allocate(at + 190, -1 << 20, 2 << 20)
            collective = {"Collective name": "allreduce", "Process Group Name": "0", "Seq": step}
            start = 200 + gemm
            made.launch(
                "c10d::allreduce_", at + 200, "ncclKernel_AllReduce", at + start, 950 - start, 9, **collective
            )
            made.add("C", "loss", at + 900, args={"value": 1 / (step + 1)})
            made.add("i", "checkpoint", at + 910, s="t")
            for place, name in enumerate(names):
                made.scope("user_annotation", name, at + 250 + 60 * place, 50)
            at += STEP_US
        trace = {
            "schemaVersion": 1,
            "deviceProperties": [{"id": 0, "name": "Made GPU"}],
            "distributedInfo": {"rank": rank, "world_size": ranks},
            "baseTimeNanoseconds": 1_700_000_000_000_000_001,
            "traceEvents": made.events,
        }
        (directory / f"rank-{rank}.json").write_text(json.dumps(trace))
    return directory.name


def record_script(opscope, script, *flags, **options):
    """Records a script that has imported opscope."""
    opscope.run_python(f"import opscope\n{script}", "-q", *flags, env=WITH_PACKAGE, **options)
    return "trace"


def record_training(opscope, ranks=1, stacks="on"):
    """PyTorch on the CPU, with layers, shapes and memory."""
    command = [sys.executable, ROOT / "tests/e2e/ddp_job.py", 8, f"spawn={ranks}"]
    flags = ["--report", "run.html", "--memory", "on", "--stacks", stacks]
    opscope("run", "-q", "-o", "trace", *flags, "--", *command, env={"GLOO_SOCKET_IFNAME": "lo"})
    return "trace"


def record_long_gpu_run(opscope, compile_program, stand_in):
    """Some 30,000 events, with a scope around them all, two threads, and a device far behind the host."""
    body = """
        OPSCOPE_SCOPE("epoch");
        for (int step = 0; step < 12; ++step) {
          opscope::Step scope{step};
          OPSCOPE_SCOPE("forward");
          for (int i = 0; i < 600; ++i) {
            OPSCOPE_SCOPE("layer");
            stand_in_launch(i % 2 ? "gemm" : "relu", 9000, 7 + i % 2);
            if (i % 100 == 0) opscope::counter("queue", i);
          }
          std::thread([] { OPSCOPE_SCOPE("upload"); stand_in_copy(4096, 50'000, 9); }).join();
          stand_in_synchronize();
          usleep(20'000);
        }"""
    program = compile_program(body, flags=STAND_IN_FLAGS, more_headers=["stand_in.h"])
    opscope("run", "-q", "-o", "trace", "--", program, env=stand_in)
    return "trace"
