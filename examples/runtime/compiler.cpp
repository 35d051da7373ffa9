#include "compiler.hpp"

#include <random>

namespace example {
namespace {

constexpr int kWidth = 128;

constexpr const char* kKernels = R"(
kernel void matmul(global const float* a, int a_row, int a_inner, global const float* b, int b_inner, int b_column,
                   int inners, int columns, global float* out) {
  const int row = get_global_id(0) / columns, column = get_global_id(0) % columns;
  float sum = 0;
  for (int at = 0; at < inners; ++at) sum += a[row * a_row + at * a_inner] * b[at * b_inner + column * b_column];
  out[get_global_id(0)] = sum;
}
kernel void gate(global float* values, global const float* gates) {
  if (gates[get_global_id(0)] <= 0) values[get_global_id(0)] = 0;
}
kernel void cross_entropy(global float* scores, global const float* batch, global float* losses) {
  const int row = get_global_id(0), answer = batch[4 * row + 3];
  global float* own = scores + 3 * row;
  const float most = max(own[0], max(own[1], own[2]));
  const float log_sum = most + log(exp(own[0] - most) + exp(own[1] - most) + exp(own[2] - most));
  losses[row] = log_sum - own[answer];
  for (int at = 0; at < 3; ++at) own[at] = exp(own[at] - log_sum) - (at == answer);
}
kernel void add_scaled(global float* to, global const float* from, float scale) {
  to[get_global_id(0)] += scale * from[get_global_id(0)];
})";

struct Tensor {
  cl::Buffer buffer;
  int rows, columns;
  int producer = -1;

  size_t size() const { return static_cast<size_t>(rows) * columns; }
};

enum class Turned { no, yes };

class Builder {
 public:
  Builder(Device& device, Program& program) : device_(device), program_(program) {
    OPSCOPE_SCOPE_KIND(opscope::register_kind("codegen"), "build kernels");
    kernels_ = cl::Program(device.context(), kKernels, true);
  }

  Tensor tensor(int rows, int columns, float spread = 0) {
    std::vector<float> values(static_cast<size_t>(rows) * columns);
    for (float& value : values) value = spread * std::normal_distribution<float>()(random_);
    return {{device_.context(), CL_MEM_COPY_HOST_PTR, values.size() * sizeof(float), values.data()},
            rows,
            columns};
  }

  template <typename... Arguments>
  Task kernel(const char* name, size_t items, const Arguments&... arguments) {
    cl::Kernel made(kernels_, name);
    cl_uint at = 0;
    (made.setArg(at++, arguments), ...);
    // The kernel does not keep its buffers alive.
    return {name, OPSCOPE_TASK_COMPUTE, items,
            [made, items, kept = std::tuple(arguments...)](auto& queue, auto& after, auto& done) {
              queue.enqueueNDRangeKernel(made, {}, items, {}, &after, &done);
            }};
  }

  Task matmul(const Tensor& a, Turned a_turned, const Tensor& b, Turned b_turned, const Tensor& out) {
    const bool ta = a_turned == Turned::yes;
    const bool tb = b_turned == Turned::yes;
    return kernel("matmul", out.size(), a.buffer, ta ? 1 : a.columns, ta ? a.columns : 1, b.buffer,
                  tb ? 1 : b.columns, tb ? b.columns : 1, tb ? b.columns : b.rows, out.columns, out.buffer);
  }

  void node(const std::string& name, const char* type, int stream, const std::vector<const Tensor*>& inputs,
            Tensor& output, std::vector<Task> tasks, opscope::Role role = opscope::Role::compute) {
    const auto info = [](const Tensor& of) {
      return opscope::TensorInfo{"float32", {of.rows, of.columns}, "ND", of.producer};
    };
    Node made{
        {name, type, {}, {info(output)}, {}, role, static_cast<uint32_t>((tasks.front().size + 63) / 64)},
        stream,
        std::move(tasks)};
    for (const Tensor* input : inputs) made.info.inputs.push_back(info(*input));
    output.producer = static_cast<int>(program_.nodes.size());
    program_.nodes.push_back(std::move(made));
  }

 private:
  Device& device_;
  Program& program_;
  cl::Program kernels_;
  std::mt19937 random_{0};
};

// Adds one replica's nodes, and gives its gradient of each of the weights.
std::array<Tensor, 2> add_replica(Builder& build, Program& program, int stream,
                                  const std::array<Tensor, 2>& weights, Tensor& losses) {
  const std::string replica = "replica" + std::to_string(stream) + "/";
  const auto no = Turned::no;
  const auto yes = Turned::yes;
  Tensor batch = build.tensor(kRows, kInputs);
  Tensor hidden = build.tensor(kRows, kWidth);
  Tensor scores = build.tensor(kRows, kClasses);
  Tensor back = build.tensor(kRows, kWidth);
  std::array gradients{build.tensor(kInputs - 1, kWidth), build.tensor(kWidth, kClasses)};
  std::vector<float>& host = program.batches.at(stream);
  host.resize(batch.size());
  const Task load{"write buffer", OPSCOPE_TASK_MEMORY, host.size() * sizeof(float),
                  [&host, to = batch.buffer](auto& queue, auto& after, auto& done) {
                    queue.enqueueWriteBuffer(to, CL_FALSE, 0, host.size() * sizeof(float), host.data(),
                                             &after, &done);
                  }};
  build.node(replica + "batch", "Input", stream, {}, batch, {load}, opscope::Role::input);
  build.node(replica + "hidden", "MatMulRelu", stream, {&batch, &weights[0]}, hidden,
             {build.matmul(batch, no, weights[0], no, hidden),
              build.kernel("gate", hidden.size(), hidden.buffer, hidden.buffer)});
  build.node(replica + "scores", "MatMul", stream, {&hidden, &weights[1]}, scores,
             {build.matmul(hidden, no, weights[1], no, scores)});
  build.node(replica + "loss", "CrossEntropy", stream, {&scores, &batch}, scores,
             {build.kernel("cross_entropy", kRows, scores.buffer, batch.buffer, losses.buffer)});
  losses.producer = scores.producer;
  build.node(replica + "scores_grad", "MatMul", stream, {&hidden, &scores}, gradients[1],
             {build.matmul(hidden, yes, scores, no, gradients[1])});
  build.node(replica + "relu_grad", "MatMulReluGrad", stream, {&scores, &weights[1]}, back,
             {build.matmul(scores, no, weights[1], yes, back),
              build.kernel("gate", back.size(), back.buffer, hidden.buffer)});
  build.node(replica + "hidden_grad", "MatMul", stream, {&batch, &back}, gradients[0],
             {build.matmul(batch, yes, back, no, gradients[0])});
  return gradients;
}

// As on an accelerator, ids have 16 bits. They start near the top here, so that they wrap within the graph.
void assign_task_ids(Program& program) {
  OPSCOPE_SCOPE_KIND(opscope::register_kind("graph_pass"), "assign task ids");
  std::array<uint16_t, 2> next_id{65'530, 65'530};
  for (Node& node : program.nodes) {
    for (Task& task : node.tasks) {
      task.id = next_id.at(node.stream)++;
      node.info.tasks.push_back({node.stream, task.id, 0});
    }
  }
}

}  // namespace

void compile(Device& device, Program& program) {
  OPSCOPE_SCOPE_KIND(opscope::Kind::compile, "compile");
  Builder build(device, program);
  opscope::Scope lowering{opscope::register_kind("graph_pass"), "lower to tasks"};
  std::array weights{build.tensor(kInputs - 1, kWidth, 1), build.tensor(kWidth, kClasses, 0.05F)};
  std::array losses{build.tensor(kRows, 1), build.tensor(kRows, 1)};
  std::array sums = add_replica(build, program, 0, weights, losses[0]);
  const std::array others = add_replica(build, program, 1, weights, losses[1]);
  for (const size_t layer : {1, 0}) {
    const std::string name = layer == 0 ? "hidden" : "scores";
    Tensor& sum = sums.at(layer);
    Task reduce = build.kernel("add_scaled", sum.size(), sum.buffer, others.at(layer).buffer, 1.0F);
    reduce.name = "reduce_" + name;
    build.node(reduce.name, "Reduce", 0, {&sum, &others.at(layer)}, sum, {reduce}, opscope::Role::collective);
  }
  for (const size_t layer : {1, 0}) {
    Tensor& weight = weights.at(layer);
    build.node(layer == 0 ? "update_hidden" : "update_scores", "Descend", 0, {&sums.at(layer)}, weight,
               {build.kernel("add_scaled", weight.size(), weight.buffer, sums.at(layer).buffer,
                             -0.15F / (2 * kRows))});
  }
  program.losses.resize(kRows);
  const Task fetch{"read buffer", OPSCOPE_TASK_MEMORY, kRows * sizeof(float),
                   [&program, from = losses[0].buffer](auto& queue, auto& after, auto& done) {
                     queue.enqueueReadBuffer(from, CL_FALSE, 0, kRows * sizeof(float), program.losses.data(),
                                             &after, &done);
                   }};
  build.node("fetch_loss", "Output", 0, {&losses[0]}, losses[0], {fetch});
  lowering.end();
  assign_task_ids(program);
}

}  // namespace example
