"""The cap on a trace for which none was given. A small disk makes it 64 MB."""

import json
import subprocess

import pytest

MB = 1 << 20
# A step takes about 200 KB of the disk.
NOISY = """
    std::mt19937_64 random;
    const auto work = [&](int first, int last) {
      for (int step = first; step < last; ++step) {
        opscope::Step scope{step};
        OPSCOPE_SCOPE("work");
        for (int turn = 0; turn < 200; ++turn) {
          std::string noise(1000, ' ');
          for (char& letter : noise) letter = '!' + random() % 90;
          opscope::Scope{opscope::Kind::user, "noise", {{"text", noise}}};
        }
      }
    };
    const int steps = atoi(getenv("STEPS")), ranks = atoi(getenv("RANKS"));
    if (getenv("UNTIDY")) kill(getppid(), SIGSTOP);
    for (int rank = 0; rank < ranks; ++rank) {
      if (getenv("IN_TURN")) wait(nullptr);
      for (glob_t pools; getenv("TIDY") && glob("disk/t/*.pool", 0, nullptr, &pools) == 0;) usleep(10000);
      if (fork() != 0) continue;
      opscope_set_rank(rank);
      work(0, steps);
      if (getenv("DIES")) raise(SIGKILL);
      return 0;
    }
    while (wait(nullptr) > 0) {}
    kill(getppid(), SIGCONT);"""


@pytest.fixture
def record_on_a_small_disk(opscope, compile_program, tmp_path):
    """Gives the sizes of the trace's files, by suffix."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("this user may not mount a tmpfs")
    program = compile_program(NOISY, flags=["-O1"], more_headers=["random", "glob.h"])
    (tmp_path / "disk").mkdir()

    def record(variables, flags=""):
        run = (
            f"{variables} {opscope.path} run -q -o disk/t --on-full wait --pool-size 2MB {flags} -- {program}"
        )
        script = f"mount -t tmpfs -o size=200m none disk && {run} && rm -rf trace && cp -r disk/t trace"
        subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, check=True)
        sizes = {}
        for file in (tmp_path / "trace").iterdir():
            sizes[file.suffix] = sizes.get(file.suffix, 0) + file.stat().st_size
        return sizes

    return record


@pytest.mark.parametrize("ending", ["", "DIES=1"])
def test_the_first_steps_the_last_and_every_steps_time_outlive_the_cap(
    opscope, record_on_a_small_disk, ending
):
    assert 48 * MB < sum(record_on_a_small_disk(f"STEPS=300 RANKS=2 {ending}").values()) <= 64 * MB
    steps = opscope.json("steps", "trace")
    for rank in (0, 1):
        rows = [row for row in steps["rows"] if row["rank"] == rank]
        assert [row["step"] for row in rows] == list(range(300)) and all(row["duration_ns"] for row in rows)
        assert not rows[0]["rotated"] and not rows[-1]["rotated"]
    quality = steps["quality"]
    assert any(row["rotated"] for row in steps["rows"]) and quality["complete"] == (not ending)
    kept = sum(row["count"] for row in opscope.json("ops", "trace")["rows"])
    assert quality["dropped"] + quality["skipped"] == 0
    assert 0 <= kept + quality["rotated"] - 2 * 300 * 201 <= 2 * 300
    for step in (0, 299):
        assert opscope.rows("ops", "--steps", step)["noise"]["count"] == 2 * 200
    for verb in ("summary", "ops", "steps", "status"):
        assert "default cap of 64MB" in opscope(verb, "trace").stderr
    assert "default cap" in json.dumps(quality)


def test_a_trace_far_from_the_cap_or_told_to_have_none_is_plain_files(record_on_a_small_disk):
    assert set(record_on_a_small_disk("STEPS=100 RANKS=1")) == {".opscope", ".job"}
    sizes = record_on_a_small_disk("STEPS=450 RANKS=1", "--max-size none")
    assert set(sizes) == {".opscope", ".job"} and sizes[".opscope"] > 64 * MB


@pytest.mark.parametrize("ending", ["", "DIES=1"])
def test_the_events_of_ranks_that_had_ended_are_counted_when_they_go(opscope, record_on_a_small_disk, ending):
    assert sum(record_on_a_small_disk(f"STEPS=20 RANKS=24 IN_TURN=1 TIDY=1 {ending}").values()) <= 64 * MB
    quality = opscope.json("ops", "trace")["quality"]
    steps = opscope.json("steps", "trace")["rows"]
    assert [(row["rank"], row["step"]) for row in steps] == [
        (rank, step) for rank in range(24) for step in range(20)
    ]
    # A step whose events have gone is counted with them, and again for its row.
    twice = quality["events"] + quality["rotated"] - 24 * 20 * 202
    assert quality["rotated"] > 0 and 0 <= twice <= sum(row["rotated"] for row in steps)
    assert "default cap" in json.dumps(quality)
    markdown = opscope("diff", "trace", "trace", "--format", "markdown").stdout
    assert f"let {2 * quality['rotated']:,} events go" in markdown


KILLED_AFTER_A_WRITE = """
#include <csignal>
#include <sys/syscall.h>
#include <unistd.h>
extern "C" ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  static int large = 0;
  const ssize_t written = syscall(SYS_pwrite64, file, bytes, size, offset);
  if (size > 30000 && ++large == 3) kill(getpid(), SIGKILL);
  return written;
}
"""


def test_a_block_that_was_written_just_before_a_kill_counts_once(opscope, compile_program, tmp_path):
    (tmp_path / "killed.h").write_text(KILLED_AFTER_A_WRITE)
    program = compile_program(
        NOISY, flags=["-rdynamic", f"-I{tmp_path}"], more_headers=["random", "glob.h", "killed.h"]
    )
    opscope(
        "run", "-q", "-o", "trace", "--max-size", "200MB", "--", program, env={"STEPS": "200", "RANKS": "1"}
    )
    kept = opscope.json("ops", "trace")["quality"]
    assert not kept["complete"] and kept["rotated"] == 0
    for ring in tmp_path.glob("trace/*.ring"):
        ring.unlink()
    gone = opscope.json("ops", "trace")["quality"]
    assert 0 <= gone["events"] + gone["rotated"] - kept["events"] <= kept["steps"]


def test_pools_that_have_filled_the_cap_are_still_folded_in(opscope, record_on_a_small_disk):
    """`run` is stopped meanwhile, so the pools of the killed ranks pile up."""
    sizes = record_on_a_small_disk("STEPS=8 RANKS=36 IN_TURN=1 UNTIDY=1 DIES=1")
    assert ".pool" not in sizes and sum(sizes.values()) <= 64 * MB
    assert opscope.json("steps", "trace")["rows"][-1]["rank"] == 35
