"""Whatever a trace lacks, it says so."""

import os
import shutil
import subprocess

import pytest


def losses_of(opscope, trace="trace"):
    """The causes, if the summary owns up to them."""
    summary = opscope.json("summary", trace)
    assert not summary["quality"]["complete"]
    assert "data-loss" in [finding["id"] for finding in summary["findings"]]
    return {loss["cause"]: loss["count"] for loss in summary["quality"]["losses"]}


# The helper that ends by _exit must not excuse the loss.
HINDERED = """
    const auto child = [](auto hinder) {
      if (fork() != 0) return (void)wait(nullptr);
      hinder();
      { OPSCOPE_SCOPE("child"); }
      _exit(0);
    };
    { OPSCOPE_SCOPE("parent"); }
    if (getenv("IS_CHILD")) return 0;
    child([] {});
    for (int turn = 0; turn < 2; ++turn) child([] { HINDER });"""
LIMIT = "const rlimit low{%d, %d}; setrlimit(%s, &low);"
HINDRANCES = {
    "descriptors": LIMIT % (3, 3, "RLIMIT_NOFILE"),
    "file size": LIMIT % (0, 0, "RLIMIT_FSIZE"),
    "another user": "if (setuid(65534) != 0) _exit(1);",
    "another root": 'if (chroot("empty") != 0) _exit(1);',
}


@pytest.mark.parametrize("hindrance", HINDRANCES)
def test_children_that_cannot_record_are_counted(opscope, compile_program, tmp_path, hindrance):
    if hindrance.startswith("another") and os.geteuid() != 0:
        pytest.skip("only root may become that")
    (tmp_path / "empty").mkdir()
    program = compile_program(
        HINDERED.replace("HINDER", HINDRANCES[hindrance]), more_headers=["sys/resource.h"]
    )
    subprocess.run([program], cwd=tmp_path, env={"OPSCOPE_OUTPUT": "linked"}, capture_output=True, check=True)
    opscope("run", "-o", "trace", "--", program)
    opscope("ctl", "trace", "snapshot", "-o", "copy")
    for trace in ("trace", "linked", "copy"):
        assert losses_of(opscope, trace) == {"unrecorded-process": 2}
    opscope("run", "-o", "trace", "--overwrite", "--", program, env={"IS_CHILD": "1"})
    assert opscope.json("ops", "trace")["quality"]["complete"]


KILLED = 'for (int turn = 0; turn < 20000; ++turn) opscope::Scope{"work"};\nraise(SIGKILL);'


def test_a_killed_jobs_pool_that_is_cut_or_gone_is_a_loss(opscope, compile_program, tmp_path):
    program = compile_program(KILLED)
    environment = {"OPSCOPE_OUTPUT": "whole", "OPSCOPE_JOB_ID": "one"}
    subprocess.run([program], cwd=tmp_path, env=environment, check=False)
    assert opscope.json("ops", "whole")["quality"]["dropped"] == 0
    for size in (None, 0, 200_000, 388 << 10, (388 + 32) << 10, 450_000):
        shutil.rmtree(tmp_path / "trace", ignore_errors=True)
        [pool] = shutil.copytree(tmp_path / "whole", tmp_path / "trace").glob("*.pool")
        pool.chmod(0o600)
        pool.unlink() if size is None else os.truncate(pool, size)
        assert losses_of(opscope) == {"lost-pool": 1}, size
    opscope("run", "-q", "-o", "trace", "--job-id", "one", "--", "true")
    assert not pool.exists() and losses_of(opscope) == {"lost-pool": 1}


LINGERING = """
    { OPSCOPE_SCOPE("parent"); }
    if (fork() != 0) return wait(nullptr), 0;
    { OPSCOPE_SCOPE("child"); }
    printf("%d\\n", getpid()), fflush(stdout);
    getchar();
    OPSCOPE_SCOPE("child");"""


def test_a_trace_file_that_is_removed_while_it_is_written_is_a_loss(opscope, compile_program):
    with opscope.job("--", compile_program(LINGERING)) as job:
        [file] = opscope.directory.glob(f"trace/*-{int(job.stdout.readline())}-*.opscope")
        file.unlink()
        job.stdin.close()
        assert job.wait() == 0
    assert losses_of(opscope) == {"unrecorded-process": 1}
    assert f"{file.name} was removed" in opscope("ops", "trace").stderr


def test_a_python_that_hands_over_to_another_has_lost_nothing(opscope):
    work = "import time; time.sleep(0.1)"
    opscope.run_python(f"{work}; import os, sys; os.execv(sys.executable, [sys.executable, '-c', {work!r}])")
    quality = opscope.json("summary", "trace")["quality"]
    assert quality["complete"] and not quality["notes"]


CROWD = """
    pthread_barrier_t all;
    pthread_barrier_init(&all, nullptr, 2000);
    std::vector<std::thread> threads(2000);
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        for (int turn = 0; turn < 2; ++turn) { { OPSCOPE_SCOPE("work"); } pthread_barrier_wait(&all); }
      });
    }
    for (std::thread& thread : threads) thread.join();"""


def test_thousands_of_live_threads_lose_nothing(opscope, compile_program):
    program = compile_program(CROWD, more_headers=["vector"])
    for flags in ([], ["--max-size", "200MB"]):
        opscope("run", "-q", "-o", "trace", "--overwrite", *flags, "--", program)
        answer = opscope.json("ops", "trace")
        assert answer["rows"][0]["count"] == 4000 and answer["quality"]["dropped"] == 0
