"""A pretend PyTorch job with exact times, written as PyTorch's profiler would write it. Times are in µs."""

import contextlib
import json

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
MS = 1000


class MadeRun:
    """One host thread, and one device that runs a task once it is launched and its stream is free."""

    def __init__(self, rank=0, ranks=1):
        self.now = 1_000_000
        self.events = []
        self._job = {"rank": rank, "world_size": ranks}
        self._free = {}
        self._allocated = 0

    def work(self, duration):
        self.now += duration

    @contextlib.contextmanager
    def scope(self, name, category="user_annotation", **arguments):
        event = {"ph": "X", "cat": category, "name": name, "pid": 9, "tid": 9, "ts": self.now}
        self.events.append(event)
        yield
        event.update(dur=self.now - event["ts"], args=arguments)

    def step(self, index):
        return self.scope(f"ProfilerStep#{index}")

    def layer(self, name):
        return self.scope(f"nn.Module: {name}", "python_function")

    def spend(self, name, duration, category="user_annotation"):
        with self.scope(name, category):
            self.work(duration)

    def op(self, name, duration):
        self.spend(name, duration, "cpu_op")

    def launch(self, name, duration, category="kernel", stream=7, after=0, **arguments):
        """Gives the task's end. It does not start before `after`."""
        correlation = len(self.events) + 1
        with self.scope("cudaLaunchKernel", "cuda_runtime", correlation=correlation):
            self.work(5)
        start = max(self.now, self._free.get(stream, 0), after)
        self._free[stream] = start + duration
        arguments.update(correlation=correlation, device=0, stream=stream)
        place = {"pid": 0, "tid": stream, "ts": start, "dur": duration}
        self.events.append({"ph": "X", "cat": category, "name": name, **place, "args": arguments})
        return start + duration

    def device_op(self, name, task, duration, host=10):
        with self.scope(name, "cpu_op"):
            self.work(host)
            return self.launch(task, duration)

    def synchronize(self):
        with self.scope("cudaStreamSynchronize", "cuda_runtime"):
            self.now = max([self.now, *self._free.values()]) + 2

    def allocate(self, size, address=None):
        """A release has a size below 0. Without an address, the event is one of 2021."""
        self._allocated += size
        arguments = {"Device Type": 1, "Device Id": 0, "Bytes": size}
        if address is not None:
            arguments.update({"Addr": address, "Total Allocated": self._allocated})
        self.work(1)
        place = {"pid": 9, "tid": 9, "ts": self.now}
        self.events.append({"ph": "i", "s": "t", "name": "[memory]", **place, "args": arguments})
        self.work(1)

    def write(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            json.dumps({"schemaVersion": 1, "distributedInfo": self._job, "traceEvents": self.events})
        )
        return path
