#include "questions/requests/question.hpp"

#include "analysis/pieces.hpp"
#include "questions/requests/requests_report.hpp"

namespace opscope {

void RequestsQuestion::declare(Parameters& parameters) {
  parameters.text({"request", "name"}, "NAME", request, "Show this one's steps, and where their time went");
}

RequestsQuestion::Facts RequestsQuestion::gather(const Trace& trace) const {
  Facts facts{merged(trace, analyse_requests)};
  facts.requests.settle();
  if (!request.empty()) facts.detail = detail_of_request(trace, facts.requests, request);
  return facts;
}

// Of the requests that have the name, the slowest is shown.
void RequestsQuestion::Facts::merge(Facts other) {
  const auto duration_ns = [](const RequestDetail& of) {
    return of.request ? of.request->duration_ns() : -1;
  };
  requests.merge(std::move(other.requests));
  if (duration_ns(other.detail) > duration_ns(detail)) detail = std::move(other.detail);
}

RequestsQuestion::Facts RequestsQuestion::merge(std::vector<Facts> all) { return merge_each(std::move(all)); }

Answer RequestsQuestion::conclude(Facts facts, const Subject& subject) const {
  facts.requests.settle();
  return answer_of(std::move(facts), subject,
                   [name = request](const Facts& all, const Quality& quality, const Output& output) {
                     return name.empty() ? report_requests(all.requests, quality, output)
                                         : report_request(all.detail, all.requests, name, quality, output);
                   });
}

}  // namespace opscope
