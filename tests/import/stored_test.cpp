// .optables files whose checksums hold, and whose contents break the rules of the tables.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.hpp"
#include "import/stored/read_numbers.hpp"
#include "support/stored_file.hpp"
#include "support/table_checks.hpp"

namespace opscope::test {
namespace {

std::string stored_numbers(std::initializer_list<int64_t> numbers) {
  std::string bytes;
  for (const int64_t number : numbers) format::ByteWriter(bytes).signed_number(number);
  return bytes;
}

std::string counted(std::string_view text) {
  std::string bytes;
  format::ByteWriter(bytes).text(text);
  return bytes;
}

// Rank 0 has the extent 100 to 200, and one task from 110 that has no launch.
Tables read_one_task(int64_t duration_ns, const std::string& more = "") {
  const std::string payloads[] = {counted("trace") + stored_numbers({1, 0}),
                                  counted("head") + stored_numbers({0, 1, 0, 100, 200, 0, 1}),
                                  counted("tasks.start") + stored_numbers({110}),
                                  counted("tasks.end") + stored_numbers({duration_ns}),
                                  counted("tasks.launch") + stored_numbers({-1}),
                                  more};
  return read_stored_payloads(std::vector<std::string_view>(std::begin(payloads), std::end(payloads)));
}

std::string step_on_device(int64_t start_ns, int64_t end_ns) {
  return counted(stored_numbers({120, 130, 0, -1, 0, 0, 0, 0, 0, 1, start_ns, end_ns}));
}

TEST(Stored, TheExtentCoversEveryEvent) {
  const auto extent = [](const Tables& tables) {
    return std::pair<int, int>(tables.start_ns, tables.end_ns);
  };
  EXPECT_EQ(extent(read_one_task(10)), std::pair(100, 200));
  EXPECT_EQ(extent(read_one_task(500)), std::pair(100, 610));
  EXPECT_EQ(extent(read_one_task(10, counted("steps") + step_on_device(50, 300))), std::pair(50, 300));
}

TEST(Stored, ANegativeSizeIsDamage) {
  EXPECT_NO_THROW(read_one_task(10, counted("tasks.bytes") + stored_numbers({kUnknown})));
  EXPECT_THROW(read_one_task(10, counted("tasks.bytes") + stored_numbers({-2})), Error);
}

TEST(Stored, AStepThatEndsOnTheDeviceBeforeItBeginsIsSkipped) {
  const Tables tables =
      read_one_task(10, counted("steps") + step_on_device(150, 140) + step_on_device(140, 150));
  EXPECT_EQ(tables.steps.size(), 1U);
  EXPECT_EQ(losses(tables.quality), Names{"bad-value 1"});
}

TEST(Stored, ACounterThatIsNoNumberIsSkipped) {
  const auto counter = [](double value) {
    return counted(stored_numbers({0, 0}).append(format::bytes_of(value)));
  };
  const Tables tables = read_one_task(10, counted("task_counters") + counter(std::nan("")) + counter(1.5));
  EXPECT_EQ(tables.task_counters.size(), 1U);
  EXPECT_EQ(losses(tables.quality), Names{"bad-value 1"});
}

TEST(Stored, NumbersReadInBlocksAreThoseReadOneByOne) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 400; ++round) {
    std::string bytes;
    const uint64_t most_bits = 1 + random() % 64;
    for (uint64_t left = random() % 500; left > 0; --left)
      format::ByteWriter(bytes).number(random() >> (63 - random() % most_bits));
    if (round % 4 == 0) bytes.insert(bytes.size() / 2, random() % 100, '\xFF');
    std::vector<uint64_t> wanted(random() % 600), found(wanted.size(), 1);
    format::ByteReader in(bytes);
    for (uint64_t& number : wanted) number = in.number();
    read_numbers(bytes, found.size(), [&](size_t row, uint64_t number) { found.at(row) = number; });
    ASSERT_EQ(found, wanted) << round;
  }
}

}  // namespace
}  // namespace opscope::test
