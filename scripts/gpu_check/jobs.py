"""What the workloads share. The first argument of the process names the module that stands for the GPU."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

device: Any = importlib.import_module(f"{sys.argv[1]}_device")


def first_tensor() -> torch.Tensor:
    """CUDA has started, and the kernel is loaded, by the time that this returns."""
    tensor = torch.ones(256, device=device.NAME)
    tensor.neg_()
    device.synchronize()
    return tensor


def small_model() -> torch.nn.Module:
    layers = torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 16)
    return torch.nn.Sequential(*layers).to(device.NAME)


def train_on(batches: Any) -> None:
    model = small_model()
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in batches:
        optimizer.zero_grad()
        model(batch.to(device.NAME)).square().mean().backward()
        optimizer.step()
    device.synchronize()


@contextlib.contextmanager
def recording(directory: str) -> Iterator[None]:
    """What opscope.record() does, for a Python that does not have the package."""
    hooks: Any = importlib.import_module("_opscope_hooks.recording")
    library = hooks.recorder.library()
    connection = hooks.connect(torch)
    connection.prepare(memory=False)
    os.environ.update(OPSCOPE_OUTPUT=directory, OPSCOPE_BACKENDS="cuda")
    client = ctypes.c_uint64()
    if library.opscope_init(None, ctypes.byref(client)) != 0 or library.opscope_start(client, None) != 0:
        sys.exit("opscope did not start")
    yield
    library.opscope_synchronize()
    library.opscope_finalize(ctypes.byref(client))
    connection.rest()


def step_ender() -> Callable[[], object]:
    """Gives what ends a step, and launches nothing."""
    return torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step
