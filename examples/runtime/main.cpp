// A small machine-learning runtime that uses opscope in place of a profiler of its own. It trains a network
// to tell three spirals apart on an OpenCL device, first as a compiled graph and then eagerly.
// docs/integration.md walks through it.
//
//   opscope run -- build/release/examples/example_runtime

#include <opscope/tables.h>

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>

#include "compiler.hpp"

namespace example {
namespace {

constexpr uint32_t kGraph = 1;
constexpr int kGraphSteps = 300;
constexpr int kEagerSteps = 100;

void fill_batches(Program& program, std::mt19937& random) {
  OPSCOPE_SCOPE_KIND(opscope::Kind::data, "next batch");
  for (std::vector<float>& batch : program.batches) {
    for (auto row = batch.begin(); row != batch.end(); row += kInputs) {
      const auto spiral = static_cast<float>(random() % kClasses);
      const float radius = std::uniform_real_distribution<float>(0.1F, 2)(random);
      const float angle = 2.094F * spiral + 2 * radius + std::normal_distribution<float>(0, 0.2F)(random);
      std::ranges::copy(std::array{radius * std::cos(angle), radius * std::sin(angle), 1.0F, spiral}, row);
    }
  }
}

// Queues a node's tasks behind the nodes that make its inputs, and gives the last one's event.
cl::Event queue_node(Device& device, const Node& node, const std::vector<cl::Event>& done, Mode mode) {
  std::vector<cl::Event> after;
  for (const opscope::TensorInfo& input : node.info.inputs) {
    if (input.producer >= 0) after.push_back(done.at(input.producer));
  }
  cl::Event last;
  for (const Task& task : node.tasks) last = device.submit(node.stream, task, after, mode);
  return last;
}

// The host says nothing of nodes here. opscope joins tasks to them by their ids.
void run_graph(Device& device, const Program& program) {
  OPSCOPE_SCOPE("run graph");
  std::vector<cl::Event> done;
  done.reserve(program.nodes.size());
  for (const Node& node : program.nodes) done.push_back(queue_node(device, node, done, Mode::graph));
}

// Here each node has a scope, and its launches inherit it.
void run_eagerly(Device& device, const Program& program) {
  const int64_t start_ns = opscope::stage_point("run operators", "start");
  std::vector<cl::Event> done;
  for (const Node& node : program.nodes) {
    const opscope::NodeScope scope{kGraph, done.size()};
    const int64_t launch_ns = opscope::now_ns();
    done.push_back(queue_node(device, node, done, Mode::eager));
    opscope::launch_time(node.info.type, launch_ns, opscope::now_ns());
  }
  opscope::stage_cost("run operators", opscope::stage_point("run operators", "end") - start_ns);
}

void train(Device& device, Program& program, Mode mode, int first_step, int steps) {
  std::mt19937 random(first_step);
  for (int index = first_step; index < first_step + steps; ++index) {
    const opscope::Step on_host{index, mode == Mode::graph ? "graph" : "eager"};
    opscope::StreamStep on_device{device.number(), &device.queue(0), index};
    fill_batches(program, random);
    mode == Mode::graph ? run_graph(device, program) : run_eagerly(device, program);
    on_device.end();
    opscope::push(opscope::Kind::stage, "wait for the loss");
    device.finish();
    opscope::pop();
    const float loss = std::accumulate(program.losses.begin(), program.losses.end(), 0.0F) / kRows;
    opscope::counter("loss", loss);
    // The first eager step is not typical, so the tables start after it.
    if (index == first_step) opscope::stage_reset();
    if (index == 0 || (index + 1) % 100 == 0) std::printf("step %3d  loss %.3f\n", index, loss);
  }
}

void run() {
  // With no directory from `opscope run` or a variable, this is false and no trace is written. The rest still
  // works.
  opscope::Recording recording;
  const opscope::Listener listener([](const opscope_notice& notice) {
    if (notice.type == OPSCOPE_NOTICE_DEVICE_OPEN) std::printf("device %d is open\n", notice.device);
  });
  std::atomic<uint64_t> reported = 0;
  const opscope::Reporter reporter([&](const opscope_task&) { ++reported; });

  Program program;
  Device device;
  compile(device, program);
  std::vector<opscope::NodeInfo> infos;
  infos.reserve(program.nodes.size());
  for (const Node& node : program.nodes) infos.push_back(node.info);
  const opscope::Graph graph(kGraph, device.number(), "spirals", infos);

  uint64_t heard = 0;
  opscope::Subscription subscription(kGraph, [&](const opscope_node_record&) { ++heard; });
  train(device, program, Mode::graph, 0, kGraphSteps);
  train(device, program, Mode::eager, kGraphSteps, kEagerSteps);
  opscope::synchronize();
  opscope_report_data(device.number(), "last_losses.f32", program.losses.data(),
                      program.losses.size() * sizeof(float));
  subscription.end();

  std::printf("OpenCL ran %" PRIu64 " tasks in %" PRIu64 " ns; the reporter got %" PRIu64
              " and the subscriber %" PRIu64 "\n\n",
              device.tasks_run(), device.busy_ns(), reported.load(), heard);
  if (recording) opscope_write_table("costs", "table", nullptr);
}

}  // namespace
}  // namespace example

int main() try { example::run(); } catch (const cl::Error& error) {
  std::fprintf(stderr, "%s failed with %d; is an OpenCL driver, such as pocl-opencl-icd, installed?\n",
               error.what(), error.err());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
