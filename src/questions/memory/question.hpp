#pragma once

#include "questions/question.hpp"

namespace opscope {

struct MemoryQuestion {
  static constexpr About kAbout{"memory", "Show the peak of allocated memory, who holds it, and what grows",
                                "  opscope run --memory on -o my-trace -- python train.py\n"
                                "  opscope memory my-trace",
                                10};

  struct Facts {
    MemoryResult memory;
    int64_t start_ns = 0;  // of the first event, or 0 where there is none
  };

  static void declare(Parameters& /*parameters*/) {}
  static Facts gather(const Trace& trace);
  static Facts merge(std::vector<Facts> all);
  static Answer conclude(Facts facts, const Subject& subject);
};

}  // namespace opscope
