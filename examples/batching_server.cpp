// A small server with continuous batching: requests arrive on one thread, and another serves as many as fit
// in each step. Sleeping stands in for the model. It prints its own timers, to hold opscope's against.
//
//   opscope run -o served -- batching_server [REQUESTS [LONG_PROMPT_EVERY]]
//   opscope requests served

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <mutex>
#include <opscope/opscope.hpp>
#include <string>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

constexpr size_t kBatch = 8;
constexpr int kTokens = 12;

struct Job {
  std::string name;
  int prompt_tokens = 0;
  opscope::Request request{name, prompt_tokens};
  Clock::time_point arrival = Clock::now(), first_token{};
  int tokens = 0;
};

class Server {
 public:
  void submit(int number, int prompt_tokens) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({"chat " + std::to_string(number), prompt_tokens});
  }

  void serve(int requests) {
    while (served_ < requests) {
      std::list<Job> admitted = admit();
      if (!admitted.empty()) run_step("prefill", admitted);
      running_.splice(running_.end(), admitted);
      running_.empty() ? std::this_thread::sleep_for(microseconds(200)) : run_step("decode", running_);
    }
  }

 private:
  std::list<Job> admit() {
    const std::lock_guard lock(mutex_);
    std::list<Job> admitted;
    while (!waiting_.empty() && running_.size() + admitted.size() < kBatch)
      admitted.splice(admitted.end(), waiting_, waiting_.begin());
    return admitted;
  }

  void run_step(std::string_view label, std::list<Job>& jobs) {
    const opscope::Step step{steps_++, label};
    int work = 0;
    for (const Job& job : jobs) {
      job.request.join();
      work += job.tokens == 0 ? job.prompt_tokens : 1;
    }
    {
      OPSCOPE_SCOPE_KIND(opscope::Kind::op, "model");
      std::this_thread::sleep_for(microseconds(4000 + 20 * work));
    }
    for (Job& job : jobs) emit_token(job);
    jobs.remove_if([](const Job& job) { return job.tokens == kTokens; });
  }

  void emit_token(Job& job) {
    job.request.token();
    const Clock::time_point now = Clock::now();
    if (job.tokens++ == 0) job.first_token = now;
    if (job.tokens < kTokens) return;
    job.request.end();
    ++served_;
    const auto since_arrival_ms = [&](Clock::time_point time) {
      return std::chrono::duration<double, std::milli>(time - job.arrival).count();
    };
    std::printf("%s: first token %.3f ms, all %.3f ms\n", job.name.c_str(), since_arrival_ms(job.first_token),
                since_arrival_ms(now));
  }

  std::mutex mutex_;
  std::list<Job> waiting_, running_;
  int steps_ = 0, served_ = 0;
};

}  // namespace

int main(int count, char** arguments) {
  const auto number = [&](int at, int otherwise) {
    return at < count ? static_cast<int>(std::strtol(arguments[at], nullptr, 10)) : otherwise;
  };
  const int requests = number(1, 60), long_prompt_every = number(2, 25);
  Server server;
  const std::jthread clients([&] {
    for (int at = 1; at <= requests; ++at) {
      const bool is_long = long_prompt_every > 0 && at % long_prompt_every == 0;
      server.submit(at, is_long ? 8000 : 50);
      std::this_thread::sleep_for(microseconds(is_long ? 200'000 : 15'000));
    }
  });
  server.serve(requests);
}
