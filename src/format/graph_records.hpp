#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "format/device_records.hpp"

// What is stored of compiled graphs: each distinct description once, and each time that one was loaded.
namespace opscope::format {

struct TaskKey {
  int64_t stream = 0;
  uint32_t id = 0;
  uint32_t generation = 0;

  std::tuple<int64_t, uint32_t, uint32_t> order() const { return {stream, id, generation}; }
};

struct GraphDescription {
  enum class Role : uint8_t { compute, input, collective };

  struct Tensor {
    std::string element_type;
    std::vector<int64_t> dimensions;
    std::string layout;
    uint32_t producer = 0;  // 1 + a node's index, or 0
  };

  struct Node {
    std::string name;
    std::string type;
    Role role = Role::compute;
    uint32_t block_count = 0;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    std::vector<TaskKey> tasks;
  };

  std::string name;
  std::vector<Node> nodes;
};

// A description is known by the checksum of its record's bytes.
std::string encode(const GraphDescription& graph);
GraphDescription read_graph(ByteReader in);

struct GraphLoad {
  uint32_t graph = 0;
  uint64_t description = 0;
  DeviceOpening opening = 0;
  int64_t time_ns = 0;
};

struct GraphUnload {
  uint32_t graph = 0;
  int64_t time_ns = 0;
};

void append_record(std::string& payload, const GraphLoad& load);
void append_record(std::string& payload, const GraphUnload& unload);
GraphLoad read_graph_load(ByteReader in);
GraphUnload read_graph_unload(ByteReader in);

}  // namespace opscope::format
