// What a request's event costs beside a scope, in turns. It leaves a trace of a million requests in
// DIRECTORY.
//
// Usage: request_cost DIRECTORY

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <opscope/opscope.hpp>
#include <vector>

namespace {

constexpr int kRounds = 25, kRequests = 40'000, kTokens = 4;
constexpr int kEventsEach = 3 + kTokens;

template <typename Work>
double time_an_event_ns(Work work) {
  const int64_t start_ns = opscope_now_ns();
  for (int request = 0; request < kRequests; ++request) work();
  return static_cast<double>(opscope_now_ns() - start_ns) / kRequests / kEventsEach;
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  setenv("OPSCOPE_ON_FULL", "wait", 1);
  const opscope::Recording recording(arguments[1]);
  if (!recording) return std::puts(opscope_last_error()), 1;
  std::vector<double> scopes_ns, events_ns;
  for (int round = 0; round < kRounds; ++round) {
    scopes_ns.push_back(time_an_event_ns([] {
      for (int event = 0; event < kEventsEach; ++event) {
        OPSCOPE_SCOPE("attention");
      }
    }));
    events_ns.push_back(time_an_event_ns([] {
      opscope::Request request("", 100);
      request.join();
      for (int token = 0; token < kTokens; ++token) request.token();
      request.end();
    }));
  }
  const double scope_ns = median_of(scopes_ns), event_ns = median_of(events_ns);
  std::printf("A request's event takes %.1f ns, and a scope %.1f ns: %.2f x\n", event_ns, scope_ns,
              event_ns / scope_ns);
}
