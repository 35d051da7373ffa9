#pragma once

#include "analysis/requests/requests.hpp"
#include "analysis/steps/step_profile.hpp"

namespace opscope {

// The steps that one request took part in, and what they were made of.
struct RequestDetail {
  struct Step {
    int64_t index = 0;
    std::string label;
    int64_t duration_ns = 0;
    std::vector<uint64_t> requests;  // the ids of all that joined it, in the request's process
  };

  std::optional<Request> request;
  std::map<int64_t, Step> steps;  // by start
  StepProfile work;               // in set 0
  // The sampled time of own code, with all that it calls, by file, line and function.
  std::map<std::tuple<std::string, int32_t, std::string>, int64_t> lines_ns;

  void merge(RequestDetail later);
};

// Of the slowest request of that name; one with no `request` if there is none. `requests` have been settled.
RequestDetail detail_of_request(const Trace& trace, const RequestsResult& requests, std::string_view name);

}  // namespace opscope
