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

}  // namespace
}  // namespace opscope::test
