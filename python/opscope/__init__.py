"""A flight recorder and performance analyser for machine-learning programs.

with opscope.record("my-trace") as recording:
    train()
print(recording.open().summary())
"""

from . import _runtime  # before any of the libraries loads
from ._diff import Diff, diff
from ._notebook import load_ipython_extension as load_ipython_extension
from ._reading import Answer, Table, Trace, convert, open
from ._recorder import (
    Error,
    counter,
    instant,
    is_recording,
    keep,
    launch_cost,
    launch_time,
    now_ns,
    scope,
    set_rank,
    set_thread_name,
    stage_cost,
    stage_point,
    stage_reset,
    synchronize,
)
from ._recorder import version as _version
from ._recording import Recording, record
from ._requests import request
from ._steps import next_step, step

__version__ = _version()

# Now, as a torch.profiler that runs unseen would keep the GPU from every later recording.
_runtime.hooks().give_way_to_other_profilers()

__all__ = [
    "Answer",
    "Diff",
    "Error",
    "Recording",
    "Table",
    "Trace",
    "convert",
    "counter",
    "diff",
    "instant",
    "is_recording",
    "keep",
    "launch_cost",
    "launch_time",
    "next_step",
    "now_ns",
    "open",
    "record",
    "request",
    "scope",
    "set_rank",
    "set_thread_name",
    "stage_cost",
    "stage_point",
    "stage_reset",
    "step",
    "synchronize",
]
