#pragma once

#include <map>
#include <string>

#include "analysis/kernels/peaks.hpp"

namespace opscope {

// The work of the operators that have a formula, after warm-up. With a device their time is their tasks'.
struct RooflineFacts {
  struct Work {
    uint64_t count = 0;
    double flops = 0, bytes = 0;
    int64_t time_ns = 0;
    std::string element_type;  // "tf32" where a float32 product's kernel says so
    bool is_matrix_work = false, is_misaligned = false;
    double flops_in_steps = 0;
  };

  std::map<std::pair<std::string, std::string>, Work> rows;  // by name and shape
  int64_t compute_ns = 0;  // of all tasks but communication's, or with no device of all operators
  int64_t step_ns = 0;     // of the steps that have operators, once for each device that they use
  bool has_device = false, has_shapes = false, follows_warmup = false;
  std::map<std::string, bool> hardware;  // the names of devices, or else of hosts

  void merge(RooflineFacts other);
};

enum class WhichWork : bool { all, products };

// `rank` is the whole of which `tables` is a piece, or the same.
RooflineFacts roofline_facts(const Tables& tables, const Tables& rank, WhichWork which = WhichWork::all);

// Where some work lies under the hardware's limits.
struct Roof {
  bool is_compute_bound = false;
  double share_of_peak = 0;  // the least time that the limits allow, over the time taken
  double least_ns = 0;
};

// Nothing unless the limits that matter are known.
std::optional<Roof> roof_of(const RooflineFacts::Work& work, const Peaks& peaks);
// The share of the steps' time that their matrix work would take at the peak.
std::optional<double> mfu_of(const RooflineFacts& facts, const Peaks& peaks);
// From the table, if all the devices are of one model.
Peaks peaks_of_devices(const RooflineFacts& facts);

}  // namespace opscope
