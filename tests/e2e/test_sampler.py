"""The sampler of stacks, in real interpreters: what it sees, and that the program never notices it."""

import csv
import io
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import ROOT, TOOLS, differences, eventually

OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def python_of(version):
    path = Path(sys.executable) if version == OWN_VERSION else TOOLS / f"pythons/{version}/bin/python"
    if not path.exists():
        pytest.skip(f"Python {version} is not installed")
    return path


@pytest.fixture(params=["3.10", "3.11", "3.12", "3.13", "3.14"])
def python(request):
    return python_of(request.param)


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "job.py").write_text(textwrap.dedent(text))
        return tmp_path / "job.py"

    return write


@pytest.fixture
def record(opscope, script):
    def run(text, *flags, python=sys.executable):
        return opscope("run", "-q", "--overwrite", "-o", "trace", *flags, "--", python, script(text))

    return run


def table_of(opscope, name):
    return list(
        csv.DictReader(
            io.StringIO(opscope("export", "trace", "--to", "csv", "--table", name, "-o", "-").stdout)
        )
    )


def functions_of(opscope, *flags):
    rows = opscope.json("lines", "trace", "--by", "function", *flags)["rows"]
    return {row["function"].rpartition(".")[2]: row for row in rows}


def stacks_now(opscope):
    done = opscope("status", "trace", "--format", "json", status=None)
    return (
        [row for row in opscope.json("status", "trace")["rows"] if row["stack"]]
        if done.returncode == 0
        else []
    )


def test_a_stack_is_the_one_that_python_gives_and_outlives_a_kill(opscope, script, python):
    job = script(
        """
        import asyncio, ctypes, json, os, sys, traceback
        class Modèle:
            def __init__(self):
                sorted([1], key=lambda _: next(生成()))
        def 生成():
            yield asyncio.run(serve())
        async def serve():
            return [hang(
                1,
            ) for _ in "a"]
        def hang(_):
            frames = [[f.f_code.co_filename, line, getattr(f.f_code, "co_qualname", f.f_code.co_name)]
                      for f, line in traceback.walk_stack(sys._getframe())][::-1]
            frames[-1][1] = sys._getframe().f_lineno + 2
            print(os.getpid(), json.dumps(frames), flush=True)
            ctypes.PyDLL(None).sleep(600)  # with the GIL held
        Modèle()
        """
    )
    with opscope.job("--", python, job) as running:
        pid, frames = running.stdout.readline().split(" ", 1)

        def is_seen():
            rows = stacks_now(opscope)
            seen = [
                [[frame["file"], frame["line"], frame["function"]] for frame in row["stack"]] for row in rows
            ]
            return seen == [eval(frames)] and rows[0]["thread_state"] == "sleep"

        eventually(is_seen, 30)
        os.kill(int(pid), signal.SIGKILL)
        running.wait()
    assert is_seen()
    assert "hang (job.py:17)  ctypes.PyDLL(None).sleep(600)" in opscope("status", "trace").stdout


def test_each_way_to_run_or_wait_is_told_from_the_others(opscope, record, python):
    record(
        """
        import hashlib, os, socket, subprocess, threading, time
        def sleep(): time.sleep(600)
        def lock(): (held := threading.Lock()).acquire(), held.acquire()
        def file(): os.read(os.pipe()[0], 1)
        def socket_(): (pair := socket.socketpair())[0].recv(1)
        def child(): sleeper.wait()
        def rival(rounds):
            for _ in range(rounds): pass
        def native(): hashlib.pbkdf2_hmac("sha256", b"", b"", 400_000)
        sleeper = subprocess.Popen(["sleep", "600"])
        for wait in (sleep, lock, file, socket_, child):
            threading.Thread(target=wait, daemon=True).start()
        other = threading.Thread(target=rival, args=(8_000_000,))
        other.start(), rival(8_000_000), other.join()
        native()
        sleeper.kill()
        """,
        "--sample-rate=500",
        python=python,
    )
    times = {}
    for row in table_of(opscope, "samples"):
        by_state = times.setdefault(row["own_function"], {})
        by_state[row["state"]] = by_state.get(row["state"], 0) + int(row["duration_ns"])
    for function in ("sleep", "lock", "file", "socket_", "child", "native"):
        assert max(times[function], key=times[function].get) == function.rstrip("_")
    assert min(times["rival"]["running"], times["rival"]["gil"]) > sum(times["rival"].values()) / 10


def test_shares_agree_with_the_programs_own_timers(opscope, record):
    done = record(
        """
        import json, random, time
        def count(): sum(i * i for i in range(random.randrange(60_000)))
        def encode(): json.dumps([{"a": [i]} for i in range(random.randrange(1500))], indent=1)
        def nap(): time.sleep(random.random() / 300)
        spent = dict.fromkeys((count, encode, nap), 0)
        for _ in range(300):
            for part in spent:
                began = time.perf_counter_ns(); part(); spent[part] += time.perf_counter_ns() - began
        print(*spent.values())
        """,
        "--sample-rate=1000",
    )
    rows = functions_of(opscope)
    for name, spent_ns in zip(("count", "encode", "nap"), map(int, done.stdout.split())):
        assert abs(rows[name]["total_ns"] - spent_ns) < 3 * rows[name]["total_error_ns"] < spent_ns
    assert rows["count"]["waiting_ns"] < rows["count"]["total_ns"] / 20 < rows["nap"]["waiting_ns"]
    assert rows["count"]["own"] and not rows["dumps"]["own"]


def test_stacks_that_change_all_the_time_harm_nothing_and_give_no_false_frame(opscope, record, python):
    done = record(
        """
        import sys, threading
        def leaf(n): return n
        def produce(n):
            for i in range(n): yield leaf(i)
        def descend(n): return sum(produce(3)) if n == 0 else descend(n - 1)
        def churn():
            for i in range(700):
                space = {"descend": descend}
                exec(compile(f"def made_{i % 7}(n): return descend(n)", f"<made {i % 7}>", "exec"), space)
                for depth in range(0, 300, 30): space[f"made_{i % 7}"](depth)
        sys.setswitchinterval(1e-4)
        for _ in range(2):
            threads = [threading.Thread(target=churn) for _ in range(3)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
        print("done")
        """,
        "--sample-rate=10000",
        python=python,
    )
    assert (done.stdout, done.stderr) == ("done\n", "")
    answer = opscope.json("lines", "trace", "--threads", "all")
    assert answer["samples"] > 200 and answer["torn_samples"] < answer["samples"] / 10
    made = [row for row in answer["rows"] if row["function"].startswith("made_")]
    assert len(made) == 7 and all(row["file"] == f"<made {row['function'][-1]}>" for row in made)
    lines = {"leaf": {3}, "produce": {4, 5}, "descend": {6}}
    assert all(row["line"] in lines.get(row["function"], {row["line"]}) for row in answer["rows"])
    assert opscope.json("summary", "trace")["findings"] == []


def test_code_that_takes_the_address_of_freed_code_has_its_own_name(opscope, record, python):
    record(
        """
        import time
        for i in range(8):
            exec(compile("time.sleep(0.05)", f"<cell {i}>", "exec"))
        """,
        "--sample-rate=500",
        python=python,
    )
    files = {row["file"] for row in opscope.json("lines", "trace")["rows"]}
    assert {f"<cell {i}>" for i in range(8)} <= files


def test_very_deep_recursion_is_cut_and_marked(opscope, record):
    record(
        """
        import sys, time
        sys.setrecursionlimit(10_000)
        def descend(n): return descend(n - 1) if n else time.sleep(0.2)
        descend(5000)
        """
    )
    [stack] = {row["stack"] for row in table_of(opscope, "samples") if row["state"] == "sleep"}
    assert stack.split(";") == ["(outer frames cut)", *["descend (job.py:4)"] * 512]
    row = functions_of(opscope)["descend"]
    assert row["total_ns"] == row["self_ns"]


def test_children_are_sampled_without_their_parents_frames_or_a_warning(opscope, record, python):
    done = record(
        """
        import multiprocessing, os, subprocess, time, warnings
        warnings.simplefilter("always")
        def forked(): time.sleep(0.3)
        def spawned(): time.sleep(0.3)
        def plain(): time.sleep(0.3), os._exit(0)
        def count_threads(): print(len(os.listdir("/proc/self/task")), flush=True)
        if __name__ == "__main__":
            if os.fork() == 0: plain()
            ways = (("fork", forked), ("spawn", spawned))
            children = [multiprocessing.get_context(way).Process(target=target) for way, target in ways]
            [child.start() for child in children], [child.join() for child in children], os.wait()
            subprocess.run("true", preexec_fn=count_threads)
        """,
        python=python,
    )
    assert (done.stdout, done.stderr) == ("1\n", "")
    stacks = {row["own_function"]: row["stack"] for row in table_of(opscope, "samples")}
    assert "<module>" not in stacks["forked"] + stacks["spawned"] and stacks["plain"].startswith("<module>")
    assert opscope.json("summary", "trace")["quality"]["complete"]


def test_it_takes_no_signal_and_no_descriptor_of_the_programs(record, script):
    text = """
        import os, re, time
        time.sleep(0.1)
        print(re.findall(r"SigCgt:\\s*\\w{9}(\\w+)", open("/proc/self/status").read()))
        names = [os.readlink(link) for fd in range(99) if os.path.islink(link := f"/proc/self/fd/{fd}")]
        print([name for name in names if name.startswith(("/proc", "/sys"))])
        """
    alone = subprocess.run([sys.executable, script(text)], capture_output=True, text=True, check=True)
    # Python handles SIGINT unless it is started with that ignored.
    own = int(alone.stdout[2:9], 16)
    assert own & ~(1 << signal.SIGINT - 1) == 0
    # The one more handler is the recorder's, of SIGBUS, which guards its pool.
    assert record(text).stdout == f"['{own | 1 << signal.SIGBUS - 1:07x}']\n[]\n"


def test_no_value_of_a_variable_is_recorded_and_odd_names_stay_text(opscope, record, tmp_path):
    record(
        r"""
        import time
        def wait(token): time.sleep(0.2)
        wait.__code__ = wait.__code__.replace(co_name="\x1b[2J</script>", co_qualname="\x1b[2J</script>")
        wait.__code__ = wait.__code__.replace(co_filename="/no/such\n\udcff.py")
        wait("".join(reversed("terces")))
        """
    )
    row = opscope.json("lines", "trace")["rows"][0]
    assert (row["function"], row["file"], row["text"]) == ("\x1b[2J</script>", "/no/such\n\ufffd.py", None)
    assert "\x1b" not in opscope("lines", "trace").stdout + opscope("summary", "trace").stdout
    assert "secret" not in opscope("export", "trace", "--to", "chrome", "-o", "-").stdout
    opscope("report", "trace", "-o", "page.html")
    assert "[2J</script>" not in (tmp_path / "page.html").read_text()


def test_a_lines_text_is_shown_only_while_its_file_is_unchanged(opscope, record, tmp_path):
    record("import time\ntime.sleep(0.2)  # here\n")
    assert opscope.json("lines", "trace")["rows"][0]["text"] == "time.sleep(0.2)  # here"
    (tmp_path / "job.py").write_text("import time\ntime.sleep(0.3)  # here\n")
    assert opscope.json("lines", "trace")["rows"][0]["text"] is None
    (tmp_path / "job.py").unlink()
    os.mkfifo(tmp_path / "job.py")
    assert opscope.json("lines", "trace")["rows"][0]["text"] is None


def test_it_stays_off_in_an_interpreter_that_it_does_not_know_and_says_so_once(opscope, record):
    done = record(
        "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(1)'])", python=python_of("3.9")
    )
    assert done.stdout == "1\n" and done.stderr.count("stacks are not being sampled in Python 3.9") == 1


@pytest.mark.parametrize("flag", ["--stacks=off", "--kinds=-python"])
def test_it_can_be_turned_off(record, flag):
    done = record("import os, time; time.sleep(0.1); print(len(os.listdir('/proc/self/task')))", flag)
    assert done.stdout == "1\n" and "nothing was recorded" in done.stderr


def test_a_recording_from_code_has_samples_of_its_own_time_alone(opscope, run_with_package):
    said = run_with_package(
        """
import os, time, opscope
def before(): time.sleep(0.1)
def inside(): time.sleep(0.2)
for _ in range(2):
    before()
    with opscope.record("trace"):
        inside()
while len(os.listdir("/proc/self/task")) > 1: time.sleep(0.01)
print("no thread is left")
"""
    )
    assert said and "inside" in functions_of(opscope) and "before" not in functions_of(opscope)


def test_usage_agrees_with_what_the_program_did(opscope, record):
    done = record(
        """
        import os, time
        time.sleep(0.1)
        kept = bytearray(b"x") * 100_000_000
        with open("data", "wb") as data: data.write(memoryview(kept)[:30_000_000])
        for _ in range(2): open("data", "rb").readinto(kept)
        print(time.process_time_ns(), len(os.sched_getaffinity(0)))
        """
    )
    cpu_ns, cores = map(int, done.stdout.split())
    first, *_, last = [row for row in table_of(opscope, "usage") if row["cpu_ns"]]
    more = {
        key: int(last[key]) - int(first[key])
        for key in ("private_bytes", "read_bytes", "written_bytes", "page_faults")
    }
    assert more["private_bytes"] == pytest.approx(100e6, rel=0.1) and more["page_faults"] > 40
    assert (more["read_bytes"], more["written_bytes"]) == pytest.approx((60e6, 30e6), rel=0.05)
    assert cpu_ns <= int(last["cpu_ns"]) < 2 * cpu_ns and int(last["cores"]) == cores
    assert int(last["resident_bytes"]) > int(last["private_bytes"]) and int(last["core_wait_ns"]) >= 0


def test_a_program_with_no_python_has_counters_which_are_no_events(opscope, compile_program):
    program = compile_program(
        """
        std::vector<std::string> kept;
        FILE* data = fopen("data", "wb");
        for (int i = 0; i < 40; ++i) {
          opscope::Step step{i};
          kept.emplace_back(2'000'000, 'x');
          fwrite(kept.back().data(), 1, 100'000, data);
          usleep(100'000);
        }
        fclose(data);
        """,
        more_headers=("vector", "string", "cstdio"),
    )
    opscope("run", "-q", "-o", "trace", "--", program)
    *_, last = rows = table_of(opscope, "usage")
    assert int(last["written_bytes"]) == pytest.approx(4e6, rel=0.002) and last["threads"] == "1"
    assert max(int(row["private_bytes"]) for row in rows) == pytest.approx(80e6, rel=0.15)
    summary = opscope.json("summary", "trace")
    assert summary["quality"]["events"] == 40
    [growth] = [finding for finding in summary["findings"] if finding["id"] == "memory-growth"]
    assert float(growth["message"].split("grows by ")[1].split()[0]) == pytest.approx(2, rel=0.15)
    in_windows = {"OPSCOPE_PIECE_EVENTS": "8"}
    assert differences(summary, opscope.json("summary", "trace", env=in_windows)) == []
    usage = opscope("export", "trace", "--to", "csv", "--table", "usage", "-o", "-", env=in_windows).stdout
    assert list(csv.DictReader(io.StringIO(usage))) == rows


def test_memory_that_grows_inside_one_scope_is_known_after_a_kill(opscope, compile_program):
    program = compile_program(
        """
        OPSCOPE_SCOPE("load");
        usleep(600'000);
        const std::string weights(100'000'000, 'x');
        return pause() + weights[getpid()];
        """,
        more_headers=("string",),
    )

    def resident_bytes():
        if opscope("status", "trace", status=None).returncode != 0:
            return 0
        return max(
            (row["resident_bytes"] or 0 for row in opscope.json("status", "trace")["processes"]), default=0
        )

    with opscope.job("--", program):
        eventually(lambda: resident_bytes() > 100e6)
    assert 100e6 < resident_bytes() < 120e6


def test_threads_that_wait_cost_few_rows_and_are_left_out_unless_asked_for(opscope, record):
    record(
        """
        import threading, time
        for _ in range(32): threading.Thread(target=threading.Event().wait, daemon=True).start()
        time.sleep(1)
        """,
        "--sample-rate=500",
    )
    rows = table_of(opscope, "samples")
    assert (
        len({row["thread"] for row in rows}) == 33 and len(rows) < sum(int(row["count"]) for row in rows) / 5
    )
    usual, everything = (opscope.json("lines", "trace", *flags) for flags in ([], ["--threads", "all"]))
    assert usual["rows"][0]["text"] == "time.sleep(1)" and usual["left_out_ns"] > 20 * usual["time_ns"]
    assert everything["time_ns"] == usual["time_ns"] + usual["left_out_ns"]


def test_a_python_that_only_prepares_or_starts_the_job_is_no_rank(opscope, script, compile_program):
    program = compile_program("for (int i = 0; i < 3; ++i) opscope::Step step{i};")
    job = script(f"import os, time; time.sleep(0.1); os.execv('{program}', ['program'])")
    opscope("run", "-q", "-o", "trace", "--", "sh", "-c", f"{sys.executable} -c pass; {sys.executable} {job}")
    summary = opscope.json("summary", "trace")
    assert summary["quality"]["complete"] and [rank["steps"] for rank in summary["ranks"]] == [3]
    assert [row["role"] for row in opscope.json("status", "trace")["processes"]] == ["main"]


def test_windows_and_copies_give_the_same_lines(opscope, record):
    record(
        "import json\nfor n in range(400): json.dumps([[i] for i in range(n)], indent=1)",
        "--sample-rate=2000",
    )
    whole = opscope.json("lines", "trace")
    assert whole["samples"] > 50
    assert differences(whole, opscope.json("lines", "trace", env={"OPSCOPE_PIECE_EVENTS": "20"})) == []
    opscope("convert", "trace", "-o", "copy.optables")
    opscope("export", "trace", "--to", "chrome", "-o", "copy.json", env={"OPSCOPE_PIECE_EVENTS": "20"})
    for copy in ("copy.optables", "copy.json"):
        assert differences(whole["rows"], opscope.json("lines", copy)["rows"]) == []


def test_a_recording_with_no_stacks_says_so(opscope):
    trace = ROOT / "tests/compat/v1/training"
    assert opscope("lines", trace).stdout.startswith("The trace has no stacks.")
    assert (answer := opscope.json("lines", trace))["rows"] == [] and answer["stacks"] is None
    assert "has no stacks" in opscope("export", trace, "--to", "pprof", "-o", "out.pprof", status=2).stderr
