"""Completion, in the real shells."""

import re
import shlex
import subprocess

import pytest
from terminal import Terminal

CASES = [
    ("opscope su", ["summary"]),
    ("opscope ops --so", ["--sort"]),
    ("opscope ops trace --by mo", ["module"]),
    ("opscope export --to c", ["chrome", "csv"]),
    ("opscope run --slow T", []),
    ("opscope run --detail-e", ["--detail-every"]),
    ("opscope ctl trace s", ["snapshot", "start", "stop"]),
    ("opscope ctl trace ", ["snapshot", "start", "stop"]),
    ("opscope ctl --rank 1 trace --kinds op sto", ["stop"]),
    ("opscope ctl --rank=1 trace sto", ["stop"]),
    ("opscope ctl sto", []),
    ("opscope ctl --rank 1 sto", []),
    ("opscope ctl trace -o sto", []),
    ("opscope ctl trace start sto", []),
    ("opscope ctl trace stop --k", ["--kinds"]),
    ("opscope completion f", ["fish"]),
    ("opscope ops --steps 1:2 --by mo", ["module"]),
    ("opscope run -q -- sha256s", ["sha256sum"]),
]


def in_shell(opscope, shell, script):
    (opscope.directory / "words").write_text(opscope("completion", shell).stdout)
    done = subprocess.run(
        [shell, "-c", script], cwd=opscope.directory, capture_output=True, text=True, check=True
    )
    return sorted({line.split("\t")[0] for line in done.stdout.splitlines()})


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        *CASES,
        ("opscope run -- python --", []),
        ("opscope run -- python sha256s", []),
        ("opscope ops tr", []),
        ("opscope ops --by=mo", ["module"]),
        ("opscope export --weight=", ["device", "host"]),
    ],
)
def test_bash(opscope, line, wanted):
    words = re.findall(r"[=:]|[^ =:]+|(?<= )$", line)
    script = f"source words; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; _opscope; "
    script += "for w in ${COMPREPLY[@]}; do echo $w; done"
    assert in_shell(opscope, "bash", script) == wanted


@pytest.mark.parametrize(("line", "wanted"), CASES)
def test_fish(opscope, line, wanted):
    assert in_shell(opscope, "fish", f"source words; complete -C '{line}'") == wanted


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("su", "summary"),
        ("ops --by mo", "ops --by module"),
        ("ops --by=mo", "ops --by=module"),
        ("ctl --rank=1 trace sto", "ctl --rank=1 trace stop"),
    ],
)
def test_zsh(opscope, typed, completed):
    (opscope.directory / "words").write_text(opscope("completion", "zsh").stdout)
    shell = Terminal("zsh", "-f", cwd=opscope.directory)
    shell.type('autoload -U compinit; compinit -u -D; source ./words; opscope() { echo "<$*>"; exit }\n')
    shell.type("PS1=read'y'\n")
    shell.read_until("ready")
    shell.type(f"opscope {typed}\t\n")
    assert f"<{completed}>" in shell.read_until()


def test_an_unknown_shell_is_refused(opscope):
    assert "bash" in opscope("completion", "csh", status=2).stderr
