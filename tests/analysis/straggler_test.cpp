#include <fmt/format.h>

#include <random>

#include "analysis/ranks/ranks.hpp"
#include "made_trace.hpp"

namespace opscope {
namespace {

// Each layer is a kernel and a collective within the rank's subgroup. With several subgroups, a step ends
// with one among all ranks.
struct Layout {
  int world = 4, subgroup = 4, layers = 1, steps = 12;
  int slow = -1, late = -1, steps_missed = 0;
  int ranks_a_host = 8;
  int64_t skew_ns = 0, start_spread_ns = 0;
  int first_heavy = INT_MAX;  // this rank and the later ones have twice the work
  int64_t pause_ns = 0;       // before each step
  bool is_numbered = false, has_steps = true;
  bool is_thinned = false;  // as in a job of so many ranks that each keeps the fewest collectives
  std::string kernel = "ncclDevKernel_AllReduce";
  std::function<bool(int rank, int step)> is_also_slow = [](int, int) { return false; };

  std::string text() const {
    return fmt::format(
        "world {}, subgroup {}, layers {}, slow {}, late {} by {}, {} a host, skew {}, spread {}, "
        "numbered {}, steps {}, {}",
        world, subgroup, layers, slow, late, steps_missed, ranks_a_host, skew_ns, start_spread_ns,
        is_numbered, has_steps, kernel);
  }
};

class PlantedJob {
 public:
  PlantedJob(const Layout& layout, uint32_t seed) : layout_(layout), noise_(seed), ranks_(layout.world) {
    for (int rank = 0; rank < layout.world; ++rank)
      ranks_[rank].now_ns = 100'000'000'000 + layout.start_spread_ns * rank / (layout.world - 1);
    for (step_ = 0; step_ < layout.steps; ++step_) run_step();
  }

  RanksResult analyse() {
    std::vector<RankFacts> facts;
    for (int rank = 0; rank < layout_.world; ++rank) {
      TablesBuilder& builder = ranks_[rank].made.builder();
      builder.tables().rank = rank;
      builder.tables().processes.front().host = builder.intern(std::to_string(rank / layout_.ranks_a_host));
      builder.tables().ranks_read = layout_.is_thinned ? 1024 : 1;
      const Tables tables = ranks_[rank].made.tables();
      facts.push_back(rank_facts(tables, tables));
      if (layout_.is_thinned) facts.back().merge(std::exchange(facts.back(), {}));
    }
    return analyse_ranks(facts);
  }

 private:
  struct Rank {
    test::MadeTrace made;
    int64_t now_ns = 0, step_start_ns = 0;
  };

  bool records(int rank) const { return rank != layout_.late || step_ >= layout_.steps_missed; }
  int64_t clock(int rank, int64_t time_ns) const {
    return time_ns + rank / layout_.ranks_a_host * layout_.skew_ns;
  }
  int64_t up_to(int64_t most_ns) { return static_cast<int64_t>(noise_() % most_ns); }

  void run_step() {
    for (Rank& rank : ranks_) rank.step_start_ns = rank.now_ns += layout_.pause_ns;
    for (int layer = 0; layer < layout_.layers; ++layer) {
      for (int rank = 0; rank < layout_.world; ++rank) {
        const int64_t start_ns = ranks_[rank].now_ns;
        const bool is_slow = rank == layout_.slow || layout_.is_also_slow(rank, step_);
        ranks_[rank].now_ns +=
            int64_t{is_slow ? 1'300'000 : 1'000'000} * (rank >= layout_.first_heavy ? 2 : 1) + up_to(40'000);
        if (records(rank)) ranks_[rank].made.task(clock(rank, start_ns), clock(rank, ranks_[rank].now_ns));
      }
      for (int first = 0; first < layout_.world; first += layout_.subgroup)
        communicate(first, layout_.subgroup, step_ * layout_.layers + layer);
    }
    if (layout_.subgroup < layout_.world) communicate(0, layout_.world, step_);
    for (int rank = 0; rank < layout_.world; ++rank) {
      if (layout_.has_steps && records(rank))
        ranks_[rank].made.step(clock(rank, ranks_[rank].step_start_ns), clock(rank, ranks_[rank].now_ns));
    }
  }

  void communicate(int first, int size, int64_t sequence) {
    int64_t all_in_ns = 0;
    for (int rank = first; rank < first + size; ++rank) all_in_ns = std::max(all_in_ns, ranks_[rank].now_ns);
    for (int rank = first; rank < first + size; ++rank) {
      const int64_t start_ns = std::exchange(ranks_[rank].now_ns, all_in_ns + 60'000 + up_to(800));
      if (!records(rank)) continue;
      TablesBuilder& builder = ranks_[rank].made.builder();
      Collective row{.name = builder.intern(layout_.is_numbered ? "all_reduce" : layout_.kernel)};
      row.task = builder.add_task(
          {clock(rank, start_ns), clock(rank, ranks_[rank].now_ns), row.name, TaskClass::communication});
      if (layout_.is_numbered) {
        row.group = builder.intern(fmt::format("{}+{}", first, size));
        row.sequence = sequence;
      }
      builder.tables().collectives.push_back(row);
    }
  }

  const Layout layout_;
  std::mt19937 noise_;
  std::vector<Rank> ranks_;
  int step_ = 0;
};

Layout drawn_layout(uint32_t seed) {
  std::mt19937 dice(seed);
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[dice() % values.size()];
  };
  Layout layout;
  layout.world = one_of({2, 3, 4, 8, 16});
  layout.subgroup = layout.world >= 4 && dice() % 3 == 0 ? layout.world / 2 : layout.world;
  layout.layers = one_of({1, 2, 5, 12});
  layout.slow = static_cast<int>(dice() % layout.world);
  layout.late = static_cast<int>(dice() % layout.world);
  layout.steps_missed = one_of({0, 0, 1, 3});
  layout.ranks_a_host = one_of({1, 2, 16});
  layout.skew_ns = int64_t{one_of({0, 40, 7000, -3'000'000})} * 1000;
  layout.start_spread_ns = int64_t{one_of({0, 0, 17})} * 1'000'000'000;
  layout.is_numbered = dice() % 3 == 0;
  layout.has_steps = layout.layers < 5 || dice() % 4 != 0;
  if (dice() % 2 == 0) layout.kernel = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)";
  return layout;
}

TEST(Straggler, EachPlantedOneIsFoundAndItsEvenTwinHasNone) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Layout layout = drawn_layout(seed);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, layout.text()));
    const RanksResult planted = PlantedJob(layout, seed).analyse();
    EXPECT_EQ(planted.straggler ? planted.straggler->rank : -1, layout.slow) << planted.matched;
    layout.slow = -1;
    const RanksResult even = PlantedJob(layout, seed).analyse();
    EXPECT_FALSE(even.straggler || even.early);
    EXPECT_GT(even.matched, 0U);
  }
}

TEST(Straggler, ItsLatenessIsTheSumOverTheStepAlsoOfFewSteps) {
  const RanksResult result = PlantedJob({.layers = 10, .steps = 3, .slow = 1}, 1).analyse();
  EXPECT_NEAR(result.straggler.value().late_ns, 3'000'000, 200'000);
}

TEST(Straggler, OneThatBecomesSlowIsFoundWithItsSteps) {
  const Layout layout{.steps = 100,
                      .is_also_slow = [](int rank, int step) { return rank == 2 && step >= 45; }};
  const RanksResult::Straggler found = PlantedJob(layout, 1).analyse().straggler.value();
  EXPECT_EQ(std::tuple(found.rank, found.late_steps, found.part), std::tuple(2, 55, Part::compute));
  EXPECT_EQ(std::pair(found.spell.value().first, found.spell.value().last), std::pair(45L, 100L));
  EXPECT_NEAR(found.late_ns, 300'000, 30'000);
}

TEST(Straggler, TwoThatBecomeSlowTogetherDoNotHideEachOther) {
  const Layout layout{.steps = 100,
                      .is_also_slow = [](int rank, int step) { return rank > 1 && step >= 45; }};
  const RanksResult::Straggler found = PlantedJob(layout, 1).analyse().straggler.value();
  EXPECT_EQ(found.alike, std::vector{5 - found.rank});
}

TEST(Straggler, WhereMostRanksAreLateTheOneThatWaitsIsNamed) {
  for (const int world : {3, 4, 8}) {
    for (const int from : {0, 45}) {
      const auto all_but_one = [=](int rank, int step) { return rank != 1 && step >= from; };
      const Layout layout{.world = world, .subgroup = world, .steps = 100, .is_also_slow = all_but_one};
      const RanksResult result = PlantedJob(layout, 1).analyse();
      EXPECT_EQ(result.why_none, RanksResult::NoStraggler::most_are_late);
      EXPECT_EQ(std::pair(result.early.value().rank, result.early.value().late_steps),
                std::pair(1, 100UL - from));
      EXPECT_NEAR(result.early.value().late_ns, 300'000, 30'000);
    }
  }
}

TEST(Straggler, ASubgroupThatWaitsForAllTheOthersIsNamed) {
  const Layout layout{.world = 8, .subgroup = 2, .is_also_slow = [](int rank, int) { return rank > 1; }};
  const RanksResult::Straggler early = PlantedJob(layout, 1).analyse().early.value();
  EXPECT_EQ(early.alike, std::vector{1 - early.rank});
}

TEST(Straggler, ThePartnerOfAnEarlyRankIsNone) {
  const Layout layout{.world = 8, .subgroup = 2, .is_also_slow = [](int rank, int) { return rank != 2; }};
  const RanksResult result = PlantedJob(layout, 1).analyse();
  EXPECT_FALSE(result.straggler);
  EXPECT_EQ(result.early.value().rank, 2);
}

TEST(Straggler, OneInALightStageIsNamedAndNotItsPartner) {
  const Layout layout{.world = 6, .subgroup = 2, .slow = 1, .first_heavy = 2};
  EXPECT_EQ(PlantedJob(layout, 1).analyse().straggler.value().rank, 1);
}

TEST(Straggler, PausesThatAllRanksHaveHideNoneAndFeignNone) {
  for (const int from : {0, 45, 100}) {
    const Layout layout{.steps = 100, .pause_ns = 500'000'000, .is_also_slow = [=](int rank, int step) {
                          return rank == 2 && step >= from;
                        }};
    const RanksResult result = PlantedJob(layout, 1).analyse();
    EXPECT_EQ(result.straggler ? result.straggler->rank : -1, from < 100 ? 2 : -1) << from;
  }
}

TEST(Straggler, RanksThatAreSlowByChanceAreNone) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 dice(seed);
    const int world = 2 + static_cast<int>(seed % 3);
    const auto by_chance = [&](int, int) { return dice() % 5 < 2; };
    const Layout layout{.world = world, .subgroup = world, .steps = 40, .is_also_slow = by_chance};
    const RanksResult result = PlantedJob(layout, seed).analyse();
    EXPECT_FALSE(result.straggler || result.early) << seed;
  }
}

TEST(Straggler, ASecondOneIsNamedToo) {
  const Layout layout{.world = 8, .subgroup = 8, .is_also_slow = [](int rank, int) { return rank % 4 == 1; }};
  RanksResult::Straggler found = PlantedJob(layout, 1).analyse().straggler.value();
  found.alike.push_back(found.rank);
  std::ranges::sort(found.alike);
  EXPECT_EQ(found.alike, (std::vector{1, 5}));
}

TEST(Straggler, ALateStartIsNotTakenForAClocksOffset) {
  const Layout layout{.layers = 4, .late = 3, .steps_missed = 2, .ranks_a_host = 2, .skew_ns = 7'000'000};
  const RanksResult result = PlantedJob(layout, 1).analyse();
  EXPECT_NEAR(result.rows[3].clock_offset_ns, 7'000'000, 2000);
  EXPECT_EQ(result.rows[3].collectives, 40U);
}

TEST(Straggler, ThinningSparesARareGroupAndASlowPairIsFound) {
  Layout layout{
      .world = 6, .subgroup = 2, .layers = 300, .steps = 60, .is_numbered = true, .is_thinned = true};
  EXPECT_FALSE(PlantedJob(layout, 1).analyse().straggler);
  layout.is_also_slow = [](int rank, int) { return rank < 2; };
  const RanksResult result = PlantedJob(layout, 1).analyse();
  EXPECT_EQ(result.straggler.value().alike, std::vector{1 - result.straggler.value().rank});
  EXPECT_NEAR(result.straggler.value().late_ns, 90e6, 5e6);
  const RanksResult::Group& of_all = result.groups.at({"0+6", "all_reduce"});
  EXPECT_EQ(std::pair(of_all.count, of_all.stands_for), std::pair(60UL, 1L));
  EXPECT_GT(result.groups.at({"0+2", "all_reduce"}).stands_for, 1);
}

TEST(Straggler, ThinnedKernelsStillMatchWhereARankBeganLate) {
  Layout layout{.layers = 7, .steps = 6000, .slow = 2, .late = 1, .steps_missed = 3};
  layout.has_steps = false;
  layout.is_thinned = true;
  const RanksResult result = PlantedJob(layout, 1).analyse();
  EXPECT_GT(result.stands_for, 1);
  EXPECT_EQ(result.straggler.value().rank, 2);
  layout.slow = -1;
  EXPECT_FALSE(PlantedJob(layout, 1).analyse().straggler);
}

TEST(Straggler, WithNoStepsCollectivesThatComputeHidesHoldNoRankUp) {
  std::vector<RankFacts> facts(3);
  for (int rank = 0; rank < 3; ++rank) {
    test::MadeTrace made;
    TablesBuilder& builder = made.builder();
    for (int64_t turn = 0; turn < 20'000; ++turn) {
      const int64_t now_ns = turn * 1'000'000;
      made.task(now_ns, now_ns + 1'000'000);
      Collective row{.name = builder.intern("all_reduce")};
      row.group = builder.intern("all");
      row.sequence = turn;
      row.task = builder.add_task(
          {now_ns + (rank == 1 ? 800'000 : 100'000), now_ns + 900'000, row.name, TaskClass::communication});
      builder.tables().collectives.push_back(row);
    }
    builder.tables().rank = rank;
    builder.tables().ranks_read = 1024;
    const Tables tables = made.tables();
    facts[rank].merge(rank_facts(tables, tables));
  }
  const RanksResult result = analyse_ranks(facts);
  EXPECT_GT(result.stands_for, 1);
  EXPECT_FALSE(result.straggler || result.early);
}

TEST(Straggler, WaitingForAProfilerToStartIsToldApart) {
  const RanksResult result = PlantedJob({.start_spread_ns = 9'000'000'000}, 1).analyse();
  EXPECT_NEAR(result.rows[0].startup_ns, 9e9, 1e6);
  EXPECT_EQ(result.rows[3].startup_ns, 0);
  const Layout unseen{
      .world = 2, .subgroup = 2, .late = 1, .steps_missed = 2, .start_spread_ns = 9'000'000'000};
  EXPECT_NEAR(PlantedJob(unseen, 1).analyse().rows[0].startup_ns, 9e9, 1e6);
}

}  // namespace
}  // namespace opscope
