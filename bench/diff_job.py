"""A small training job for diff_rates.py. With --slower, the scope `augment` adds a fifth to each step."""

import sys
import time

import torch


def train(slower: bool) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    width = 256
    layers = [layer for _ in range(6) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers)
    # Without an optimizer, a step would be the forward pass alone.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(128, width)
    extra_s = 0.0
    for _ in range(41):
        with torch.profiler.record_function("augment"):
            until = time.perf_counter() + extra_s
            while (began := time.perf_counter()) < until:
                pass
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        extra_s = 0.2 * (time.perf_counter() - began) if slower else 0.0


if __name__ == "__main__":
    train("--slower" in sys.argv)
