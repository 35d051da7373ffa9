"""The recorded program is not harmed, and cannot tell that it is wrapped."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import BUILD, Command, eventually

RECKLESS = """
    const int mine = open("mine", O_RDWR | O_CREAT, 0600);
    opscope::Options options("trace");
    options.on_full = "wait";
    std::atomic<bool> done{false};
    std::thread records([&] {
      for (int round = 0; round < 60; ++round) {
        const opscope::Recording recording(options);
        for (int turn = 0; turn < 20000; ++turn) opscope::Scope{"work"};
      }
      done = true;
    });
    int closed = 0;
    while (!done) {
      for (int fd = mine + 1; fd < mine + 8; ++fd) dup2(mine, fd);
      for (int fd = mine + 1; fd < mine + 8; ++fd) closed += close(fd) != 0;
    }
    records.join();
    return closed;"""


def test_a_program_that_replaces_and_closes_descriptors_keeps_its_own(opscope, compile_program, tmp_path):
    program = compile_program(RECKLESS, more_headers=["fcntl.h", "atomic"])
    done = subprocess.run([program], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, (tmp_path / "mine").read_bytes()) == (0, "", b"")
    answer = opscope.json("ops", "trace")
    assert answer["rows"][0]["count"] == 60 * 20000 and answer["quality"]["complete"]


def test_the_recorder_holds_no_descriptor_of_the_programs(opscope, compile_program):
    body = """
        int ends[2];
        if (pipe(ends) != 0) return 1;
        { OPSCOPE_SCOPE("work"); }
        close(ends[1]);
        char byte;
        return read(ends[0], &byte, 1) != 0 || dup(0) != ends[1] || dup(0) != ends[1] + 1;"""
    opscope("run", "-o", "trace", "--", compile_program(body))


def test_output_is_flushed_when_the_main_thread_ends_first(opscope, compile_program):
    body = """
        { OPSCOPE_SCOPE("work"); }
        atexit([] { OPSCOPE_SCOPE("at exit"); });
        printf("buffered");
        pthread_exit(nullptr);"""
    assert opscope("run", "-o", "trace", "--", compile_program(body)).stdout == "buffered"
    assert set(opscope.rows("ops")) == {"work", "at exit"}


BUSY = """
    std::atomic<bool> done{false};
    std::atomic<long> count{0};
    const auto work = [&] {
      for (; !done; ++count) { opscope::AsyncScope outer{"work"}; OPSCOPE_SCOPE("work"); usleep(0); }
    };
    { OPSCOPE_SCOPE("first"); }
    std::thread one(work), two(work);
    printf("%d\\n", getpid()), fflush(stdout);
    getchar();
    done = true, one.join(), two.join();
    printf("%ld\\n", 2 * count), fflush(stdout);
    raise(SIGKILL);"""


def cut_as_its_owner(pool):
    pool.chmod(0o600)
    os.truncate(pool, 0)


def write_over(pool):
    pool.chmod(0o600)
    pool.write_bytes(b"other")


def copy_and_cut(pool):
    """As logrotate does."""
    assert pool.read_bytes().startswith(b"OPSPOOL1")
    cut_as_its_owner(pool)


def cut_while_it_is_open(pool):
    with pool.open("rb"):
        cut_as_its_owner(pool)


def ask_and_cut(pool):
    Command(pool.parent)("ops", ".")
    cut_as_its_owner(pool)


def be_turned_away_and_cut(pool):
    """As tar is, which will not wait."""
    with pytest.raises(BlockingIOError):
        os.open(pool, os.O_RDONLY | os.O_NONBLOCK)
    time.sleep(0.003)
    cut_as_its_owner(pool)


@pytest.mark.parametrize(
    "harm",
    [
        cut_as_its_owner,
        write_over,
        Path.unlink,
        copy_and_cut,
        cut_while_it_is_open,
        ask_and_cut,
        be_turned_away_and_cut,
    ],
)
def test_a_job_outlives_its_pool_and_a_later_kill_still_loses_nothing(opscope, compile_program, harm):
    with opscope.job("--on-full", "wait", "--", compile_program(BUSY, more_headers=["atomic"])) as job:
        job.stdout.readline()
        [pool] = opscope.directory.glob("trace/*.pool")
        for _ in range(2):
            assert stat.S_IMODE(pool.stat().st_mode) == 0o400
            harm(pool)
            eventually(lambda: pool.exists() and pool.stat().st_size > 388 << 10, 20)
        job.stdin.close()
        count = int(job.stdout.readline())
        assert job.wait() == -signal.SIGKILL
    assert opscope.rows("ops")["work"]["count"] == count
    assert opscope.json("ops", "trace")["quality"]["dropped"] == 0


# As in a sandbox or on a file system that has no leases.
WITHOUT_LEASES = """
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_SETLEASE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{6, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
      return 9;
    return execl(getenv("PYTHON"), "python", "-c", getenv("SCRIPT"), nullptr);"""
FILTER_HEADERS = ["fcntl.h", "linux/filter.h", "linux/seccomp.h", "sys/prctl.h", "sys/syscall.h"]


@pytest.mark.parametrize("harm", [cut_as_its_owner, write_over])
@pytest.mark.parametrize("first", ["pass", "faulthandler.enable()"])
def test_where_there_are_no_leases_a_job_outlives_its_pool_and_the_loss_is_told(
    opscope, compile_program, harm, first
):
    script = f"""
import faulthandler, select, sys, time
sys.path.insert(0, "{BUILD}/python")
import opscope
with opscope.scope("first"): {first}
time.sleep(0.6)
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    with opscope.scope("work"): time.sleep(0.0001)
for _ in range(100_000):
    with opscope.scope("later"): pass
print("done")"""
    program = compile_program(WITHOUT_LEASES, more_headers=FILTER_HEADERS)
    with opscope.job("--", program, env={"PYTHON": sys.executable, "SCRIPT": script}) as job:
        job.stdout.readline()
        eventually(lambda: "first" in opscope.rows("ops"), 20)
        [pool] = opscope.directory.glob("trace/*.pool")
        harm(pool)
        eventually(lambda: opscope.json("ops", "trace")["quality"]["dropped"] > 0, 20)
        job.stdin.close()
        assert job.stdout.read() == "done\n" and job.wait() == 0
    quality = opscope.json("ops", "trace")["quality"]
    assert {loss["cause"] for loss in quality["losses"]} == {"lost-pool", "unrecorded-process"}
    assert not quality["complete"]
    assert opscope.rows("ops")["first"]["count"] == 1


STOPPED = """
import faulthandler, os, signal, sys, threading, time
sys.path.insert(0, "{build}/python")
import opscope
def work():
    {in_thread}
    while not done:
        with opscope.scope("work"): pass
        time.sleep(0.0001)
with opscope.scope("first"): {first}
done = False
thread = threading.Thread(target=work)
thread.start()
time.sleep(3)
print(os.getpid(), flush=True)
sys.stdin.read()
done = True
thread.join()
print("done")"""


def cut_and_fill_again(pool):
    size = pool.stat().st_size
    cut_as_its_owner(pool)
    os.truncate(pool, size)


def test_a_job_outlives_a_pool_that_is_cut_after_its_lease_ran_out_and_the_loss_is_told(tmp_path):
    """Each job waits 45 s for the kernel, so they do it together."""

    def try_out(name, harm, first="pass", in_thread="pass"):
        (tmp_path / name).mkdir()
        opscope = Command(tmp_path / name)
        script = STOPPED.format(build=BUILD, first=first, in_thread=in_thread)
        with opscope.job("--", sys.executable, "-c", script) as job:
            pid = int(job.stdout.readline())
            eventually(lambda: "first" in opscope.rows("ops"), 20)
            [pool] = opscope.directory.glob("trace/*.pool")
            os.kill(pid, signal.SIGSTOP)
            eventually(lambda: "T (stopped)" in Path(f"/proc/{pid}/status").read_text(), 20)
            harm(pool)
            os.kill(pid, signal.SIGCONT)
            eventually(lambda: opscope.json("ops", "trace")["quality"]["dropped"] > 0, 20)
            job.stdin.close()
            assert (name, job.stdout.read(), job.wait()) == (name, "done\n", 0)
        quality = opscope.json("ops", "trace")["quality"]
        assert "unrecorded-process" in {loss["cause"] for loss in quality["losses"]}
        assert not quality["complete"]

    block = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())"
    jobs = [
        ("cut", cut_as_its_owner),
        ("filled", cut_and_fill_again),
        ("written", write_over),
        ("faulthandler", cut_as_its_owner, "faulthandler.enable()"),
        ("worker", cut_as_its_owner, "import torch; torch._C._set_worker_signal_handlers()"),
        ("blocked", cut_as_its_owner, "pass", block),
    ]
    with ThreadPoolExecutor(len(jobs)) as threads:
        for job in [threads.submit(try_out, *job) for job in jobs]:
            job.result()


@pytest.mark.parametrize("pool_apart", [False, True])
def test_a_reader_with_no_right_to_the_jobs_memory_leaves_its_pool_alone(
    opscope, compile_program, tmp_path, pool_apart
):
    program = compile_program(
        """prctl(PR_SET_DUMPABLE, 0);
        for (int i = 0; i < 100; ++i) { OPSCOPE_SCOPE("work"); }
        puts("ready"), fflush(stdout), getchar();""",
        more_headers=["sys/prctl.h"],
    )
    (tmp_path / "apart").mkdir()
    options = ["--options", json.dumps({"pool_dir": str(tmp_path / "apart")})] * pool_apart
    # Root may read any process, unless it gives that right up.
    reader = ["setpriv", "--bounding-set=-sys_ptrace"] * (os.geteuid() == 0)

    def read():
        command = [*reader, BUILD / "bin/opscope", "ops", tmp_path / "trace", "--format", "json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    with opscope.job(*options, "--", program) as job:
        job.stdout.readline()
        [pool] = tmp_path.rglob("*.pool")
        inode = pool.stat().st_ino
        eventually(lambda: [row["count"] for row in read()["rows"]] == [100], 20)
        assert "is not written yet" in read()["quality"]["notes"][0]
        assert pool.stat().st_ino == inode
        job.stdin.close()
        assert job.wait() == 0
    assert list((tmp_path / "apart").glob("*/*")) == []


OBSERVANT = """
import inspect, logging, sys, traceback, warnings
with warnings.catch_warnings(record=True) as heard:
    warnings.simplefilter("always")
    import torch
    def look():
        for level in range(1, 9): warnings.warn("look", stacklevel=level)
        print([(frame.filename, frame.lineno, frame.name) for frame in traceback.extract_stack()])
    class Layer(torch.nn.Linear):
        def forward(self, x, fails=False):
            look()
            return 1 / (not fails) * x
    class Optimizer(torch.optim.SGD):
        def step(self): look()
    model = torch.nn.Sequential(Layer(1, 1), torch.nn.Softmax())
    model(torch.ones(1, 1))
    model[0].register_forward_hook(lambda *_: look())
    torch.profiler.record_function("range")(model)(torch.ones(1, 1))
    Optimizer(model.parameters()).step()
    profile = torch.profiler.profile()
    for _ in range(2):
        with profile: pass
for warning in heard: print(warning.filename, warning.lineno, warning.message)
for fail in (lambda: model[0](1, fails=True), torch.profiler.record_function(3).__enter__):
    try: fail()
    except Exception: print(traceback.format_exc())
ranges = torch.profiler.record_function
for function in (model._call_impl, ranges.__enter__, ranges.__exit__, profile.prepare_trace):
    print(inspect.signature(function), function.__qualname__, function.__module__, vars(function))
    print(inspect.getfile(function), inspect.getsource(function))
"""


def test_warnings_tracebacks_and_introspection_are_as_without_opscope(opscope):
    plain = subprocess.check_output([sys.executable, "-c", OBSERVANT], text=True, stderr=subprocess.DEVNULL)
    assert "ZeroDivisionError" in plain and "Implicit dimension" in plain
    for adapter in ("on", "off"):
        assert (
            opscope.run_python(OBSERVANT, "--overwrite", env={"OPSCOPE_TORCH_ADAPTER": adapter}).stdout
            == plain
        )
        assert {"Sequential", "range"} <= set(opscope.rows("ops"))


def test_an_import_that_warns_or_fails_shows_no_frame_of_ours(opscope, tmp_path):
    (tmp_path / "torch.py").write_text("import warnings\nwarnings.warn('old', stacklevel=2)\n1 / 0\n")
    command = [sys.executable, "-c", "import torch"]
    plain = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stderr
    assert "<string>:1: UserWarning" in plain
    assert opscope("run", "--", *command, status=1).stderr.startswith(plain)


DECORATED = """
import asyncio, warnings, opscope
def plain(): warnings.warn("old", stacklevel=2)
def generator(): yield warnings.warn("old", stacklevel=2)
async def coroutine(): warnings.warn("old", stacklevel=2)
async def call(decorate):
    decorate(plain)()
    list(decorate(generator)())
    await decorate(coroutine)()
for decorate in (lambda function: function, opscope.scope("work")):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        asyncio.run(call(decorate))
    print([(warning.filename, warning.lineno) for warning in heard])
"""


def test_a_decorated_function_warns_at_its_caller(run_with_package):
    plain, decorated = run_with_package(DECORATED).splitlines()
    assert plain.count("script.py") == 3 and decorated == plain


@pytest.mark.parametrize(
    "trouble",
    [
        'rename("trace", "moved"); { OPSCOPE_SCOPE("work"); } usleep(600000);',
        'if (fork() == 0) { rename("trace", "moved"); OPSCOPE_SCOPE("work"); } else wait(nullptr);',
    ],
    ids=["on the recorder's thread", "on the program's"],
)
def test_a_warning_stays_out_of_a_file_that_took_the_place_of_standard_error(
    opscope, compile_program, tmp_path, trouble
):
    body = """
        { OPSCOPE_SCOPE("first"); }
        if (getenv("CLOSES")) for (int fd = 0; fd < 3; ++fd) close(fd), open("mine", O_WRONLY | O_APPEND);
        """
    program = compile_program(body + trouble, more_headers=["fcntl.h"])
    (tmp_path / "mine").touch()
    assert "No such file" in opscope("run", "-q", "-o", "trace", "--", program).stderr
    (tmp_path / "moved").rename(tmp_path / "earlier")
    opscope("run", "-q", "-o", "trace", "--", program, env={"CLOSES": "1"})
    assert (tmp_path / "mine").read_text() == ""


def test_a_warning_past_the_limit_on_file_sizes_kills_nobody(opscope, compile_program):
    body = """
        const rlimit none{0, 0};
        setrlimit(RLIMIT_FSIZE, &none);
        OPSCOPE_SCOPE("work");
        return 7;"""
    program = compile_program(body, more_headers=["sys/resource.h"])
    opscope("run", "-q", "--", "sh", "-c", f"{program} 2> log", status=7)


FAILING = """
import asyncio, dataclasses, traceback, opscope
@dataclasses.dataclass(frozen=True)
class Frozen(Exception): pass
def plain(): raise Frozen
def generator():
    yield
    raise Frozen
async def coroutine(): raise Frozen
async def stream():
    yield
    raise Frozen
async def call(decorate):
    def thrown():
        next(source := decorate(generator)())
        source.throw(KeyError())
    async def streamed(): [item async for item in decorate(stream)()]
    for fail in (decorate(decorate(plain)), lambda: decorate(plain)(1), lambda: list(decorate(generator)()),
                 thrown, decorate(coroutine), streamed):
        try: await fail()
        except Exception: print(traceback.format_exc())
for decorate in (lambda function: function, opscope.scope("work")):
    asyncio.run(call(decorate))
    print("---")
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="its `raise` keeps the traceback that it caught")
def test_the_traceback_of_a_decorated_function_has_no_frame_of_ours(run_with_package):
    plain, decorated, _ = run_with_package(FAILING).split("---\n")
    assert plain.count("Traceback") == 6 and decorated == plain


def test_eval_adds_no_frame(opscope):
    script = """
import torch, traceback
class Model(torch.nn.Module):
    def train(self, mode): print([frame.name for frame in traceback.extract_stack()])
Model().eval()
"""
    assert opscope.run_python(script).stdout == "['<module>', 'eval', 'train']\n"
