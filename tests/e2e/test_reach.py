"""`run` gets into a Python whatever its launcher does to the environment, and into nothing else."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD

PYTHON = shlex.quote(sys.executable)
# Importing PyTorch would take a second in each.
PROBE = """
import os, sys
print("_opscope_hooks" in sys.modules, os.path.basename(os.environ["OPSCOPE_OUTPUT"]))
mark = getattr(sys.modules.get("sitecustomize"), "MARK", 0)
print(any("opscope/python" in entry for entry in sys.path), mark)
"""


def by_python(statement):
    script = f"import os, subprocess, sys; command = [sys.executable, 'probe.py']; {statement}"
    return f"{PYTHON} -c {shlex.quote(script)}"


@pytest.mark.parametrize(
    ("command", "mark"),
    [
        (f"PYTHONPATH=own {PYTHON} probe.py", "mine"),
        (f"PYTHONPATH=own:$PYTHONPATH {PYTHON} probe.py", "mine"),
        (f"unset PYTHONPATH LD_PRELOAD; {PYTHON} probe.py", 0),
        (f"LD_PRELOAD=libm.so.6 PYTHONPATH=own {PYTHON} probe.py", "mine"),
        (f"env -i {PYTHON} probe.py", 0),
        (f'env -i /bin/bash -c "PYTHONPATH=own {PYTHON} probe.py; true"', "mine"),
        (f"PYTHONPATH=own {PYTHON} -I probe.py", 0),
        (f"PYTHONPATH=own {PYTHON} -W error -uE -m probe", 0),
        (f"{PYTHON} -S - < probe.py", 0),
        (by_python("subprocess.run(command, env={'PYTHONPATH': 'own'})"), "mine"),
        (by_python("os.waitpid(os.posix_spawn(command[0], command, {}), 0)"), 0),
        (by_python("os.environ.clear(); os.execv(command[0], command)"), 0),
        (by_python("os.environ.clear(); os.system(' '.join(command))"), 0),
        (
            by_python(
                "os.environ.update(PYTHONPATH='own', LD_PRELOAD='libm.so.6'); os.system(' '.join(command))"
            ),
            "mine",
        ),
    ],
    ids=lambda value: str(value).replace(PYTHON, "python")[-40:],
)
def test_the_hooks_get_in_and_the_programs_own_path_holds(opscope, tmp_path, command, mark):
    (tmp_path / "probe.py").write_text(PROBE)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("MARK = 'mine'")
    assert opscope("run", "-o", "trace", "--", "sh", "-c", command).stdout == f"True trace\nFalse {mark}\n"


def test_an_isolated_python_with_an_empty_environment_is_recorded(opscope):
    script = "import torch\nfor _ in range(3): torch.nn.Linear(1, 1)(torch.ones(1))"
    opscope(
        "run", "-o", "trace", "--", "env", "-i", f"PATH={os.environ['PATH']}", sys.executable, "-Ic", script
    )
    assert opscope.rows("ops")["aten::linear"]["count"] == 3


def test_so_is_a_linked_program_and_others_see_only_what_they_were_given(opscope, compile_program):
    program = compile_program('OPSCOPE_SCOPE("work");')
    command = f"env -i {program}; env -i ONLY=this /usr/bin/env"
    assert opscope("run", "-o", "trace", "--", "sh", "-c", command).stdout == "ONLY=this\n"
    assert set(opscope.rows("ops")) == {"work"}


def test_system_and_popen_reach_a_program_and_act_as_they_did(opscope, compile_program, tmp_path):
    compile_program('OPSCOPE_SCOPE("work");')
    body = r"""
        clearenv();
        setenv("ONLY", "it's", 1);
        const int status = system("./program; /usr/bin/env | /usr/bin/sort; echo \"$0 $#\" 'a  b'; exit 3");
        FILE* const stream = popen("./program; echo $ONLY; kill $$", "r");
        for (int letter; (letter = getc(stream)) != EOF;) putchar(letter);
        printf("%d %d %d", status, pclose(stream), system(nullptr));"""
    launcher = compile_program(body, name="launcher")
    plain = subprocess.check_output([launcher], cwd=tmp_path, text=True)
    assert plain.endswith("sh 0 a  b\nit's\n768 15 1")
    assert opscope("run", "-o", "trace", "--", launcher).stdout == plain
    assert opscope.rows("ops")["work"]["count"] == 2


@pytest.mark.parametrize("others", ["{}", "{}:libm.so.6", "libm.so.6:{}"])
def test_a_child_that_cannot_see_the_library_hears_nothing_from_the_loader(tmp_path, others):
    library = shutil.copy(BUILD / "lib/opscope/libopscope_reach.so", tmp_path)
    script = f"rm {library}; env -i /bin/true; /usr/bin/printenv LD_PRELOAD"
    env = {**os.environ, "OPSCOPE_RUN": "1", "LD_PRELOAD": others.format(library)}
    done = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("" if others == "{}" else "libm.so.6\n", "")


def test_a_program_with_a_sanitizer_still_starts(opscope, tmp_path):
    source = "int main() { return 7; }"
    subprocess.run(
        ["c++", "-fsanitize=address", "-xc++", "-"], cwd=tmp_path, input=source, text=True, check=True
    )
    opscope("run", "--", "sh", "-c", "ASAN_OPTIONS=detect_leaks=0 ./a.out", status=7)


WAITS = """
import glob, time, torch
while not glob.glob("trace/opscope.unrecorded.*"): time.sleep(0.05)
"""
PAST_THE_C_LIBRARY = """
    { OPSCOPE_SCOPE("launcher"); }
    const char* const words[] = {getenv("PYTHON"), "waits.py", nullptr};
    if (fork() == 0) syscall(SYS_execve, words[0], words, words + 2);
    wait(nullptr);"""


def test_a_python_that_cannot_be_reached_is_named_with_the_cure(opscope, compile_program, tmp_path):
    (tmp_path / "waits.py").write_text(WAITS)
    launcher = compile_program(PAST_THE_C_LIBRARY, more_headers=["sys/syscall.h"])
    said = opscope("run", "-q", "-o", "trace", "--", launcher, env={"PYTHON": sys.executable}).stderr
    assert said.count("waits.py) is not being recorded") == 1 and "pass on PYTHONPATH" in said
    assert not opscope.json("ops", "trace")["quality"]["complete"]
    said = opscope(
        "run", "-o", "trace", "--overwrite", "--", sys.executable, "-I", "-Xdev", "waits.py"
    ).stderr
    assert "start it without -I" in said
