"""A real gloo job for the tests. Usage: ddp_job.py STEPS [late=RANK] [hang=RANK] [spawn=RANKS]"""

import os
import sys
import time

import torch
import torch.distributed as dist

STEPS = int(sys.argv[1])
OPTIONS = {key: int(value) for key, value in (word.split("=") for word in sys.argv[2:])}


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(0.05 if dist.get_rank() == OPTIONS.get("late") else 0.01)
        return torch.randn(16, 64)


def train(rank, ranks):
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo", init_method=f"file://{os.path.abspath('rendezvous')}", rank=rank, world_size=ranks
    )
    layers = torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters())
    for step, batch in enumerate(torch.utils.data.DataLoader(Samples())):
        if step == 5 and rank == OPTIONS.get("hang"):
            with torch.profiler.record_function("save checkpoint"):
                print("hanging", flush=True)
                time.sleep(3600)
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
    dist.destroy_process_group()
    time.sleep(0.2)  # gloo's threads abort if they outlast Python: PyTorch's issue 190489


if __name__ == "__main__":
    if "spawn" in OPTIONS:
        torch.multiprocessing.spawn(train, (OPTIONS["spawn"],), OPTIONS["spawn"])
    else:
        train(
            *(
                int(os.environ.get(name) or os.environ[f"OMPI_COMM_WORLD_{other}"])
                for name, other in (("RANK", "RANK"), ("WORLD_SIZE", "SIZE"))
            )
        )
