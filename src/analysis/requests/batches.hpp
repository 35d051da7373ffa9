#pragma once

#include "analysis/requests/requests.hpp"

namespace opscope {

// Gives requests their `batch_tokens`. It holds only those whose prompts may be read together.
class BatchCounter {
 public:
  // In the order of their starts.
  void add(Request request);
  PackedRows<Request> finish() &&;

 private:
  // No prompt that is still to come is read before then.
  void count_until(int64_t time_ns);

  std::vector<Request> held_;
  size_t counted_ = 0;  // the first of those, which are there for the others' sake
  size_t most_held_ = 0;
  PackedRows<Request> rows_;
};

}  // namespace opscope
