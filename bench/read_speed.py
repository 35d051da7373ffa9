"""Time `opscope summary` beside Holistic Trace Analysis (HTA), and on generated traces of growing size.

The two programs take turns, so that a busy machine slows both. Each figure is the median over the rounds.
opscope's time is its whole process's. HTA's leaves out starting Python and importing, which favours HTA.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from generate_trace import write_trace
from measure import median, run

# Loads a directory of traces and gives the breakdowns that `opscope summary` also gives.
HTA_PROGRAM = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
analysis.get_idle_time_breakdown(ranks=sorted(analysis.t.traces), visualize=False)
print(time.perf_counter() - start)
"""


def compare(opscope: Path, hta_python: Path, trace: Path, rounds: int) -> None:
    our_costs, their_costs = [], []
    for _ in range(rounds):
        our_costs.append(run(opscope, "summary", trace)[0])
        cost, seconds = run(hta_python, "-c", HTA_PROGRAM, trace)
        their_costs.append(cost._replace(seconds=float(seconds.split()[-1])))
    ours, theirs = median(our_costs), median(their_costs)
    print(trace)
    print(f"  opscope {ours.seconds:8.3f} s {ours.peak_megabytes:7.0f} MB")
    print(f"  HTA     {theirs.seconds:8.3f} s {theirs.peak_megabytes:7.0f} MB")
    memory_share = ours.peak_megabytes / theirs.peak_megabytes
    print(f"  {theirs.seconds / ours.seconds:.1f} times as fast, in {memory_share:.1%} of the memory")


def scale(opscope: Path, megabytes: int, rounds: int) -> None:
    sizes = [megabytes * 10**5, megabytes * 10**6]
    with tempfile.TemporaryDirectory() as directory:
        traces = [Path(directory, f"{size}.json") for size in sizes]
        for trace, size in zip(traces, sizes):
            write_trace(trace, size)
        turns = [[run(opscope, "summary", trace)[0] for trace in traces] for _ in range(rounds)]
    small, large = (median(list(costs)) for costs in zip(*turns))
    print("generated traces")
    for size, cost in zip(sizes, [small, large]):
        print(f"  {size / 1e6:6.0f} MB of JSON {cost.seconds:8.3f} s {cost.peak_megabytes:7.0f} MB")
    print(f"  ten times the events take {large.seconds / small.seconds:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("opscope", type=Path, help="the built opscope program")
    parser.add_argument("traces", type=Path, nargs="*", help="directories of PyTorch profiler traces")
    parser.add_argument(
        "--hta-python", type=Path, default=sys.executable, help="a Python that has holistictraceanalysis"
    )
    parser.add_argument(
        "--generate", type=int, metavar="MB", help="also time a trace of this size and one a tenth of it"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not options.traces and not options.generate:
        with tempfile.TemporaryDirectory(suffix="-generated") as directory:
            write_trace(Path(directory, "rank-0.json"), 50_000_000)
            compare(options.opscope, options.hta_python, Path(directory), options.rounds)
    for trace in options.traces:
        compare(options.opscope, options.hta_python, trace, options.rounds)
    if options.generate:
        scale(options.opscope, options.generate, options.rounds)


if __name__ == "__main__":
    main()
