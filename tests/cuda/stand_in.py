"""stand_in.h for Python programs."""

import ctypes

HANGS, UNTIMED, FAILS, BACKWARDS = -1, -2, -3, -4
OLD_KINETO, NEW_KINETO, XLA, PROTON = range(4)

# The driver first, as Python then chooses the C++ runtime that its PyTorch needs.
ctypes.CDLL("libcuda.so.1")
_library = ctypes.CDLL("libtorch_stand_in.so")
_library.stand_in_stream_time_ns.restype = ctypes.c_int64


def _function(name):
    def call(*arguments):
        converted = (word.encode() if isinstance(word, str) else ctypes.c_int64(word) for word in arguments)
        return getattr(_library, f"stand_in_{name}")(*converted)

    return call


launch, launch_strangely, copy, fill = map(_function, ("launch", "launch_strangely", "copy", "fill"))
synchronize, stream_time_ns, download = map(_function, ("synchronize", "stream_time_ns", "download"))
start_profiler, stop_profiler, is_subscribed = map(
    _function, ("start_profiler", "stop_profiler", "is_subscribed")
)
begin_capture, end_capture, launch_graph = map(_function, ("begin_capture", "end_capture", "launch_graph"))
