"""Write a PyTorch profiler trace of a given size, for timing the reader."""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

LAYERS = 200
HOST = '"pid": 4242, "tid": 4242'
STREAM = '"pid": 0, "tid": 7'
HEAD = """{
  "schemaVersion": 1,
  "deviceProperties": [{"id": 0, "name": "Generated GPU"}],
  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 1},
  "baseTimeNanoseconds": 1735632360000000000,
  "traceEvents": ["""
TAIL = """
  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0}
  ]
}
"""


def microseconds(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03}"


def event(category: str, name: str, place: str, start_ns: int, duration_ns: int, args: str) -> str:
    return f"""
  {{
    "ph": "X", "cat": "{category}", "name": "{name}", {place},
    "ts": {microseconds(start_ns)}, "dur": {microseconds(duration_ns)},
    "args": {{
      {args}
    }}
  }},"""


def flow(phase: str, place: str, correlation: int, time_ns: int) -> str:
    return f"""
  {{
    "ph": "{phase}", "id": {correlation}, {place}, "ts": {microseconds(time_ns)},
    "cat": "ac2g", "name": "ac2g"
  }},"""


def layer_events(layer: int, correlation: int, start_ns: int, kernel_ns: int) -> Iterator[str]:
    """Three nested operators, a launch and its kernel, as Kineto lays them out."""
    width = 64 * (1 + layer % 16)
    shapes = f'"Input type": ["float", "float"], "Input Dims": [[32, {width}], [{width}, {width}]]'
    for depth, name in enumerate(["aten::linear", "aten::matmul", "aten::mm"]):
        args = f'"External id": {3 * correlation + depth}, "Record function id": 0, {shapes}'
        yield event("cpu_op", name, HOST, start_ns + 1000 * depth, 18_000 - 2000 * depth, args)
    ids = f'"External id": {3 * correlation + 2}, "correlation": {correlation}'
    yield event("cuda_runtime", "cudaLaunchKernel", HOST, start_ns + 5000, 6000, f'{ids}, "cbid": 211')
    yield flow("s", HOST, correlation, start_ns + 5000)
    args = f'{ids}, "device": 0, "context": 1, "stream": 7, "grid": [{width}, 1, 1], "block": [128, 1, 1]'
    yield event("kernel", f"sgemm_{width}x64_nn", STREAM, start_ns + 12_000, kernel_ns, args)
    yield flow("f", STREAM, correlation, start_ns + 12_000)


def write_trace(path: Path, size_bytes: int) -> None:
    """Whole steps, until the file has at least this size."""
    durations = random.Random(0)
    with path.open("w", encoding="ascii") as file:
        written = file.write(HEAD)
        step = 0
        while written < size_bytes:
            start_ns = 10**12 + step * LAYERS * 20_000
            parts = [event("user_annotation", f"ProfilerStep#{step}", HOST, start_ns, LAYERS * 20_000, "")]
            for layer in range(LAYERS):
                kernel_ns = durations.randrange(2000, 8000)
                parts += layer_events(layer, 1 + step * LAYERS + layer, start_ns + layer * 20_000, kernel_ns)
            written += file.write("".join(parts))
            step += 1
        file.write(TAIL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("megabytes", type=int)
    options = parser.parse_args()
    write_trace(options.path, options.megabytes * 10**6)


if __name__ == "__main__":
    main()
