// One round of scopes under opscope, or under the peer that a macro names. It prints the nanoseconds that a
// scope takes, and that two bare counter reads take.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "base/clock.hpp"

#if defined(WITH_TRACY)
#include <tracy/Tracy.hpp>
#define SCOPE(name) ZoneScopedN(name)
#elif defined(WITH_LTTNG)
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_points.h"
#define SCOPE(name) (lttng_ust_tracepoint_enabled(bench, begin) ? trace_a_scope() : std::abort())
static inline void trace_a_scope() {
  lttng_ust_tracepoint(bench, begin, 1);
  lttng_ust_tracepoint(bench, end);
}
#else
#include <opscope/opscope.hpp>
#define SCOPE(name) OPSCOPE_SCOPE(name)
#endif

namespace {

template <typename Work>
double ns_each(int64_t turns, Work work) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t turn = 0; turn < turns; ++turn) {
    work();
    asm volatile("" ::: "memory");
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(turns);
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const int64_t turns = std::strtoll(arguments[1], nullptr, 10);
  const double floor_ns = ns_each(turns, [] {
    asm volatile("" ::"r"(opscope::read_cycle_counter()), "r"(opscope::read_cycle_counter()));
  });
  const double scope_ns = ns_each(turns, [] { SCOPE("attention"); });
  std::printf("%f %f\n", scope_ns, floor_ns);
  return 0;
}
