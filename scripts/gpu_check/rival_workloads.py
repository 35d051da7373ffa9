"""Programs that use another profiler. Each profile gives counts that are the higher, the more it saw."""

from __future__ import annotations

import contextlib
import gzip
import importlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jobs import device, first_tensor, recording, step_ender

Counts = dict[str, int]


@contextlib.contextmanager
def _proton(counts: Counts) -> Iterator[None]:
    proton = importlib.import_module("triton.profiler")

    def kernels(node: Any) -> int:
        own = node["metrics"].get("count", 0) if device.NEG_KERNEL in node["frame"]["name"] else 0
        return int(own) + sum(map(kernels, node["children"]))

    with tempfile.TemporaryDirectory() as directory:
        proton.start(f"{directory}/profile")
        yield
        device.synchronize()
        proton.finalize()
        counts["kernels"] = kernels(json.loads(Path(directory, "profile.hatchet").read_text())[0])


@contextlib.contextmanager
def _jax(counts: Counts) -> Iterator[None]:
    jax = importlib.import_module("jax")
    double, vector = jax.jit(lambda values: values * 2), jax.numpy.ones(1000)
    double(vector).block_until_ready()
    with tempfile.TemporaryDirectory() as directory:
        with jax.profiler.trace(directory):
            double(vector).block_until_ready()
            yield
            device.synchronize()
        trace = json.loads(gzip.decompress(next(Path(directory).rglob("*.trace.json.gz")).read_bytes()))
    kernels = [event["args"] for event in trace["traceEvents"] if "kernel_details" in event.get("args", {})]
    counts.update(kernels=len(kernels), named=sum("hlo_op" in kernel for kernel in kernels))


def profiled(rival: str) -> object:
    profile = {"torch": device.torch_profiler, "proton": _proton, "jax": _jax}[rival]
    end_step, tensor = step_ender(), first_tensor()
    profiles: list[Counts] = []

    def steps(count: int) -> None:
        for _ in range(count):
            for _ in range(50):
                tensor.neg_()
            device.synchronize()
            end_step()

    steps(4)
    for _ in range(2):
        profiles.append({})
        with profile(profiles[-1]):
            steps(3)
        steps(7)
    return profiles


def profiled_first() -> object:
    """As a program that imports opscope, and starts CUDA inside a profile before it records anything."""
    importlib.import_module("_opscope_hooks").give_way_to_other_profilers()
    counts: Counts = {}
    with device.torch_profiler(counts):
        tensor = first_tensor()
        for _ in range(98):
            tensor.neg_()
    with recording("trace"):
        for _ in range(200):
            tensor.neg_()
    return counts["kernels"]
