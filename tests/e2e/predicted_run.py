"""What the tests of predictions share."""

import statistics

from conftest import ROOT
from made_run import MadeRun

JOBS = ROOT / "bench/predict/torch_jobs.py"


class Run(MadeRun):
    """With events, waits for one stream, a second thread and a queue that fills."""

    def __init__(self, states_waits=False, **options):
        super().__init__(**options)
        self.states_waits = states_waits

    def call(self, name, until=0, sync=None, **arguments):
        correlation = len(self.events) + 1
        if sync and self.states_waits:
            place = {"ph": "X", "cat": "cuda_sync", "pid": 0, "tid": 0, "ts": self.now, "dur": 1}
            self.events.append({**place, "name": sync, "args": {"correlation": correlation, **arguments}})
        with self.scope(name, "cuda_runtime", correlation=correlation):
            self.now = max(self.now, until) + 2
        return correlation

    def wait_for_stream(self, stream, other):
        record = self.call("cudaEventRecord")
        awaited = {"wait_on_stream": other, "wait_on_cuda_event_record_corr_id": record}
        self.call("cudaStreamWaitEvent", sync="Stream Wait Event", stream=stream, **awaited)
        self._free[stream] = max(self._free.get(stream, 0), self._free.get(other, 0))

    def synchronize_stream(self, stream):
        self.call("cudaStreamSynchronize", self._free.get(stream, 0), "Stream Sync", stream=stream)

    def on_autograds_thread(self, work):
        first = len(self.events)
        with self.scope("autograd::engine::evaluate_function: MmBackward0", "cpu_op"):
            work()
        for event in self.events[first:]:
            event["tid"] = 10 if event["pid"] == 9 else event["tid"]


def median_step(opscope, trace):
    return statistics.median_low(row["duration_ns"] for row in opscope.json("steps", trace)["rows"])


def mean_ns(opscope, name):
    row = opscope.rows("ops", "--steps", "3:")[name]
    return row["total_ns"] / row["count"]
