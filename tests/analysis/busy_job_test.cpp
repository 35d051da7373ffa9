// The analyses take thousands of rows at a time by short cuts. Here each is held to a count of one scope,
// task or instant after another.

#include <random>

#include "analysis/made_trace.hpp"
#include "analysis/scopes/ops.hpp"
#include "analysis/self_time.hpp"
#include "analysis/steps/steps.hpp"

namespace opscope::test {
namespace {

// Two threads open scopes of a few names inside each other, and some launch a task. A few are asynchronous.
class BusyJob {
 public:
  explicit BusyJob(uint32_t seed) : random_(seed) {
    for (int64_t step = 0; step < 6; ++step) {
      const int64_t start_ns = now_ns_;
      for (const int64_t tid : {2, 1}) {
        made_.on_thread(tid);
        for (int count = 0; count < 3; ++count) add_scope(6);
      }
      made_.step(start_ns, now_ns_);
      now_ns_ += below(3);
    }
  }

  Tables tables() { return made_.tables(); }

 private:
  int64_t below(uint32_t limit) { return static_cast<int64_t>(random_() % limit); }

  void add_scope(int depth) {
    constexpr std::array kKinds{ScopeKind::op,      ScopeKind::op,   ScopeKind::runtime,
                                ScopeKind::runtime, ScopeKind::user, ScopeKind::python};
    const ScopeKind kind = below(100) == 0 ? ScopeKind::data : kKinds[random_() % kKinds.size()];
    const int64_t start_ns = ++now_ns_;
    for (int64_t count = depth > 0 ? below(6) : 0; count > 0; --count) add_scope(depth - 1);
    const bool is_loose = below(400) == 0;
    now_ns_ += 1 + below(4);
    const ScopeId scope =
        made_.scope(kind, std::to_string(below(4)), is_loose ? start_ns - below(500) : start_ns, now_ns_,
                    {.asynchronous = is_loose});
    if (below(3) != 0) return;
    const int64_t task_start_ns = std::max(busy_until_ns_, start_ns) + below(6);
    busy_until_ns_ = task_start_ns + 1 + below(8);
    made_.task(task_start_ns, busy_until_ns_, below(200) == 0 ? ScopeId::none : scope);
  }

  std::mt19937 random_;
  MadeTrace made_;
  int64_t now_ns_ = 1000, busy_until_ns_ = 0;
};

constexpr uint32_t kSeeds = 4;

using Sums = std::array<int64_t, 4>;  // total, self, device, and the device's self

std::map<OpsResult::Key, Sums> sums_by_scope(const Tables& tables) {
  const ScopeTable& scopes = tables.scopes;
  const SelfTimes self_ns = self_times(tables);
  std::map<OpsResult::Key, Sums> all;
  const auto sums_of = [&](ScopeId id) -> Sums& { return all[{name_of(tables, id), scopes.kind[id], ""}]; };
  const auto is_outermost = [&](ScopeId id) {
    ScopeId up = scopes.parent[id];
    while (up != ScopeId::none && (scopes.name[up] != scopes.name[id] || scopes.kind[up] != scopes.kind[id]))
      up = scopes.parent[up];
    return up == ScopeId::none;
  };
  for (const ScopeId id : scopes.ids()) {
    sums_of(id)[0] += is_outermost(id) ? scopes.duration_ns(id) : 0;
    sums_of(id)[1] += self_ns[id];
  }
  for (const TaskId task : tables.tasks.ids()) {
    ScopeId owner = tables.tasks.launch[task];
    if (owner == ScopeId::none) continue;
    for (ScopeId id = owner; id != ScopeId::none; id = scopes.parent[id])
      sums_of(id)[2] += is_outermost(id) ? tables.tasks.duration_ns(task) : 0;
    while (scopes.kind[owner] == ScopeKind::runtime && scopes.parent[owner] != ScopeId::none)
      owner = scopes.parent[owner];
    sums_of(owner)[3] += tables.tasks.duration_ns(task);
  }
  return all;
}

TEST(BusyJob, RowsHaveTheTimesOfTheirScopesInWhicheverWindows) {
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    Tables tables = BusyJob(seed).tables();
    ASSERT_GT(tables.scopes.size(), 2000);
    const std::map<OpsResult::Key, Sums> wanted = sums_by_scope(tables);
    for (const int64_t window_ns : {1'000'000, 1'500}) {
      OpsResult ops;
      for (int64_t start_ns = 0; start_ns <= tables.end_ns; start_ns += window_ns) {
        tables.window = {start_ns, start_ns + window_ns};
        ops.merge(analyse_ops(tables, GroupBy::name));
      }
      std::map<OpsResult::Key, Sums> found;
      for (const auto& [key, row] : ops.rows)
        found[key] = {row.total_ns, row.self_ns, row.device_ns, row.self_device_ns};
      EXPECT_EQ(found, wanted) << seed << ", in windows of " << window_ns;
    }
  }
}

TEST(BusyJob, StepsEndWithTheirLastTasksAndEachInstantHasItsPart) {
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    const Tables tables = BusyJob(seed).tables();
    const ScopeTable& scopes = tables.scopes;
    std::vector<Part> parts(static_cast<size_t>(tables.end_ns), Part::other);
    const auto cover = [&](int64_t start_ns, int64_t end_ns, Part part) {
      for (Part& own : std::span(parts.begin() + start_ns, parts.begin() + end_ns)) own = std::min(own, part);
    };
    for (const ScopeId id : scopes.ids()) {
      if (scopes.kind[id] != ScopeKind::data || scopes.thread[id] == tables.steps[0].thread)
        cover(scopes.start_ns[id], scopes.end_ns[id], part_of(scopes.kind[id], true));
    }
    for (const TaskId id : tables.tasks.ids())
      cover(tables.tasks.start_ns[id], tables.tasks.end_ns[id], Part::compute);

    const std::vector<StepSplit> rows = analyse_steps(tables).rows;
    ASSERT_EQ(rows.size(), tables.steps.size());
    int64_t end_ns = 0;
    for (size_t row = 0; row < rows.size(); ++row) {
      const StepRow& step = tables.steps[row];
      const int64_t start_ns = std::max(step.start_ns, end_ns);
      const int64_t last_ns =
          row + 1 < rows.size() ? std::min(step.end_ns, tables.steps[row + 1].start_ns - 1) : step.end_ns;
      end_ns = std::max(start_ns, step.end_ns);
      for (const TaskId id : tables.tasks.ids()) {
        const ScopeId launch = tables.tasks.launch[id];
        if (launch != ScopeId::none && Window{step.start_ns, last_ns + 1}.holds(scopes.start_ns[launch]))
          end_ns = std::max(end_ns, tables.tasks.end_ns[id]);
      }
      PartTimes wanted{};
      for (const Part part : std::span(parts.begin() + start_ns, parts.begin() + end_ns))
        ++wanted[index_of(part)];
      EXPECT_EQ(rows[row].start_ns, start_ns) << seed << ", step " << row;
      EXPECT_EQ(rows[row].parts_ns, wanted) << seed << ", step " << row;
    }
  }
}

TEST(BusyJob, TheIdleTimeOfARangeIsThatOfItsInstants) {
  const Tables tables = BusyJob(kSeeds).tables();
  IdleTimes all(tables);
  const IdleTime& idle = all.of_all_devices();
  const auto as_array = [](const IdleTime::Sums& sums) {
    return std::array{sums.idle_ns, sums.unknown_ns, sums.unlaunched_ns};
  };
  std::array<int64_t, 3> wanted{};
  const int64_t first_ns = tables.start_ns + 777;
  for (int64_t time_ns = first_ns; time_ns < tables.end_ns; ++time_ns) {
    const Interval instant{time_ns, time_ns + 1}, so_far{first_ns, time_ns + 1};
    std::ranges::transform(wanted, as_array(idle.sum({&instant, 1})), wanted.begin(), std::plus());
    ASSERT_EQ(as_array(idle.sum({&so_far, 1})), wanted) << time_ns;
  }
  EXPECT_GT(std::ranges::min(wanted), 0);
}

}  // namespace
}  // namespace opscope::test
