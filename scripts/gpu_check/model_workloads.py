"""Programs with whole models. They need a real GPU."""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import distributed, nn


def _transformer() -> Callable[[int, int], float]:
    """Of GPT-2's smallest size. Gives what takes one training step, and gives its milliseconds."""
    layer = nn.TransformerEncoderLayer(768, 12, 3072, 0.0, "gelu", batch_first=True, norm_first=True)
    layers = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(50304, 768), layers, nn.Linear(768, 50304)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(batch: int, length: int) -> float:
        start = time.perf_counter()
        tokens = torch.randint(50304, (batch, length), device="cuda")
        with torch.autocast("cuda", torch.bfloat16):
            loss: Any = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return (time.perf_counter() - start) * 1e3

    return step


def transformer_in_turns() -> object:
    """Each line of its input asks for some steps, and is answered with their median."""
    step = _transformer()
    for line in sys.stdin:
        batch, length, steps = map(int, line.split())
        print(statistics.median(step(batch, length) for _ in range(steps)), flush=True)
    return None


def transformer_twice() -> object:
    """Gives torch.profiler's count and nanoseconds of each kernel, in five steps after the first ten."""
    step = _transformer()
    for _ in range(10):
        step(16, 1024)
    with torch.profiler.profile() as profile:
        for _ in range(5):
            step(16, 1024)
    return {
        row.key: [row.count, row.self_device_time_total * 1e3]
        for row in profile.key_averages()
        if row.device_type.name == "CUDA"
        and not row.is_user_annotation
        and not row.key.startswith(("Memcpy", "Memset"))
    }


def transformer_changed() -> object:
    """Twelve steps that prepare their batch for 20 ms, and twelve that do so for 5."""
    step = _transformer()
    for seconds in [0.02] * 12 + [0.005] * 12:
        with torch.profiler.record_function("prepare"):
            time.sleep(seconds)
        step(16, 1024)
    return None


def large_product() -> object:
    """Gives the FLOPs a second of a product of two square matrices, by CUDA events."""
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    matrix.mm(matrix)
    start.record()
    for _ in range(20):
        matrix.mm(matrix)
    end.record()
    torch.cuda.synchronize()
    return 20 * 2 * 8192**3 / start.elapsed_time(end) * 1e3


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(1024), nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)
        )

    def forward(self, batch: torch.Tensor) -> Any:
        return (batch + self.layers(batch)).square().mean()


def compiled(mode: str) -> object:
    model = _Block().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    forward, batch = torch.compile(model, mode=mode), torch.randn(4096, 1024, device="cuda")
    for _ in range(12):
        forward(batch).backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    return None


def captured_steps(replays: str) -> object:
    model, batch = _Block().cuda(), torch.randn(64, 1024, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
        for _ in range(3):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    for _ in range(int(replays)):
        graph.replay()
    torch.cuda.synchronize()
    return None


def _rank(rank: int, directory: str) -> None:
    # NCCL lets two ranks share a GPU only if it takes them for two hosts.
    os.environ.update(NCCL_HOSTID=f"host-{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    distributed.init_process_group("nccl", f"file://{directory}/store", rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(nn.Linear(512, 512).cuda())
    optimizer, total = torch.optim.SGD(model.parameters()), torch.zeros(1024, device="cuda")
    distributed.all_reduce(total)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        distributed.all_reduce(total)
    for _ in range(12):
        with torch.profiler.record_function("prepare"):
            time.sleep(0.1 * rank)
        model(torch.randn(64, 512, device="cuda")).sum().backward()
        graph.replay()
        distributed.all_reduce(total)
        torch.cuda.synchronize()
        optimizer.step()
    del graph
    distributed.destroy_process_group()


def two_ranks() -> object:
    """Each step has three collectives: DDP's, one that a graph replays, and a plain one. Rank 1 is late."""
    with tempfile.TemporaryDirectory() as directory:
        processes: Any = torch.multiprocessing
        processes.spawn(_rank, (directory,), nprocs=2)
    return None
