"""Jobs whose parts can be made shorter or longer. predict_errors.py runs them.

Usage: torch_jobs.py JOB STEPS SETTINGS...

Each SETTINGS, such as "augment=5,metric=0", is one phase of so many steps. Its numbers are milliseconds, but
for `products` and `item`.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import distributed, nn
from torch.profiler import record_function

Settings = dict[str, float]


def spin(milliseconds: float) -> None:
    end = time.perf_counter() + milliseconds / 1e3
    while time.perf_counter() < end:
        pass


def metric(milliseconds: float) -> None:
    spin(milliseconds)


def decode(milliseconds: float) -> None:
    time.sleep(milliseconds / 1e3)


class Batches(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, count: int, milliseconds: float) -> None:
        self.count, self.milliseconds = count, milliseconds

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> torch.Tensor:
        decode(self.milliseconds)
        return torch.ones(32, 256)


def trainer(model: nn.Module) -> Callable[[torch.Tensor], Any]:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def train(batch: torch.Tensor) -> Any:
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return train


def new_model() -> nn.Module:
    return nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256))


def alone(steps: int, phases: list[Settings]) -> None:
    train, matrices = trainer(new_model()), torch.randn(4, 256, 256)
    for own in phases:
        for batch in torch.utils.data.DataLoader(Batches(steps, own["decode"]), batch_size=None):
            with record_function("augment"):
                spin(own["augment"])
            for _ in range(int(own["products"])):
                torch.bmm(matrices, matrices)
            metric(own["metric"])
            loss = train(batch)
            if own["item"]:
                loss.item()


def workers(steps: int, phases: list[Settings]) -> None:
    train = trainer(new_model())
    for own in phases:
        for batch in torch.utils.data.DataLoader(
            Batches(steps, own["decode"]), batch_size=None, num_workers=1
        ):
            with record_function("model"):
                spin(own["model"])
            train(batch)


def ranks(steps: int, phases: list[Settings]) -> None:
    distributed.init_process_group("gloo")
    train = trainer(nn.parallel.DistributedDataParallel(new_model()))
    name = ("log", "reshuffle")[int(os.environ["RANK"])]
    for own in phases:
        for _ in range(steps):
            with record_function("prepare"):
                time.sleep(own["prepare"] / 1e3)
            with record_function(name):
                time.sleep(own[name] / 1e3)
            train(torch.ones(32, 256))
    distributed.destroy_process_group()
    time.sleep(0.2)  # gloo's threads abort if they outlast Python: PyTorch's issue 190489


if __name__ == "__main__":
    torch.set_num_threads(1)
    given = [dict(pair.split("=") for pair in words.split(",")) for words in sys.argv[3:]]
    job = {"alone": alone, "workers": workers, "ranks": ranks}[sys.argv[1]]
    job(int(sys.argv[2]), [{key: float(value) for key, value in own.items()} for own in given])
