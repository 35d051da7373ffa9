"""Three ranks under gloo that go wrong in several ways, each in a group of its own, and dump after each.

Usage: hung_job.py DIRECTORY
"""

import contextlib
import datetime
import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

RANKS = 3


def healthy(rank, group):
    dist.all_reduce(torch.ones(4), group=group)


def absent(rank, group):
    if rank != 1:
        dist.all_reduce(torch.ones(4), group=group)


def absent_after_a_send(rank, group):
    if rank < 2:
        (dist.recv if rank else dist.send)(torch.ones(1), 1 - rank, group=group)
    absent(rank, group)


def waits_in_a_receive(rank, group):
    if rank > 0:
        (dist.recv if rank == 1 else dist.send)(torch.ones(1), 3 - rank, group=group)
    healthy(rank, group)
    if rank == 0:
        healthy(rank, group)
    elif rank == 1:
        dist.irecv(torch.ones(1), 2, group=group).wait(datetime.timedelta(seconds=1))


def other_operation(rank, group):
    if rank == 2:
        dist.broadcast(torch.ones(4), 0, group=group)
    else:
        dist.all_reduce(torch.ones(4), group=group)


def run(rank, directory, faults):
    dist.init_process_group(
        "gloo", init_method=f"file://{directory}/store{len(faults)}", rank=rank, world_size=RANKS
    )
    recorder = torch._C._distributed_c10d
    for fault in faults:
        group = dist.new_group()
        dist.barrier(group)
        if fault is not healthy:
            group.set_timeout(datetime.timedelta(seconds=1))
        with contextlib.suppress(RuntimeError):
            fault(rank, group)
        # gloo's own thread notes the end of a call, some time after the call has returned or failed.
        while not all(entry["retired"] for entry in json.loads(recorder._dump_fr_trace_json())["entries"]):
            time.sleep(0.01)
        for form, dump in (("pickle", recorder._dump_fr_trace()), ("json", recorder._dump_fr_trace_json())):
            place = directory / fault.__name__ / form
            place.mkdir(parents=True, exist_ok=True)
            (place / f"trace_{rank}").write_bytes(dump)
        dist.barrier()


def launch(*faults):
    """Each dump also has the faults before it."""
    children = []
    for rank in range(RANKS):
        if (child := os.fork()) == 0:
            run(rank, Path(sys.argv[1]), faults)
            os._exit(0)
        children.append(child)
    return any(os.waitpid(child, 0)[1] for child in children)


if __name__ == "__main__":
    sys.exit(launch(healthy, absent, other_operation, absent_after_a_send) or launch(waits_in_a_receive))
