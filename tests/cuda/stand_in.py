"""stand_in.h for Python programs."""

import ctypes

HANGS, UNTIMED, FAILS, BACKWARDS = -1, -2, -3, -4
OLD_KINETO, NEW_KINETO, XLA = range(3)

_library = ctypes.CDLL("libcuda.so.1")
_library.stand_in_stream_time_ns.restype = ctypes.c_int64


def _function(name):
    def call(*arguments):
        converted = (word.encode() if isinstance(word, str) else ctypes.c_int64(word) for word in arguments)
        return getattr(_library, f"stand_in_{name}")(*converted)

    return call


launch, launch_strangely, copy, fill = map(_function, ("launch", "launch_strangely", "copy", "fill"))
synchronize, stream_time_ns, download = map(_function, ("synchronize", "stream_time_ns", "download"))
start_profiler, stop_profiler = map(_function, ("start_profiler", "stop_profiler"))
begin_capture, end_capture, launch_graph = map(_function, ("begin_capture", "end_capture", "launch_graph"))
