#include <fmt/format.h>
#include <sched.h>

#include <barrier>
#include <cstring>
#include <thread>

#include "analysis/kernels/peaks.hpp"
#include "base/clock.hpp"

namespace opscope {
namespace {

constexpr int kChains = 12;  // enough to keep two units with four stages busy
constexpr int kRounds = 400'000, kTries = 8;
constexpr size_t kSweptBytes = size_t{256} << 20;  // by all threads, which is more than caches hold

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

// Gives the operations that it made. The compiler must be free to fuse each multiply and add.
template <typename Vector>
[[gnu::always_inline]] inline double multiply_and_add() {
#ifdef __clang__
#pragma clang fp contract(fast)
#endif
  const volatile float seed = 0.5F;
  const Vector factor = Vector{} + seed;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + seed;
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  Vector sum{};
  for (const Vector& chain : chains) sum += chain;
  float total = 0;
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane) total += sum[lane];
  return total > 0 ? 2.0 * kRounds * kChains * sizeof(Vector) / sizeof(float) : 0;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double with_avx512() { return multiply_and_add<Floats16>(); }
[[gnu::target("avx2,fma")]] double with_avx2() { return multiply_and_add<Floats8>(); }
#endif

double widest_arithmetic() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return with_avx512();
  if (__builtin_cpu_supports("fma")) return with_avx2();
#endif
  return multiply_and_add<Floats4>();
}

// The best of some tries, in each of which all threads do their work at once.
template <typename Work>
double best_rate(size_t threads, Work work) {
  std::vector<double> done(threads);
  double best = 0;
  int64_t start_ns = 0;
  std::barrier all(static_cast<ptrdiff_t>(threads), [&]() noexcept {
    double sum = 0;
    for (double& own : done) sum += std::exchange(own, 0);
    const int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    best = std::max(best, sum * 1e9 / static_cast<double>(now_ns - std::exchange(start_ns, now_ns)));
  });
  std::vector<std::jthread> pool;
  pool.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    pool.emplace_back([&, thread] {
      all.arrive_and_wait();
      for (int attempt = 0; attempt < kTries; ++attempt) {
        done[thread] = work(thread);
        all.arrive_and_wait();
      }
    });
  }
  pool.clear();
  return best;
}

}  // namespace

Peaks measure_cpu_peaks() {
  cpu_set_t cores;
  const auto threads =
      static_cast<size_t>(sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
  const double flops = best_rate(threads, [](size_t /*thread*/) { return widest_arithmetic(); });
  const size_t half = kSweptBytes / threads / 2;
  std::vector<std::vector<char>> buffers(threads);
  const double bytes = best_rate(threads, [&](size_t thread) {
    buffers[thread].resize(2 * half);
    std::memcpy(buffers[thread].data(), buffers[thread].data() + half, half);
    return 2 * static_cast<double>(half);
  });
  return {{{"float32", flops}, {"float64", flops / 2}, {std::string(kMemoryPeak), bytes}},
          fmt::format("a measurement of this machine's {} {}", threads, threads == 1 ? "CPU" : "CPUs")};
}

}  // namespace opscope
