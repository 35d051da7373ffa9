#include <gtest/gtest.h>

#include <random>

#include "model/packed/row_packing.hpp"

namespace opscope::test {
namespace {

struct Sample {
  int64_t key = 0;
  std::string name;
  std::optional<uint64_t> large;
  std::vector<int32_t> list;

  bool operator==(const Sample&) const = default;
};

std::vector<Sample> random_samples(std::mt19937_64& random) {
  const uint64_t disorder = uint64_t{1} << random() % 14;
  std::vector<Sample> rows(random() % 5000);
  int64_t key = 0;
  for (Sample& row : rows) {
    row = {key++ / 3 - static_cast<int64_t>(random() % disorder),
           std::string(random() % 3, "a\0"[random() % 2])};
    if (random() % 4 == 0) row.large = random();
    if (random() % 50 == 0) row.list.assign(random() % 200, static_cast<int32_t>(random()));
  }
  return rows;
}

TEST(PackedRows, TheyBehaveAsAVectorDoes) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<Sample> plain = random_samples(random);
    PackedRows<Sample> packed(plain);
    const std::vector<Sample> more = random_samples(random);
    packed.append(PackedRows<Sample>(more));
    plain.insert(plain.end(), more.begin(), more.end());
    ASSERT_EQ(packed.view().to_vector(), plain) << seed;

    const PackedRows<Sample> copy = packed;
    packed.change_each([](Sample& row) { row.name += "!"; });
    ASSERT_EQ(copy.view().to_vector(), plain) << seed;
    for (Sample& row : plain) row.name += "!";
    packed.sort([](const Sample& row) { return row.key; });
    std::ranges::stable_sort(plain, {}, &Sample::key);
    ASSERT_EQ(packed.view().to_vector(), plain) << seed;

    const RowView<Sample> view = packed.view();
    for (int turn = 0; turn < 20; ++turn) {
      const auto is_below = [key = static_cast<int64_t>(random() % 3000) - 1000](const Sample& row) {
        return row.key < key;
      };
      ASSERT_EQ(view.partition_point(is_below), std::ranges::count_if(plain, is_below)) << seed;
    }
  }
}

TEST(PackedRows, ManyPagesInNoOrderAreSortedStably) {
  std::mt19937_64 random(1);
  std::vector<Sample> plain(300 * rows_a_page());
  for (Sample& row : plain) row = {.key = static_cast<int64_t>(random() % 1000), .large = random()};
  PackedRows<Sample> packed(plain);
  packed.sort([](const Sample& row) { return row.key; });
  std::ranges::stable_sort(plain, {}, &Sample::key);
  EXPECT_TRUE(packed.view().to_vector() == plain);
}

}  // namespace
}  // namespace opscope::test
