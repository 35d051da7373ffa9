"""Real PyTorch jobs with a planted fault: the first finding names the function."""

import re
import sys
import textwrap

import pytest
from conftest import LOOPBACK, differences, eventually, torchrun

PRELUDE = """\
import os, sys, time, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
def train():
    optimizer.zero_grad()
    model(torch.randn(8, 64)).sum().backward()
    optimizer.step()
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass
"""


@pytest.fixture
def findings_of(opscope, tmp_path):
    def record(body, launcher=(sys.executable,)):
        (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(body))
        opscope("run", "-q", "-o", "trace", "--", *launcher, "train.py", env=LOOPBACK)
        findings = opscope.json("summary", "trace")["findings"]
        in_windows = opscope.json("summary", "trace", env={"OPSCOPE_PIECE_EVENTS": "400"})["findings"]
        assert differences(findings, in_windows) == []
        return findings

    return record


def named(findings):
    return {finding["id"]: (finding["source"] or {}).get("function") for finding in findings}


def test_python_in_a_library_is_blamed_on_the_line_that_calls_it(opscope, findings_of):
    first = findings_of(
        """
        import json
        class Logger:
            def write(self, step):
                json.dumps([{"step": [step]}] * 12_000, indent=1)
        for step in range(20): train(); Logger().write(step)
        """
    )[0]
    assert (first["id"], first["source"]["function"], first["source"]["line"]) == (
        "host-code",
        "Logger.write",
        16,
    )
    assert first["source"]["text"] == 'json.dumps([{"step": [step]}] * 12_000, indent=1)'
    assert "its call of `dumps` (json/__init__.py" in first["evidence"]
    assert "train.py:16  json.dumps(" in opscope("summary", "trace").stdout


def test_a_wait_on_a_queue_and_what_its_other_end_does(findings_of):
    first = findings_of(
        """
        import queue, threading
        batches = queue.Queue(1)
        def download():
            while True: time.sleep(0.06); batches.put(0)
        def next_batch(): return batches.get()
        threading.Thread(target=download, daemon=True).start()
        for _ in range(20): next_batch(); train()
        """
    )[0]
    assert named([first]) == {"host-wait": "next_batch"} and "waits on a queue" in first["message"]
    assert "another thread is itself waiting in `download`" in first["message"]


def test_a_slow_dataset_in_a_worker(findings_of):
    first = findings_of(
        """
        class Pictures(torch.utils.data.Dataset):
            def __len__(self): return 40
            def __getitem__(self, index): return self.decode(index)
            def decode(self, index): time.sleep(0.03); return index
        for _ in torch.utils.data.DataLoader(Pictures(), 2, num_workers=1): train()
        """
    )[0]
    assert named([first]) == {"input-bound": "Pictures.decode"} and "The workers" in first["message"]


def test_a_thread_that_fights_for_the_gil(findings_of):
    findings = findings_of(
        """
        import threading
        train()
        threading.Thread(target=spin, args=(600,), daemon=True).start()
        large = torch.ones(400, 400)
        for _ in range(15):
            train()
            for _ in range(10): large @ large
        """
    )
    assert named(findings)["cpu-starved"] == "spin"


def test_a_thread_that_has_left_the_steps_to_another_holds_none_up(findings_of):
    findings = findings_of(
        """
        import threading
        for _ in range(3): train()
        def serve():
            large = torch.ones(400, 400)
            for _ in range(200): train(); large @ large @ large
        thread = threading.Thread(target=serve)
        thread.start()
        thread.join()
        """
    )
    assert "host-wait" not in named(findings)


def test_a_leak_shows_with_no_option(findings_of):
    findings = findings_of(
        """
        history = []
        def remember(): history.append(bytearray(b"x") * 8_000_000)
        for _ in range(40): train(); remember(); time.sleep(0.01)
        """
    )
    [growth] = [finding for finding in findings if finding["id"] == "memory-growth"]
    assert float(re.search(r"resident memory grows by (\S+) MB", growth["message"])[1]) == pytest.approx(
        8, rel=0.1
    )
    assert named([growth])["memory-growth"] in ("remember", None)


def test_recompiling_names_the_function_and_the_guard_but_no_value(opscope, findings_of):
    findings = findings_of(
        """
        def scaled_loss(x, options): return model(x).sum() * len(options["key"])
        compiled = torch.compile(scaled_loss, backend="eager")
        for step in range(8):
            compiled(torch.randn(8, 64), {"key": "hunter" + "2" * (step > 4)}).backward(); optimizer.step()
        """
    )
    [again] = [finding for finding in findings if finding["id"] == "recompilation"]
    assert again["source"]["function"] == "scaled_loss" and again["source"]["text"].startswith(
        "def scaled_loss"
    )
    assert "options['key'] changed" in again["evidence"]
    assert "hunter" not in opscope("export", "trace", "--to", "chrome", "-o", "-").stdout


def test_the_stragglers_function(findings_of):
    findings = findings_of(
        """
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
        def upload_samples(): time.sleep(0.08)
        for _ in range(14):
            train()
            if torch.distributed.get_rank() == 1: upload_samples()
        """,
        torchrun(2),
    )
    assert named(findings)["straggler"] == "upload_samples"
    assert all(finding["rank"] == 1 for finding in findings if finding["id"] in ("straggler", "host-wait"))


def test_a_hang_names_the_culprits_function_and_groups_the_others(opscope, tmp_path):
    (tmp_path / "train.py").write_text(
        PRELUDE
        + """
torch.distributed.init_process_group("gloo")
def save_checkpoint(): time.sleep(600)
for step in range(5):
    if step == 3 and torch.distributed.get_rank() == 1: save_checkpoint()
    torch.distributed.all_reduce(torch.ones(1))
"""
    )

    def hung():
        answer = opscope("status", "trace", "--format", "json", status=None)
        return answer.returncode == 0 and "in `save_checkpoint`" in answer.stdout

    with opscope.job("--", *torchrun(3), "train.py", env=LOOPBACK):
        eventually(hung)
        status, text = opscope.json("status", "trace"), opscope("status", "trace").stdout
    assert status["culprit_ranks"] == [1]
    assert "Rank 1 is asleep in `save_checkpoint` (train.py:14)" in status["verdicts"][0]["message"]
    assert [group["ranks"] for group in status["stacks"][:2]] == [[1], [0, 2]]
    assert "ranks 0, 2: waiting for a lock" in text
