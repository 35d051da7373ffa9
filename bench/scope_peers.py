"""What a scope costs under opscope, Tracy and LTTng-UST, beside two bare counter reads.

Tracy's client listens and broadcasts, so every round runs in a network namespace of its own, where no viewer
drains it. LTTng's daemons run there too, as a user of their own.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import megabytes_in, run

ROOT = Path(__file__).resolve().parents[1]
APART = [
    "unshare",
    "--user",
    "--map-user=1000",
    "--map-group=1000",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
]
LTTNG = """
set -e
export LTTNG_HOME={home}
lttng-sessiond --no-kernel --background
{{
  lttng create bench --output {trace}
  lttng enable-channel --userspace --subbuf-size 2M --num-subbuf 4 --blocking-timeout inf events
  lttng enable-event --userspace --channel events 'bench:*'
  lttng start
}} >&2
LTTNG_UST_ALLOW_BLOCKING=1 {loop} {scopes}
lttng destroy >&2
"""


def build(directory: Path, tracy: Path) -> None:
    common = [
        "c++",
        "-std=c++20",
        "-O2",
        ROOT / "bench/peers/scope_loop.cpp",
        f"-I{ROOT}/src",
        f"-I{ROOT}/bench/peers",
    ]
    with_tracy = ["-DWITH_TRACY", "-DTRACY_ENABLE", f"-I{tracy}/include", f"-I{tracy}/include/tracy"]
    with_tracy += [f"-L{tracy}/lib", f"-Wl,-rpath,{tracy}/lib", "-lTracyClient"]
    subprocess.run([*map(str, common), *with_tracy, "-o", directory / "tracy"], check=True)
    subprocess.run(
        [*map(str, common), "-DWITH_LTTNG", "-llttng-ust", "-ldl", "-o", directory / "lttng"], check=True
    )


def one_round(peer: str, built: Path, programs: Path, scopes: int) -> list[float]:
    """Nanoseconds a scope and for the floor, peak megabytes, and bytes a scope on disk."""
    with tempfile.TemporaryDirectory() as home:
        trace = Path(home, "trace")
        paths = {"home": home, "trace": trace, "loop": programs / "lttng"}
        script = LTTNG.format(scopes=scopes, **{key: shlex.quote(str(path)) for key, path in paths.items()})
        commands = {
            "opscope": [
                "env",
                f"OPSCOPE_OUTPUT={trace}",
                "OPSCOPE_ON_FULL=wait",
                f"{built}/bench/scope_loop",
                str(scopes),
            ],
            "Tracy": [f"{programs}/tracy", str(scopes)],
            "LTTng-UST": ["sh", "-c", script],
        }
        cost, output = run(*APART, *commands[peer])
        if peer == "opscope":
            quality = json.loads(run(built / "bin/opscope", "steps", trace, "--format", "json")[1])["quality"]
            if quality["events"] != scopes:
                sys.exit(f"opscope kept {quality['events']} of {scopes} scopes")
        return [*map(float, output.split()[-2:]), cost.peak_megabytes, megabytes_in(trace) * 1e6 / scopes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("tracy", type=Path, help="the prefix that Tracy's client is installed under")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--scopes", type=int, default=10_000_000)
    given = parser.parse_args()
    rounds: dict[str, list[list[float]]] = {"opscope": [], "Tracy": [], "LTTng-UST": []}
    with tempfile.TemporaryDirectory() as programs:
        build(Path(programs), given.tracy)
        for _ in range(given.rounds):
            for peer, figures in rounds.items():
                figures.append(one_round(peer, given.build, Path(programs), given.scopes))
    floor_ns = statistics.median(figures[1] for of_peer in rounds.values() for figures in of_peer)
    print(f"A scope: the median of {given.rounds} rounds of {given.scopes:,}. No viewer drains Tracy.")
    print(f"  two counter reads {floor_ns:6.1f} ns")
    for peer, of_peer in rounds.items():
        scope_ns, _, megabytes, size = map(statistics.median, zip(*of_peer))
        print(f"  {peer:17} {scope_ns:6.1f} ns {scope_ns / floor_ns:6.2f} x", end=" ")
        print(f"{megabytes:6.0f} MB {size:5.1f} bytes on disk")


if __name__ == "__main__":
    main()
