#include "analysis/predict/dependencies.hpp"

#include "made_trace.hpp"

namespace opscope::test {
namespace {

// A window that ends with the step does not have that launch, and must give the same replay.
TEST(Dependencies, LeaveOutWhatALaterStepLaunchesWhileTheLastStepsTasksStillRun) {
  MadeTrace made;
  made.step(0, 100);
  made.task(20, 500, made.launch(10, 15));
  made.step(100, 200);
  made.task(500, 600, made.launch(110, 115));
  const Tables tables = made.tables();
  const std::vector<Turn> turns = turns_in(tables, tables);
  const auto tasks_of = [&](size_t steps) {
    return std::ranges::count(find_dependencies(tables, std::span(turns).first(steps)).links, LinkType::task,
                              &Link::type);
  };
  EXPECT_EQ(tasks_of(1), 1);
  EXPECT_EQ(tasks_of(2), 2);
}

TEST(Dependencies, KnowALaterStepsTaskByItsPlaceWhereAWindowLacksItsLaunch) {
  MadeTrace made;
  made.step(0, 100);
  made.task(20, 300, made.launch(10, 15));
  made.task(300, 400);
  made.task(400, 500, made.launch(30, 35));
  made.task(500, 600);
  const Tables tables = made.tables();
  std::vector<uint32_t> linked;
  const Dependencies graph = find_dependencies(tables, turns_in(tables, tables));
  for (const Link& link : graph.links) {
    if (link.type == LinkType::task) linked.push_back(link.subject);
  }
  EXPECT_EQ(linked, (std::vector<uint32_t>{0, 1, 2}));
}

}  // namespace
}  // namespace opscope::test
