#pragma once

#include "analysis/kernels/roofline.hpp"
#include "analysis/stacks/blame.hpp"

// What the findings about kernels rest on.
namespace opscope {

struct Unfused {
  uint64_t runs = 0, kernels = 0;
  int64_t time_ns = 0;
  std::vector<std::string> operators;  // with the most time in the runs
};

struct SlowProducts {
  enum class Cause : uint8_t { unknown, full_precision, misaligned };

  struct Product {
    std::string name, shape;
    Cause cause = Cause::unknown;
    int64_t time_ns = 0, saved_ns = 0;
    double flops_per_second = 0, peak = 0;  // that it could be run at
  };

  std::vector<Product> products;  // the most to save first
  bool has_tf32 = false;
};

// Of one rank's steps that have operators, or of all of it if it has no steps.
struct KernelSymptoms {
  uint64_t runs = 0, kernels = 0;
  int64_t time_ns = 0, saved_ns = 0;
  std::map<std::string, int64_t> saved_by_operator_ns;
  StackTree tree;
  NodeTimes saved_by_call_ns;                            // where calls were traced
  std::map<std::string, NodeTimes> seen_by_operator_ns;  // where they were sampled
  RooflineFacts products;

  void merge(KernelSymptoms later);

  Unfused unfused() const;
  std::optional<Blame> source_of_unfused() const;
  SlowProducts slow_products() const;
};

// `rank` is the whole of which `tables` is a piece, or the same.
KernelSymptoms kernel_symptoms_of(const Tables& tables, const Tables& rank);

}  // namespace opscope
