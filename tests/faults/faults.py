"""Mistreats a many-threaded writer, and checks its trace against the writer's own count.

With no arguments it is the full form, which takes about half an hour. It exits 1 at the first fault.
"""

import argparse
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(os.environ.get("OPSCOPE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build/release"))
OPSCOPE, WRITER = BUILD / "bin/opscope", BUILD / "tests/fault_writer"
SCOPES_IN_A_STEP = 2000


def check(holds, *facts):
    if not holds:
        sys.exit("FAULT: " + " ".join(map(str, facts)))


class Writer:
    """With `launched`, `opscope run` folds its pool after a kill. Without, the reader finds the pool."""

    def __init__(self, place, threads, pause_us=0, *, steps=False, launched=False, **options):
        self.facts = f"{threads=} {pause_us=} {steps=} {launched=} {options}"
        self.trace, self.counts_file = place / "trace", place / "counts"
        self.threads, self.steps = threads, steps
        if not self.trace.is_mount():
            shutil.rmtree(self.trace, ignore_errors=True)
        self.counts_file.write_bytes(bytes(64 * threads))
        command = [WRITER, self.counts_file, str(threads), str(pause_us), str(int(steps))]
        environment = {f"OPSCOPE_{key.upper()}": value for key, value in options.items()}
        if launched:
            command = [OPSCOPE, "run", "-q", "-o", self.trace, "--", *command]
        else:
            environment["OPSCOPE_OUTPUT"] = str(self.trace)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen(command, env={**os.environ, **environment}, text=True, **pipes)
        self.pid = int(self.process.stdout.readline())
        while not any(self.counts()):
            time.sleep(0.0002)

    def counts(self):
        data = self.counts_file.read_bytes()
        return [struct.unpack_from("Q", data, 64 * thread)[0] for thread in range(self.threads)]

    def end(self, *, kill):
        """Gives what it said."""
        if kill:
            os.kill(self.pid, signal.SIGKILL)
        said = self.process.communicate(timeout=60)[1]
        check(kill or self.process.returncode == 0, "the writer failed:", said, self.facts)
        return said

    def read(self):
        """Gives the finished scopes of each thread, and the trace's quality."""
        done = subprocess.run(
            [OPSCOPE, "ops", self.trace, "--format", "json"], capture_output=True, text=True, check=False
        )
        check(done.returncode == 0, done.stderr, self.facts)
        answer = json.loads(done.stdout)
        finished = {row["name"]: row["count"] for row in answer["rows"]}
        known = {f"{name} {thread}" for name in ("thread", "outer") for thread in range(self.threads)}
        check(known.issuperset(finished), "invented names:", finished, self.facts)
        check(answer["quality"]["skipped"] == 0, answer["quality"], self.facts)
        return [finished.get(f"thread {thread}", 0) for thread in range(self.threads)], answer["quality"]

    def verify(self, *, killed):
        """A killed thread may have finished a scope that it had not yet counted."""
        counts = self.counts()
        kept, quality = self.read()
        facts = counts, kept, quality, self.facts
        lost = quality["dropped"] + quality["rotated"]
        check(all(found <= count + killed for found, count in zip(kept, counts)), "invented:", *facts)
        if lost == 0:
            check(all(found >= count for found, count in zip(kept, counts)), "lost:", *facts)
        # What was dropped or rotated may be steps and outer scopes too.
        others = self.threads * (1 + killed) + self.steps * (counts[0] // SCOPES_IN_A_STEP + 2)
        check(0 <= sum(kept) + lost - sum(counts) <= others, "not all counted:", *facts)
        check(quality["complete"] == (not killed), "wrongly complete:", *facts)
        return quality

    def disk_bytes(self):
        """Files come and go while they are counted, so this takes two listings that agree."""
        while True:
            names = sorted(self.trace.iterdir())
            try:
                total = sum(name.stat().st_size for name in names)
            except FileNotFoundError:
                continue
            if names == sorted(self.trace.iterdir()):
                return total


def kills(place, chance, count):
    events = rotated = 0
    for _ in range(count):
        options = {"on_full": chance.choice(["wait", "wait", "drop"]), "pool_size": "1MB"}
        # Under the smallest cap, a file is rotated away every few milliseconds.
        options.update(chance.choice([{}, {"pool_size": "16MB"}, {"max_size": "4MB"}]))
        is_long = chance.random() < 0.1
        pause_us = 0 if "max_size" in options else 3000 if is_long else chance.choice([0, 300])
        writer = Writer(
            place,
            chance.randint(2, 16),
            pause_us,
            steps=chance.random() < 0.5,
            launched=chance.random() < 0.5,
            **options,
        )
        time.sleep(chance.uniform(0, 0.7 if is_long or "max_size" in options else 0.05))
        writer.end(kill=True)
        quality = writer.verify(killed=True)
        check("max_size" not in options or writer.disk_bytes() <= 4 << 20, "over the cap:", writer.facts)
        events, rotated = events + sum(writer.counts()), rotated + (quality["rotated"] > 0)
    print(
        f"{count} kills, {rotated} of them after rotation began: all {events:,} finished "
        "scopes are accounted for"
    )


def full_disk(place):
    """In a mount namespace of its own."""
    (place / "trace").mkdir()
    for options in ({}, {"max_size": "64MB"}):
        for kill in (False, True):
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "none", place / "trace"], check=True)
            writer = Writer(place, 4, on_full="wait", pool_size="1MB", **options)
            while sum(writer.counts()) < 40_000_000:
                time.sleep(0.05)
            said = writer.end(kill=kill)
            check(said.count("No space left") == 1, "not one warning:", said, writer.facts)
            check(writer.verify(killed=kill)["dropped"] > 0, "the disk did not fill", writer.facts)
            subprocess.run(["umount", place / "trace"], check=True)
    print("a full disk: the writer ran on after one warning, and every drop is counted")


def stops_and_reads(place, chance, count):
    for options in ({}, {"max_size": "4MB"}):
        writer = Writer(place, 6, 2000 if options else 60_000, on_full="wait", **options)
        for turn in range(count):
            time.sleep(chance.uniform(0, 0.1))
            if turn % 2:
                os.kill(writer.pid, signal.SIGSTOP)
            before = sum(writer.counts())
            kept, quality = writer.read()
            seen, after = sum(kept) + quality["rotated"], sum(writer.counts())
            check(
                before <= seen <= after + writer.threads,
                "a live read:",
                before,
                seen,
                after,
                quality,
                writer.facts,
            )
            os.kill(writer.pid, signal.SIGCONT)
        writer.end(kill=False)
        writer.verify(killed=False)
    print(
        f"{2 * count} reads while it wrote, half of them while it was stopped: each held "
        "all that had finished"
    )


def soak(place, seconds):
    cap = 16 << 20
    writer = Writer(place, 4, steps=True, on_full="wait", max_size="16MB")
    samples, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.2)
        resident = int(Path(f"/proc/{writer.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        samples.append((resident, len(os.listdir(f"/proc/{writer.pid}/fd")), writer.disk_bytes()))
    writer.end(kill=False)
    writer.verify(killed=False)
    early, late = (
        list(map(max, zip(*part))) for part in (samples[: len(samples) // 2], samples[len(samples) // 2 :])
    )
    print(
        f"{seconds:.0f} s and {sum(writer.counts()):,} scopes. The most in the first half and the second:",
        f"memory {early[0] / 1e6:.1f} and {late[0] / 1e6:.1f} MB, descriptors {early[1]} and {late[1]},",
        f"disk {early[2] / cap:.0%} and {late[2] / cap:.0%} of the cap",
    )
    check(
        late[0] <= early[0] + (4 << 20) and late[1] <= early[1] + 3 and max(early[2], late[2]) <= cap,
        "not flat",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--reads", type=int, default=30)
    parser.add_argument("--soak", type=float, default=1200, metavar="SECONDS")
    parser.add_argument("--only", choices=["kills", "disk", "reads", "soak", "disk-inside"])
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        if options.only == "disk-inside":
            return full_disk(place)
        print("seed", options.seed, flush=True)
        if options.only in (None, "kills"):
            kills(place, chance, options.kills)
        if options.only in (None, "reads"):
            stops_and_reads(place, chance, options.reads)
        if options.only in (None, "disk"):
            if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
                print("a full disk: not tried, as this user may not mount a tmpfs")
            else:
                subprocess.run(
                    ["unshare", "-rm", sys.executable, __file__, "--only", "disk-inside"], check=True
                )
        if options.only in (None, "soak"):
            soak(place, options.soak)


if __name__ == "__main__":
    main()
