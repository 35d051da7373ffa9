"""A small training job for diff_rates.py. With --slower, the scope `augment` adds a fifth to each step."""

import sys
import time

import torch

torch.set_num_threads(1)
torch.manual_seed(0)
width = 256
layers = [layer for _ in range(6) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
model = torch.nn.Sequential(*layers)
batch = torch.randn(128, width)
extra_share = 0.2 if "--slower" in sys.argv else 0.0

for _ in range(60):
    began = time.perf_counter()
    model(batch).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.01 * parameter.grad
            parameter.grad = None
    with torch.profiler.record_function("augment"):
        until = time.perf_counter() + extra_share * (time.perf_counter() - began)
        while time.perf_counter() < until:
            pass
