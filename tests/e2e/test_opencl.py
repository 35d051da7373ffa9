"""The OpenCL layer and the example runtime, on a real OpenCL device."""

import csv
import re
import subprocess

import pytest
from conftest import BUILD

PRELUDE = """
cl::Context context(CL_DEVICE_TYPE_DEFAULT);
cl::Device device = context.getInfo<CL_CONTEXT_DEVICES>()[0];
cl::Buffer buffer(context, CL_MEM_READ_WRITE, 4096), other(context, CL_MEM_READ_WRITE, 4096);
cl::Program program(context, "kernel void twice(global int* x) { x[get_global_id(0)] *= 2; }", true);
cl::Kernel kernel(program, "twice");
kernel.setArg(0, buffer);
int host[1024] = {21};
"""


@pytest.fixture
def opencl_program(compile_program):
    flags = ["-DCL_HPP_TARGET_OPENCL_VERSION=300", "-include", "CL/opencl.hpp", "-lOpenCL"]
    return lambda body: compile_program(PRELUDE + body, flags=flags)


def by_name(answer):
    return {row["name"]: row for row in answer["rows"]}


def test_all_of_clpeaks_kernels_are_linked_to_launches(opscope):
    opscope("run", "-o", "trace", "--", "clpeak", "--kernel-latency")
    assert (
        sum(row["count"] for row in opscope.json("tasks", "trace")["rows"] if row["class"] == "compute")
        == 20_002
    )
    ops = opscope.json("ops", "trace")
    assert ops["unlaunched_device_ns"] == 0
    assert by_name(ops)["clEnqueueNDRangeKernel"]["device_ns"] == ops["device_ns"] > 0
    assert ops["quality"]["complete"] and ops["quality"]["losses"] == []


def test_the_program_cannot_tell_and_its_events_are_not_kept(opscope, opencl_program):
    program = opencl_program("""
        cl::CommandQueue queue(context, device);
        cl::Event event;
        queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, 4096, host);
        cl::UserEvent gate(context);
        const std::vector<cl::Event> after{gate};
        // If the layer waited for this, nothing would open the gate.
        queue.enqueueNDRangeKernel(kernel, {}, 1024, {}, &after, &event);
        usleep(100000);
        gate.setStatus(CL_COMPLETE);
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 4096, host);
        const int refused = queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 9999, host);
        for (int i = 0; i < 2000 && event.getInfo<CL_EVENT_REFERENCE_COUNT>() > 1; ++i) usleep(1000);
        cl_ulong time;
        size_t listed = 0;
        clGetCommandQueueInfo(queue(), CL_QUEUE_PROPERTIES_ARRAY, 0, nullptr, &listed);
        printf("%d %d %lu %zu %d %u", host[0], refused, queue.getInfo<CL_QUEUE_PROPERTIES>(), listed,
               event.getProfilingInfo(CL_PROFILING_COMMAND_END, &time),
               event.getInfo<CL_EVENT_REFERENCE_COUNT>());
        """)
    plain = subprocess.check_output([program], text=True)
    assert plain.startswith("42 -30 0 ")
    assert opscope("run", "-o", "trace", "--", program).stdout == plain
    assert {name: row["count"] for name, row in by_name(opscope.json("tasks", "trace")).items()} == {
        "write buffer": 1,
        "twice": 1,
        "read buffer": 1,
    }
    opscope("run", "-o", "off", "--opencl", "off", "--", program)
    opscope("tasks", "off", status=2)


def test_work_goes_to_the_scopes_nodes_and_steps_around_it(opscope, opencl_program):
    program = opencl_program("""
        cl::CommandQueue queue(context, device, CL_QUEUE_PROFILING_ENABLE);
        int32_t number;
        if (opscope_find_device(device(), &number)) return 1;
        const opscope::Graph graph(1, number, "net", {{"double", "Mul"}});
        std::vector<cl::Event> events(5);
        for (int index = 0; index < 5; ++index) {
          opscope::StreamStep step{number, queue(), index};
          {
            OPSCOPE_SCOPE("stage");
            queue.enqueueFillBuffer(buffer, 1, 0, 2048);
            queue.enqueueCopyBuffer(buffer, other, 0, 0, 1024);
          }
          step.forward_start();
          opscope::NodeScope node{1, 0};
          queue.enqueueNDRangeKernel(kernel, {}, 1024, {}, nullptr, &events[index]);
          step.backward_end();
        }
        if (!opscope::synchronize()) return 2;
        cl_ulong sum = 0;
        for (auto& event : events)
          sum += event.getProfilingInfo<CL_PROFILING_COMMAND_END>() -
                 event.getProfilingInfo<CL_PROFILING_COMMAND_START>();
        printf("%lu", sum);""")
    kernels_ns = int(opscope("run", "-o", "trace", "--", program).stdout)
    tasks = by_name(opscope.json("tasks", "trace"))
    assert [tasks[name]["bytes"] for name in ("fill buffer", "copy buffer")] == [5 * 2048, 5 * 1024]
    assert tasks["twice"]["total_ns"] == pytest.approx(kernels_ns, rel=1e-3)
    assert (
        by_name(opscope.json("ops", "trace"))["stage"]["device_ns"]
        == tasks["fill buffer"]["total_ns"] + tasks["copy buffer"]["total_ns"]
    )
    [node] = opscope.json("ops", "trace", "--by", "node")["rows"]
    assert (node["name"], node["count"], node["device_ns"]) == ("double", 5, tasks["twice"]["total_ns"])
    steps = opscope.json("steps", "trace")["rows"]
    assert sum(step["compute_ns"] for step in steps) == tasks["twice"]["total_ns"]
    assert all(
        step["interval_ns"] >= step["memory_ns"] and step["forward_backward_ns"] >= step["compute_ns"]
        for step in steps
    )


def test_work_that_never_ran_is_counted_and_does_not_hold_up_the_exit(opscope, opencl_program):
    program = opencl_program("""
        auto* queue = new cl::CommandQueue(context, device);
        queue->enqueueNDRangeKernel(kernel, {}, 1024);
        queue->finish();
        const std::vector<cl::Event> never{cl::UserEvent(context)};
        queue->enqueueNDRangeKernel(kernel, {}, 1024, {}, &never);
        exit(0);""")
    opscope("run", "-o", "trace", "--", program)
    answer = opscope.json("tasks", "trace")
    assert (by_name(answer)["twice"]["count"], answer["quality"]["dropped"]) == (1, 1)


FILL = "for (int i = 0; i < 50; ++i) queue.enqueueFillBuffer(buffer, 1, 0, 64); queue.finish();"


@pytest.mark.parametrize(
    "body",
    [
        f"cl::CommandQueue queue(context, device); {FILL} {FILL} _exit(0);",
        f"cl::CommandQueue queue(context, device); {FILL} opscope_reset_device(0); {FILL}",
        f"""static auto& last = *new std::function<void()>;
            atexit([] {{ last(); }});
            cl::CommandQueue queue(context, device);
            last = [=] {{ {FILL} }};
            last();""",
        f"""opscope::Listener listener([&](const opscope_notice& notice) {{
              if (notice.type == OPSCOPE_NOTICE_DEVICE_OPEN) cl::CommandQueue(context, device).finish();
            }});
            cl::CommandQueue queue(context, device); {FILL} {FILL}""",
    ],
    ids=["_exit", "reset", "exit handler", "listener"],
)
def test_no_finished_task_is_lost(opscope, opencl_program, body):
    opscope("run", "-o", "trace", "--", opencl_program(body))
    assert by_name(opscope.json("tasks", "trace"))["fill buffer"]["count"] == 100


def test_the_example_learns_and_all_its_device_time_goes_to_nodes(opscope, tmp_path):
    options = ["--options", '{"aic_metrics": "sizes"}']
    printed = opscope("run", "-o", "trace", *options, "--", BUILD / "examples/example_runtime").stdout
    first, *_, last = map(float, re.findall(r"loss (\d\S+)", printed))
    assert last < first / 4
    tasks, busy_ns, reported, heard = map(int, re.findall(r"\d+", re.search("OpenCL ran .*", printed)[0]))
    assert tasks == reported == heard == 400 * 23
    assert "wait for the loss" in printed

    nodes = opscope.json("ops", "trace", "--by", "node")
    assert nodes["quality"]["complete"] and nodes["quality"]["losses"] == nodes["quality"]["notes"] == []
    assert nodes["nodeless_device_ns"] == 0
    assert nodes["device_ns"] == pytest.approx(busy_ns, rel=1e-3)
    assert {row["count"] for row in nodes["rows"]} == {400}
    hidden = by_name(nodes)["replica1/hidden"]
    assert (hidden["type"], hidden["shape"], hidden["tasks"]) == (
        "MatMulRelu",
        "float32[128,4], float32[3,128]",
        800,
    )
    assert by_name(opscope.json("tasks", "trace"))["cross_entropy"]["counters"] == {"work_items": 128}

    steps = opscope.json("steps", "trace")
    assert len(steps["rows"]) == 400
    for step in steps["rows"]:
        assert step["interval_ns"] + step["forward_backward_ns"] + step["tail_ns"] == step["duration_ns"]
        assert step["collectives"] == 2 and step["tail_ns"] > 0
    within = {row["name"]: row["count"] for row in steps["within_step"] if row["label"] == "graph"}
    assert within == dict.fromkeys(
        ["interval", "forward_backward", "tail", "reduce_hidden", "reduce_scores"], 299
    )

    opscope("export", "trace", "--to", "data", "-o", "raw")
    with open(tmp_path / "raw/index.csv") as index:
        [entry] = csv.DictReader(index)
    assert (tmp_path / "raw" / entry["file"]).stat().st_size == int(entry["bytes"]) == 128 * 4
    assert "exists already" in opscope("export", "trace", "--to", "data", "-o", "raw", status=2).stderr


def test_the_example_runs_with_no_trace_and_its_subscriber_still_hears(tmp_path):
    printed = subprocess.check_output([BUILD / "examples/example_runtime"], cwd=tmp_path, text=True)
    assert f"the subscriber {400 * 23}" in printed
    assert list(tmp_path.iterdir()) == []


def test_rectangles_images_maps_and_shared_memory_have_their_sizes(opscope, opencl_program):
    program = opencl_program("""
        cl::CommandQueue queue(context, device);
        const std::array<size_t, 3> zero{0, 0, 0}, region{8, 4, 1};
        queue.enqueueWriteBufferRect(buffer, CL_TRUE, zero, zero, region, 16, 0, 16, 0, host);
        cl::Image2D image(context, CL_MEM_READ_WRITE, {CL_RGBA, CL_UNSIGNED_INT8}, 8, 4);
        queue.enqueueWriteImage(image, CL_TRUE, zero, region, 0, 0, host);
        queue.enqueueCopyImageToBuffer(image, other, zero, region, 0);
        queue.enqueueUnmapMemObject(buffer, queue.enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_READ, 0, 64));
        clEnqueueSVMMemcpy(queue(), CL_TRUE, clSVMAlloc(context(), 0, 96, 0), host, 96, 0, nullptr, nullptr);
        queue.finish();""")
    opscope("run", "-o", "trace", "--", program)
    assert {row["name"]: row["bytes"] for row in opscope.json("tasks", "trace")["rows"]} == {
        "write buffer": 32,
        "write image": 128,
        "copy image to buffer": 128,
        "map buffer": None,
        "unmap": None,
        "copy shared memory": 96,
    }


def test_a_refused_call_leaves_no_launch_that_waits_for_a_task(opscope, opencl_program):
    program = opencl_program("""
        cl::CommandQueue queue(context, device);
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 4096, host);
        if (queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 9999, host) == CL_SUCCESS) return 1;
        raise(SIGKILL);""")
    opscope("run", "-o", "trace", "--", program, status=None)
    [process] = opscope.json("status", "trace")["processes"]
    assert (process["state"], process["unfinished_launches"]) == ("killed", [])


LOOK_UP = """
const cl_platform_id platform = cl::Platform::getDefault()();
#define EXTENSION(name) reinterpret_cast<name##_fn>(clGetExtensionFunctionAddressForPlatform(platform, #name))
"""


def test_each_run_of_a_command_buffer_is_counted_as_lost(opscope, opencl_program):
    program = opencl_program(
        LOOK_UP
        + """
        if (EXTENSION(clEnqueueCommandBufferKHR) == nullptr) return 0;
        cl::CommandQueue queue(context, device);
        queue.enqueueWriteBuffer(buffer, CL_TRUE, 0, 4096, host);
        const auto commands = EXTENSION(clCreateCommandBufferKHR)(1, &queue(), nullptr, nullptr);
        const size_t size = 1024;
        EXTENSION(clCommandNDRangeKernelKHR)(commands, nullptr, nullptr, kernel(), 1, nullptr, &size,
                                             nullptr, 0, nullptr, nullptr, nullptr);
        cl::Event events[3];
        const int refused = EXTENSION(clEnqueueCommandBufferKHR)(1, nullptr, commands, 0, nullptr, nullptr);
        EXTENSION(clFinalizeCommandBufferKHR)(commands);
        for (cl::Event& event : events) {
          // The driver takes a moment to see that the last run has ended.
          while (EXTENSION(clEnqueueCommandBufferKHR)(0, nullptr, commands, 0, nullptr, &event()) ==
                 CL_INVALID_OPERATION)
            usleep(1000);
          event.wait();
        }
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 4096, host);
        printf("%d %d", host[0], refused);"""
    )
    plain = subprocess.check_output([program], text=True, timeout=120)
    if not plain:
        pytest.skip("this OpenCL driver has no command buffers")
    assert plain.startswith("168 -")
    done = opscope("run", "-o", "trace", "--", program)
    assert done.stdout == plain
    ops = opscope.json("ops", "trace")
    assert ops["quality"]["dropped"] == 3
    assert by_name(ops)["clEnqueueCommandBufferKHR"]["count"] >= 4
    assert sum("command buffer" in note for note in ops["quality"]["notes"]) == 1


# Beneath opscope's layer, it makes the driver seem to have each extension function that is asked for.
ALL_EXTENSIONS = """
#include <CL/cl_layer.h>
cl_int clGetLayerInfo(cl_layer_info, size_t, void* value, size_t*) {
  *static_cast<cl_layer_api_version*>(value) = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}
cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* below, cl_uint* given, const cl_icd_dispatch** own) {
  static cl_icd_dispatch table = *below;
  table.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id, const char*) { return (void*)42; };
  *given = count, *own = &table;
  return CL_SUCCESS;
}"""


def test_other_extensions_that_queue_work_are_named(opscope, opencl_program, tmp_path):
    layer = tmp_path / "layer.so"
    build = ["c++", "-shared", "-fPIC", "-DCL_TARGET_OPENCL_VERSION=300", "-xc++", "-", "-o", layer]
    subprocess.run(build, input=ALL_EXTENSIONS, text=True, check=True)
    program = opencl_program(
        LOOK_UP
        + """
        for (auto name : {"clEnqueueMemcpyINTEL", "clEnqueueMemcpyINTEL", "clEnqueueWaitSemaphoresKHR"})
          if (clGetExtensionFunctionAddressForPlatform(platform, name) != (void*)42) return 1;"""
    )
    # The first in the list is the nearest to the driver.
    opscope("run", "-o", "trace", "--", "sh", "-c", f"OPENCL_LAYERS={layer}:$OPENCL_LAYERS {program}")
    [note] = opscope.json("ops", "trace")["quality"]["notes"]
    assert "clEnqueueMemcpyINTEL" in note


def test_a_wait_list_and_a_finish_are_stated_dependencies(opscope, opencl_program):
    program = opencl_program("""
        cl::CommandQueue first(context, device), second(context, device);
        for (int index = 0; index < 3; ++index) {
          opscope::Step step{index};
          std::vector<cl::Event> filled(1);
          first.enqueueFillBuffer(buffer, 1, 0, 4096, nullptr, &filled[0]);
          first.finish();
          usleep(20000);
          second.enqueueNDRangeKernel(kernel, {}, 1024, {}, &filled);
          second.finish();
        }""")
    opscope("run", "-o", "trace", "--", program)
    answer = opscope.json("whatif", "trace")
    links = {row["type"]: row["count"] - row["inferred"] for row in answer["dependencies"]}
    # The fill is long over when the kernel starts, so only the wait list can tell.
    assert (links["stream-wait"], links["sync"]) == (answer["steps"], 2 * answer["steps"])
