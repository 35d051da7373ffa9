"""Ranks that are read by an executor's workers give the answers of a local read."""

from conftest import BUILD, DDP_JOB, LOOPBACK, ROOT, torchrun

PRELUDE = f"""
import concurrent.futures, json, multiprocessing, os, pathlib, signal, sys, threading, time
import opscope, pytest
sys.path.insert(0, "{ROOT}/tests/e2e")
from conftest import differences

def assert_same(executor, *paths, **filters):
    here, spread = opscope.open(*paths, **filters), opscope.open(*paths, **filters, executor=executor)
    for ask in (lambda trace: trace.summary(), lambda trace: trace.ranks(), lambda trace: trace.steps(),
                lambda trace: trace.ops(by="shape"), lambda trace: trace.ops(by="module"),
                lambda trace: trace.tasks(), lambda trace: trace.memory(), lambda trace: trace.stages()):
        assert differences(ask(here), ask(spread)) == [], (paths, filters)
    assert str(here.summary()) == str(spread.summary())

def cluster(**options):
    from distributed import Client, LocalCluster
    return Client(LocalCluster(host="127.0.0.1", dashboard_address=None, threads_per_worker=1, **options))
"""


def as_main(body):
    return PRELUDE + 'if __name__ == "__main__":' + body.replace("\n", "\n    ")


def record_ranks(opscope, ranks, directory="trace", steps=40):
    for rank in ranks:
        job = BUILD / "tests/tangled_job", rank, steps
        opscope("run", "-q", "-o", directory, "--", *job, env={"RANK": str(rank), "OPSCOPE_JOB_ID": "a"})


def test_a_real_job_with_its_launcher_in_a_pool_of_processes(opscope, run_with_package):
    opscope(
        "run", "-q", "-o", "trace", "--memory", "on", "--", *torchrun(3), DDP_JOB, 12, "late=1", env=LOOPBACK
    )
    run_with_package(
        as_main("""
with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
    for filters in ({}, {"rank": [0, 2]}, {"steps": range(3, 8)}, {"time": (0.5, None)}):
        assert_same(pool, "trace", **filters)
    assert opscope.open("trace", executor=pool).ranks()["straggler"] == 1
    opscope.convert("trace", output="one.optables")
    assert_same(pool, "one.optables")
    for path, filters, message in (("absent", {}, "No such file"), ("trace", {"rank": 5}, "one of 0, 1, 2"),
                                   ("trace", {"steps": 99}, "from 0 to 11")):
        with pytest.raises(opscope.Error, match=message):
            opscope.open(path, executor=pool, **filters)
with pytest.raises(opscope.Error, match="give a Dask client"):
    opscope.open("trace", executor=4)
""")
    )


def test_other_profilers_traces_of_several_files(run_with_package, shared_traces):
    run_with_package(
        as_main(f"""
entries = pathlib.Path("{shared_traces}").glob("*/*")
folders = [path for path in entries if path.is_dir() and path.parent.name != "not-a-timeline"]
folders = [path for path in folders if sum(file.is_file() for file in path.rglob("*")) > 1]
assert len(folders) > 8
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    for folder in folders:
        here, spread = opscope.open(folder), opscope.open(folder, executor=pool)
        assert differences(here.summary(), spread.summary()) == [], folder
""")
    )


def test_dask_survives_a_worker_that_is_killed_midway(opscope, run_with_package):
    record_ranks(opscope, range(12))
    # Rank 1, which the job's collectives show to be missing too.
    by_rank = sorted(opscope.directory.glob("trace/*.opscope"), key=lambda path: path.stat().st_mtime_ns)
    unreadable = by_rank[1]
    unreadable.write_bytes(unreadable.read_bytes()[:20])
    run_with_package(
        as_main("""
from distributed import WorkerPlugin

class DiesAtItsThirdTask(WorkerPlugin):
    begun = 0
    def transition(self, key, start, finish, **_):
        self.begun += finish == "executing" and os.path.exists("armed")
        if self.begun == 3:
            try:
                os.rename("armed", "fired")
            except OSError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

with cluster(n_workers=2) as client:
    client.register_plugin(DiesAtItsThirdTask())
    here, spread = opscope.open("trace"), opscope.open("trace", executor=client)
    pathlib.Path("armed").touch()
    summary = spread.summary()
    assert os.path.exists("fired")
    assert len(summary["ranks"]) == 11 and "no block of it is whole" in str(summary["quality"]["notes"])
    assert differences(here.summary(), summary) == []
    assert differences(here.ranks(), spread.ranks()) == []
""")
    )


def test_dask_reads_each_rank_where_its_files_are(opscope, run_with_package):
    """Each worker has a directory of its own, as a node has a disk."""
    for host in range(2):
        record_ranks(opscope, [host, host + 2], f"host{host}/trace")
    run_with_package(
        as_main("""
with cluster(n_workers=2) as client:
    addresses = list(client.nthreads())
    for host, address in enumerate(addresses):
        client.run(os.chdir, os.path.abspath(f"host{host}"), workers=[address])
    here, spread = opscope.open("host0", "host1"), opscope.open("trace", executor=client)
    assert [rank["rank"] for rank in spread.summary()["ranks"]] == [0, 1, 2, 3]
    assert differences(here.steps(), spread.steps()) == [] and differences(here.ops(), spread.ops()) == []
    client.retire_workers(addresses[:1], close_workers=True)
    with pytest.raises(opscope.Error, match="it is gone"):
        spread.tasks()
""")
    )
