#pragma once

#include "analysis/kernels/roofline.hpp"
#include "questions/question.hpp"

namespace opscope {

struct RooflineQuestion {
  static constexpr About kAbout{"roofline", "Hold operators against the hardware's limits, and give the MFU",
                                "  opscope roofline my-trace\n"
                                "  opscope roofline my-trace --peak bfloat16=165T,memory=1T"};

  std::vector<std::string> peaks;

  using Facts = RooflineFacts;

  void declare(Parameters& parameters);
  void check() const;
  static Facts gather(const Trace& trace);
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
