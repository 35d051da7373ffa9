// Compiles one training step of a small network into nodes, each with the tasks that run it.
#pragma once

#include "device.hpp"

namespace example {

inline constexpr int kRows = 128;  // of a replica's batch
inline constexpr int kInputs = 4;  // x, y, a 1 for the bias, and the class, which the first layer leaves out
inline constexpr int kClasses = 3;

struct Node {
  opscope::NodeInfo info;
  int stream = 0;
  std::vector<Task> tasks;
};

// Two replicas, one on each queue, work on half a batch each and then sum their gradients.
struct Program {
  std::vector<Node> nodes;
  std::array<std::vector<float>, 2> batches;  // the host fills these before a step
  std::vector<float> losses;                  // and finds the first replica's here after it
};

// The tasks point into `program`.
void compile(Device& device, Program& program);

}  // namespace example
