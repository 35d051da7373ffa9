#include "analysis/ranks/ranks.hpp"

#include <functional>

#include "made_trace.hpp"

namespace opscope {
namespace {

constexpr int64_t kMs = 1'000'000;

// Each rank reads input, computes, and then all-reduces for 2 ms once all have arrived.
struct Job {
  int ranks = 4;
  int steps = 20;
  bool is_numbered = true;
  std::function<int64_t(int rank, int step)> input_ns = [](int, int) { return kMs; };
  std::function<int64_t(int rank, int64_t time_ns)> clock_ns = [](int, int64_t time_ns) { return time_ns; };
  std::function<std::string(int rank)> host = [](int) { return "host"; };
  int first_step_of_rank_1 = 0;
  int world_size = 0;

  RanksResult analyse() const {
    std::vector<RankFacts> facts;
    facts.reserve(static_cast<size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      const Tables tables = tables_of(rank);
      facts.push_back(rank_facts(tables, tables));
    }
    return analyse_ranks(facts);
  }

  Tables tables_of(int rank) const {
    test::MadeTrace made;
    TablesBuilder& builder = made.builder();
    builder.tables().rank = rank;
    builder.tables().world_size = world_size;
    builder.tables().processes.front().host = builder.intern(host(rank));
    const auto at = [&](int64_t time_ns) { return clock_ns(rank, time_ns); };
    int64_t start_ns = 1000 * kMs;
    for (int step = 0; step < steps; ++step) {
      int64_t longest_ns = 0;
      for (int other = 0; other < ranks; ++other) longest_ns = std::max(longest_ns, input_ns(other, step));
      const int64_t ready_ns = start_ns + input_ns(rank, step);
      const int64_t end_ns = start_ns + longest_ns + 12 * kMs;
      if (rank != 1 || step >= first_step_of_rank_1) {
        made.step(at(start_ns), at(end_ns));
        made.scope(ScopeKind::data, "loader", at(start_ns), at(ready_ns));
        made.op("mm", at(ready_ns), at(ready_ns + 10 * kMs));
        const ScopeId scope =
            made.scope(ScopeKind::communication, "all_reduce", at(ready_ns + 10 * kMs), at(end_ns));
        builder.tables().collectives.push_back({.scope = scope,
                                                .name = builder.intern("all_reduce"),
                                                .sequence = is_numbered ? step : kUnknown});
      }
      start_ns = end_ns;
    }
    return made.tables();
  }
};

int64_t late_input_ns(int rank, int /*step*/) { return rank == 3 ? 6 * kMs : kMs; }

TEST(Ranks, SplitsWaitingFromTheTimeAfterAllArrived) {
  const RanksResult result = Job{.input_ns = late_input_ns}.analyse();
  for (const RanksResult::Row& row : result.rows) {
    EXPECT_EQ(row.wait_ns, row.rank == 3 ? 0 : 20 * 5 * kMs);
    EXPECT_EQ(row.transfer_ns, 20 * 2 * kMs);
    EXPECT_EQ(row.last_arrivals, row.rank == 3 ? 20U : 0U);
  }
  ASSERT_TRUE(result.straggler);
  EXPECT_EQ(std::tuple(result.straggler->rank, result.straggler->part, result.straggler->excess_ns,
                       result.straggler->scope),
            std::tuple(3, Part::data, 5 * kMs, "loader"));
}

TEST(Ranks, NamesNoneThatAreEvenTakeTurnsAreBarelyLateOrAreSeenOnce) {
  EXPECT_FALSE(Job{}.analyse().straggler);
  EXPECT_FALSE(Job{.input_ns = [](int rank, int step) { return rank == step % 4 ? 9 * kMs : kMs; }}
                   .analyse()
                   .straggler);
  EXPECT_FALSE(Job{.input_ns = [](int rank, int) { return kMs + rank * kMs / 10; }}.analyse().straggler);
  EXPECT_EQ((Job{.steps = 1, .input_ns = late_input_ns}.analyse().why_none),
            RanksResult::NoStraggler::too_few_steps);
}

TEST(Ranks, ARankThatIsMissingIsNotRuledOut) {
  EXPECT_EQ(Job{}.analyse().why_none, RanksResult::NoStraggler::even);
  EXPECT_EQ(Job{.world_size = 5}.analyse().why_none, RanksResult::NoStraggler::missing_ranks);
}

// Each rank works before each of some all-reduces, the last rank for longer.
int64_t lateness_ns(int collectives, int64_t slow_ns, bool waits_for_each, bool is_light) {
  std::vector<RankFacts> facts;
  for (int rank = 0; rank < 3; ++rank) {
    test::MadeTrace made;
    made.builder().tables().rank = rank;
    made.builder().tables().processes.front().host = made.builder().intern("host");
    made.builder().quality().detail_every = is_light ? 100 : 0;
    int64_t slow_at_ns = 1000 * kMs, sequence = 0;
    for (int step = 0; step < 10; ++step, slow_at_ns += kMs) {
      const int64_t start_ns = slow_at_ns;
      int64_t at_ns = start_ns;
      for (int count = 0; count < collectives; ++count) {
        if (waits_for_each && count > 0) at_ns = slow_at_ns += kMs;
        const int64_t work_ns = rank == 2 ? slow_ns : 7 * kMs;
        made.op("mm", at_ns, at_ns + work_ns);
        at_ns += work_ns;
        slow_at_ns += slow_ns;
        made.builder().tables().collectives.push_back(
            {.scope = made.scope(ScopeKind::communication, "all_reduce", at_ns, slow_at_ns + kMs,
                                 {.asynchronous = true}),
             .name = made.builder().intern("all_reduce"),
             .sequence = sequence++});
      }
      made.step(start_ns, slow_at_ns + kMs);
    }
    const Tables tables = made.tables();
    facts.push_back(rank_facts(tables, tables));
  }
  return analyse_ranks(facts).straggler.value().late_ns;
}

TEST(Ranks, LatenessThatIsCarriedAlongCountsOnce) {
  for (const bool waits_for_each : {false, true}) {
    EXPECT_EQ(lateness_ns(3, 12 * kMs, waits_for_each, true), 3 * 5 * kMs);
    EXPECT_EQ(lateness_ns(20, 9 * kMs, waits_for_each, true), 20 * 2 * kMs);
    // Operators show what was exposed, which includes the last transfer.
    EXPECT_EQ(lateness_ns(20, 9 * kMs, waits_for_each, false), (waits_for_each ? 40 : 41) * kMs);
  }
}

TEST(Ranks, NamesTheWorseOfTwoSlowRanks) {
  const Job job{.ranks = 8, .input_ns = [](int rank, int) {
                  return rank == 2 ? 8 * kMs : rank == 5 ? 9 * kMs : kMs;
                }};
  EXPECT_EQ(job.analyse().straggler.value().rank, 5);
}

TEST(Ranks, AlignsClocksThatAreOffAndDrift) {
  Job job{.steps = 3000, .input_ns = late_input_ns};
  job.host = [](int rank) { return rank < 2 ? "a" : "b"; };
  // 3 s behind, and gaining 20 parts in a million: 1 ms over the run.
  job.clock_ns = [](int rank, int64_t time_ns) {
    return rank < 2 ? time_ns : time_ns - 3000 * kMs + time_ns / 50'000;
  };
  const RanksResult result = job.analyse();
  EXPECT_EQ(result.straggler.value().rank, 3);
  EXPECT_NEAR(result.rows[3].clock_offset_ns, -3000 * kMs, kMs);
  EXPECT_EQ(result.rows[1].clock_offset_ns, 0);
  EXPECT_GT(result.clock_error_ns, 10'000);
  EXPECT_LT(result.clock_error_ns, 100'000);
  EXPECT_LE(std::abs(result.rows[0].wait_ns / 3000 - 5 * kMs), result.clock_error_ns);
}

TEST(Ranks, MatchesByOrderOnlyWhereTheEndsAgree) {
  EXPECT_EQ((Job{.is_numbered = false, .input_ns = late_input_ns}.analyse().straggler.value().rank), 3);
  const RanksResult shifted = Job{.is_numbered = false, .first_step_of_rank_1 = 2}.analyse();
  EXPECT_EQ(std::tuple(shifted.matched, shifted.rows[1].collectives, shifted.rows[1].wait_ns),
            std::tuple(20U, 18U, 0));
  EXPECT_EQ((Job{.first_step_of_rank_1 = 2}.analyse().rows[1].collectives), 18U);
}

}  // namespace
}  // namespace opscope
