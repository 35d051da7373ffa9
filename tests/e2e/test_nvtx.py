"""The option `nvtx`, through NVTX's real headers, against stand-ins for Nsight and the CUDA driver."""

import re
import subprocess

import pytest
from conftest import BUILD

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


def test_ranges_are_mirrored_in_pairs_and_the_profiler_follows(opscope, compile_program, tmp_path):
    headers = re.search(r"OPSCOPE_NVTX_INCLUDE:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    if headers.endswith("NOTFOUND"):
        pytest.skip("opscope was built without the CUDA toolkit's NVTX headers")
    tool = tmp_path / "libcuda.so.1"
    build = ["c++", "-shared", "-fPIC", f"-I{headers}", "-Wl,-soname,libcuda.so.1", "-xc++", "-", "-o", tool]
    subprocess.run(build, input=TOOL, text=True, check=True)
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
