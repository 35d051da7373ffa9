#pragma once

#include "questions/question.hpp"
#include "questions/requests/request_detail.hpp"

namespace opscope {

struct RequestsQuestion {
  static constexpr About kAbout{"requests",
                                "List requests of inference: queueing, first token and time a token",
                                "  opscope requests my-trace\n"
                                "  opscope requests my-trace --request 'generate 7'"};

  std::string request;  // the name of one to look at

  struct Facts {
    RequestsResult requests;
    RequestDetail detail;

    void merge(Facts other);
  };

  void declare(Parameters& parameters);
  Facts gather(const Trace& trace) const;
  static Facts merge(std::vector<Facts> all);
  Answer conclude(Facts facts, const Subject& subject) const;
};

}  // namespace opscope
