"""What the reading verbs print: for people, for programs, and about wrong calls."""

import csv
import io
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from terminal import Terminal

VERBS = ["summary", "ops", "tasks", "steps", "stages"]
ODD_NAMES = ['say "hi"', "back\\slash", "two\nlines", "\x1b[2Jclear", "</script>", "=1+1", "名前, ünï"]


@pytest.fixture
def trace(opscope, compile_program):
    names = ", ".join('"' + "".join(f"\\{byte:03o}" for byte in name.encode()) + '"' for name in ODD_NAMES)
    program = compile_program(f"""
        std::setlocale(LC_ALL, "");
        for (int i = 0; i < 4; ++i) {{
          opscope::Step step{{i}};
          for (const char* name : {{{names}, "bad\\377"}}) {{ opscope::Scope scope{{name}}; usleep(100); }}
        }}""")
    opscope("run", "-o", "trace", "--", program)
    return "trace"


def test_odd_names_stay_text_in_every_format(opscope, trace):
    expected = {*ODD_NAMES, "bad\ufffd"}
    assert {row["name"] for row in opscope.json("ops", trace)["rows"]} == expected
    rows = csv.DictReader(io.StringIO(opscope("ops", trace, "--format", "csv").stdout))
    defused = {"=1+1": "'=1+1", "two\nlines": "two\\nlines", "\x1b[2Jclear": "\\x1b[2Jclear"}
    assert {row["name"] for row in rows} == {defused.get(name, name) for name in expected}
    table = opscope("ops", trace).stdout
    assert "\x1b" not in table
    assert len(table.splitlines()) == 1 + len(expected)


def test_a_decimal_comma_changes_no_byte(opscope, trace, tmp_path):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], check=True)
    german = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output(["/usr/bin/locale", "decimal_point"], env=german) == b",\n"
    opscope("run", "-o", "german", "--pool-size", "1.5MB", "--", "./program", env=german)
    assert opscope.json("ops", "german")["quality"]["events"] == 36
    for verb in VERBS:
        for form in ("table", "json", "csv"):
            call = (verb, trace, "--format", form, "--time", "0.1ms:")
            assert opscope(*call, env=german).stdout == opscope(*call, env={"LC_ALL": "C"}).stdout


def test_colour_only_on_a_terminal_and_never_under_no_color(opscope, trace, tmp_path):
    assert "\x1b[" in Terminal(opscope.path, "summary", trace, cwd=tmp_path).read_until()
    plain = Terminal(opscope.path, "summary", trace, cwd=tmp_path, env={"NO_COLOR": "1"}).read_until()
    assert "█" in plain and "\x1b" not in plain
    assert "\x1b" not in opscope("summary", trace).stdout


@pytest.mark.parametrize("columns", [80, 120])
def test_a_summary_fits_one_screen(opscope, shared_traces, columns):
    trace = shared_traces / "kineto-cuda/hta_negative_queue"
    shown = Terminal(opscope.path, "summary", trace.name, columns=columns, cwd=trace.parent).read_until()
    lines = [line for line in re.sub(r"\x1b\[[0-9;]*m", "", shown).splitlines() if "warning" not in line]
    assert 10 < len(lines) <= 45
    assert max(map(len, lines)) <= columns


def test_the_parts_of_each_step_sum_to_it_and_ranges_select(opscope, trace):
    rows = opscope.json("steps", trace)["rows"]
    parts = ("compute", "communication", "memory", "runtime", "data", "host", "other")
    assert [sum(row[f"{part}_ns"] for part in parts) for row in rows] == [row["duration_ns"] for row in rows]
    assert opscope.json("steps", trace, "--steps", "1:3")["rows"] == rows[1:3]
    since = f"{rows[2]['start_ns'] - rows[0]['start_ns']}ns:"
    assert opscope.json("steps", trace, "--time", since)["rows"] == rows[2:]
    assert len(opscope.json("steps", trace, "--step-scope", "?a*h*")["rows"]) == 8


def test_a_cut_trace_gives_its_whole_blocks_and_says_so(opscope, trace, tmp_path):
    [file] = tmp_path.glob("trace/*.opscope")
    file.write_bytes(file.read_bytes()[:-10])
    assert not opscope.json("summary", trace)["quality"]["complete"]
    assert "cut or damaged" in opscope("summary", trace).stderr


@pytest.mark.parametrize("verb", VERBS)
def test_what_is_no_trace_gets_one_line_and_status_2(opscope, tmp_path, verb):
    files = {"empty": b"", "text": b"hello\n", "noise.opscope": bytes(range(256)) * 9, "gz": b"\x1f\x8b\x08"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "folder").mkdir()
    for name in [*files, "folder", "missing"]:
        done = opscope(verb, name, status=2)
        [line] = done.stderr.splitlines()
        assert name in line and done.stdout == ""


@pytest.mark.parametrize(
    "flags",
    [
        "--steps 3:1",
        "--steps 99",
        "--time 1h:",
        "--time soon",
        "--rank 9",
        "--format xml",
        "--top -1",
        "--step-scope none",
        "--x",
    ],
)
def test_a_wrong_flag_is_named_in_one_line(opscope, trace, flags):
    [line] = opscope("ops", trace, *flags.split(), status=2).stderr.splitlines()
    assert flags.split()[0] in line


@pytest.mark.parametrize("verb", [*VERBS, "run", "export", "prepare"])
def test_help_has_an_example(opscope, verb):
    assert f"Examples:\n  opscope {verb}" in opscope(verb, "--help").stdout


def test_a_long_read_shows_a_progress_bar_on_a_terminal_only(opscope, tmp_path):
    generator = Path(__file__).resolve().parents[2] / "bench/generate_trace.py"
    subprocess.run([sys.executable, generator, tmp_path / "long.json", "150"], check=True)
    terminal = Terminal("sh", "-c", f"exec {opscope.path} ops long.json --format json >answer", cwd=tmp_path)
    # The read is made long by stopping the reader for a while, once it has worked for 80 ms.
    while sum(map(int, Path(f"/proc/{terminal.process.pid}/stat").read_text().split()[13:15])) < 8:
        time.sleep(0.002)
    terminal.process.send_signal(signal.SIGSTOP)
    time.sleep(1.2)
    terminal.process.send_signal(signal.SIGCONT)
    assert re.search(r"\rreading .* \d+% of \d+.* MB", terminal.read_until())
    assert json.loads((tmp_path / "answer").read_text())["rows"]
