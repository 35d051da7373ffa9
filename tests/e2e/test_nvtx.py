"""NVTX in and out, through its real headers and PyPI's binding. Nsight and the CUDA driver are stand-ins."""

import subprocess

from conftest import headers_named

# NVTX loads it as it would Nsight. The program loads it as the driver.
TOOL = """
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <cstdio>
using Event = const nvtxEventAttributes_t*;
static nvtxDomainHandle_t create(const char* name) {
  return printf("domain %s\\n", name), nvtxDomainHandle_t(8);
}
static int push(nvtxDomainHandle_t, Event event) { return printf("push %s\\n", event->message.ascii); }
static int pop(nvtxDomainHandle_t) { return puts("pop"); }
static void mark(nvtxDomainHandle_t, Event event) { printf("mark %s\\n", event->message.ascii); }
static nvtxRangeId_t begin(nvtxDomainHandle_t, Event event) {
  return printf("begin %s\\n", event->message.ascii);
}
static void end(nvtxDomainHandle_t, nvtxRangeId_t range) { printf("end %lu\\n", range); }
extern "C" int cuProfilerStart() { return puts("cuProfilerStart"), 0; }
extern "C" int cuProfilerStop() { return puts("cuProfilerStop"), 0; }
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exports) {
  NvtxFunctionTable table;
  unsigned size;
  static_cast<const NvtxExportTableCallbacks*>(exports(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = NvtxFunctionPointer(create);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = NvtxFunctionPointer(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = NvtxFunctionPointer(pop);
  *table[NVTX_CBID_CORE2_DomainMarkEx] = NvtxFunctionPointer(mark);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = NvtxFunctionPointer(begin);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = NvtxFunctionPointer(end);
  return 1;
}
"""


def build_tool(tmp_path):
    headers = headers_named("OPSCOPE_NVTX_INCLUDE")
    tool = tmp_path / "libcuda.so.1"
    build = ["c++", "-shared", "-fPIC", f"-I{headers}", "-Wl,-soname,libcuda.so.1", "-xc++", "-", "-o", tool]
    subprocess.run(build, input=TOOL, text=True, check=True)
    return tool


def test_pytorchs_operators_are_mirrored_by_name(opscope, tmp_path):
    text = "import torch\nfor _ in range(3): torch.ones(2).neg_()"
    env = {"NVTX_INJECTION64_PATH": str(build_tool(tmp_path)), "OPSCOPE_NVTX": "on"}
    assert opscope.run_python(text, env=env).stdout.splitlines().count("push aten::neg_") == 3


def test_ranges_are_mirrored_in_pairs_and_the_profiler_follows(opscope, compile_program, tmp_path):
    tool = build_tool(tmp_path)
    program = compile_program("""
        const opscope::Graph graph(1, OPSCOPE_HOST, "net", {{"relu", "Relu"}});
        opscope::Recording recording("trace");
        { opscope::Recording second; }
        {
          opscope::Step step{7};
          for (int i = 0; i < 2; ++i) { OPSCOPE_SCOPE("fixed"); }
          opscope::NodeScope node{1, 0};
          opscope::instant("now");
        }
        opscope::push("across the stop");
        recording.stop();
        opscope::pop();
        OPSCOPE_SCOPE("after");""")
    env = {"LD_PRELOAD": str(tool), "NVTX_INJECTION64_PATH": str(tool)}
    assert subprocess.check_output([program], cwd=tmp_path, env={**env, "JOB_ID": "j"}) == b""
    heard = subprocess.check_output(
        [program], cwd=tmp_path, env={**env, "JOB_ID": "j", "OPSCOPE_NVTX": "on"}, text=True
    )
    assert ", ".join(heard.splitlines()) == (
        "cuProfilerStart, domain opscope, begin step 7, push fixed, pop, push fixed, pop, push relu, "
        "mark now, pop, end 13, push across the stop, cuProfilerStop, pop"
    )
    assert {row["name"]: row["count"] for row in opscope.json("ops", "trace")["rows"]}["fixed"] == 4


NVTX_PROGRAM = """
    nvtxNameOsThreadA(gettid(), "main loop");
    const auto domain = nvtxDomainCreateW(L"solver");
    nvtxDomainNameCategoryA(domain, 3, "io");
    nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, 3};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    event.payloadType = NVTX_PAYLOAD_TYPE_INT64;
    event.payload.llValue = 42;
    const int depths[] = {nvtxRangePushA("outer"), nvtxDomainRangePushEx(domain, &event),
        nvtxRangePushW(L"wide \\u00e9\\U0001F600"),
                          nvtxRangePop(), nvtxRangePop(), nvtxDomainRangePop(domain), nvtxRangePop()};
    for (int depth : depths) printf("%d ", depth);
    nvtxMarkA("mark");
    const auto range = nvtxRangeStartA("across threads");
    std::atomic<int> tid = 0;
    std::thread worker([&] {
      { nvtx3::scoped_range scope{"in C++"}; }
      for (tid = gettid(); tid != 0;) usleep(100);
      nvtxRangeEnd(range);
      nvtxRangePushA("never popped");
    });
    while (tid == 0) usleep(100);
    nvtxNameOsThreadW(tid, L"named from outside");
    tid = 0;
    worker.join();
    nvtxRangePushA(nullptr);
    nvtxRangePop();
    nvtxRangeEnd(123456789);
    { OPSCOPE_SCOPE("opscope's own"); }"""


def test_a_programs_ranges_become_scopes_and_nothing_is_recorded_twice(opscope, compile_program):
    flags = [f"-I{headers_named('OPSCOPE_NVTX_INCLUDE')}"]
    program = compile_program(NVTX_PROGRAM, flags=flags, more_headers=["nvtx3/nvtx3.hpp", "atomic"])
    names = [
        "outer",
        "solver:registered",
        "wide é😀",
        "across threads",
        "in C++",
        "(unnamed)",
        "opscope's own",
    ]
    for mirrors in ("off", "on"):
        done = opscope("run", "--overwrite", "--nvtx", mirrors, "-o", "trace", "--", program)
        assert done.stdout == "0 0 1 1 0 0 -1 "
        rows = opscope.rows("ops")
        assert {name: row["count"] for name, row in rows.items()} == {
            **dict.fromkeys(names, 1),
            "never popped": 0,
        }
        assert opscope.json("ops", "trace")["quality"]["events"] == len(names) + 2
    threads = {row["thread_name"]: row["open"] for row in opscope.json("status", "trace")["rows"]}
    assert threads == {"main loop": [], "named from outside": ["never popped"]}
    opscope("run", "--overwrite", "--nvtx-in", "off", "-o", "trace", "--", program)
    assert list(opscope.rows("ops")) == ["opscope's own"]


def test_pythons_binding(opscope):
    headers_named("OPSCOPE_NVTX_INCLUDE")
    opscope.run_python("""
import nvtx, threading, time
@nvtx.annotate("decorated", domain="app", category="work", payload=1.5)
def work():
    with nvtx.annotate("inner"):
        time.sleep(0.01)
for _ in range(3): work()
started = nvtx.start_range("request")
thread = threading.Thread(target=nvtx.end_range, args=(started,))
thread.start(), thread.join()
nvtx.push_range("pushed"), nvtx.mark("now"), nvtx.pop_range()
""")
    rows = opscope.rows("ops")
    assert {name: row["count"] for name, row in rows.items()} == {
        "app:decorated": 3,
        "inner": 3,
        "request": 1,
        "pushed": 1,
    }
    assert rows["app:decorated"]["self_ns"] == rows["app:decorated"]["total_ns"] - rows["inner"]["total_ns"]


def test_a_range_that_ends_with_a_payload_ends_as_nccls_do(opscope, compile_program):
    body = """
        const auto domain = nvtxDomainCreateA("NCCL");
        nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
        event.messageType = NVTX_MESSAGE_TYPE_ASCII;
        event.message.ascii = "init";
        const nvtxPayloadData_t payload{1, sizeof event, &event};
        nvtxDomainRangePushEx(domain, &event);
        nvtxRangePushPayload(domain, &payload, 1);
        nvtxDomainRangePop(domain);
        usleep(20'000);
        nvtxRangePopPayload(domain, &payload, 1);
        nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &event), &payload, 1);"""
    flags = [f"-I{headers_named('OPSCOPE_NVTX_INCLUDE')}"]
    program = compile_program(body, flags=flags, more_headers=["nvtx3/nvToolsExtPayload.h"])
    opscope("run", "-o", "trace", "--", program)
    row = opscope.rows("ops")["NCCL:init"]
    assert (row["count"], row["unfinished"]) == (2, 0) and row["total_ns"] >= 20e6


def test_another_tools_injection_is_left_alone(opscope):
    headers_named("OPSCOPE_NVTX_INCLUDE")
    env = {"NVTX_INJECTION64_PATH": "/opt/nsight/injection.so"}
    done = opscope("run", "--", "printenv", "NVTX_INJECTION64_PATH", env=env)
    assert done.stdout == "/opt/nsight/injection.so\n"
    assert "NVTX ranges are not being recorded: NVTX_INJECTION64_PATH names another tool" in done.stderr


def test_xla_is_given_no_domain_so_that_its_own_profiler_keeps_its_names(opscope, compile_program):
    """tsl/profiler/lib/scoped_annotation.h pushes to NVTX, and not to its own stack, if it has a domain."""
    program = compile_program(
        """printf("%d%d", nvtxDomainCreateA("TSL") != nullptr, nvtxDomainCreateA("TSL2") != nullptr);""",
        flags=[f"-I{headers_named('OPSCOPE_NVTX_INCLUDE')}"],
        more_headers=["nvtx3/nvToolsExt.h"],
    )
    assert opscope("run", "-o", "trace", "--", program).stdout == "01"
