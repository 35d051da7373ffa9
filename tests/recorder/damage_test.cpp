// Seeded properties of the file: what is written is read, and damage costs only the blocks that it touches.

#include <fcntl.h>

#include <random>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "format/trace_file.hpp"
#include "recorder/recorder_test.hpp"

namespace opscope::test {
namespace {

using Block = format::TraceFile::Block;

// Opens and closes scopes at random, and gives "NAME in PARENT" for each.
Names random_program(uint32_t seed, int events) {
  std::mt19937 random(seed);
  Names expected;
  std::vector<std::pair<std::string, opscope_scope>> open;
  for (int turn = 0; turn < events || !open.empty(); ++turn) {
    if (turn >= events || (!open.empty() && random() % 100 < 48 + open.size() / 8)) {
      opscope_end(open.back().second);
      open.pop_back();
      continue;
    }
    const std::string name = std::string(random() % 40, 'n') + std::to_string(random() % 9);
    const Arg serial{"serial", static_cast<int64_t>(expected.size())};
    expected.push_back(name + " in " + (open.empty() ? "none" : open.back().first));
    open.emplace_back(name, opscope_begin(OPSCOPE_KIND_OP, name.data(), name.size(), &serial, random() % 2));
  }
  return expected;
}

Names nesting_of(const Tables& tables) {
  Names lines;
  for (const ScopeId id : tables.scopes.ids()) {
    lines.push_back(name_of(tables, id) + " in " + name_of(tables, tables.scopes.parent[id]));
  }
  return lines;
}

class Damage : public RecorderTest {
 protected:
  // A tiny pool makes many blocks.
  void make_file() {
    options_.pool_size = "32KB";
    options_.on_full = "wait";
    whole_ = record([] { random_program(1, 12'000); });
    const std::string path = format::list_trace_files(output_).at(0);
    bytes_ = read_small_file(path, 1 << 24).value();
    blocks_ = format::TraceFile(path).find_blocks();
    ASSERT_GT(blocks_.size(), 6);
  }

  Tables read_bytes(std::string_view bytes) const {
    Progress progress;
    return read_recording(directory_.write("damaged.opscope", bytes), progress).tables;
  }

  static size_t all_finished(const Tables& tables) {
    return tables.scopes.size() - unfinished(tables).size();
  }

  template <typename Keeps>
  size_t events_in_blocks(Keeps keeps) const {
    size_t events = 0;
    for (const Block& block : blocks_) events += keeps(block) ? block.header.contents.events : 0;
    return events;
  }

  Tables whole_;
  std::string bytes_;
  std::vector<Block> blocks_;
  std::mt19937 random_{2};
};

TEST_F(Damage, WhatIsWrittenIsRead) {
  options_.on_full = "wait";
  for (uint32_t seed = 0; seed < 10; ++seed) {
    std::filesystem::remove_all(output_);
    options_.pool_size = seed % 2 == 0 ? "32KB" : nullptr;
    Names expected;
    const Tables tables = record([&] { expected = random_program(seed, 10'000); });
    ASSERT_EQ(nesting_of(tables), expected) << "seed " << seed;
    ASSERT_GT(tables.arguments.size(), 1000);
    for (const Argument& argument : tables.arguments) ASSERT_EQ(argument.integer, index_of(argument.scope));
  }
}

TEST_F(Damage, ACutAnywhereGivesEveryWholeBlock) {
  make_file();
  std::set<size_t> cuts;
  for (size_t cut = 0; cut < blocks_[0].end(); cut += 13) cuts.insert(cut);
  for (const Block& block : blocks_) cuts.insert({block.offset, block.offset + 1, block.end() - 1});
  while (cuts.size() < 200) cuts.insert(random_() % bytes_.size());
  for (const size_t cut : cuts) {
    SCOPED_TRACE(cut);
    if (cut < blocks_[0].end()) {
      EXPECT_THROW(read_bytes(bytes_.substr(0, cut)), Error);
      continue;
    }
    const Tables tables = read_bytes(bytes_.substr(0, cut));
    ASSERT_FALSE(tables.quality.complete);
    ASSERT_EQ(all_finished(tables), events_in_blocks([&](const Block& block) { return block.end() <= cut; }));
  }
}

TEST_F(Damage, AFlippedBitAnywhereCostsItsBlockAndIsCounted) {
  make_file();
  std::set<size_t> places = {0, 9, 20, 31};
  for (const Block& block : blocks_) places.insert(block.offset + random_() % sizeof(format::BlockHeader));
  while (places.size() < 200) places.insert(random_() % bytes_.size());
  for (const size_t place : places) {
    SCOPED_TRACE(place);
    std::string bytes = bytes_;
    bytes[place] = static_cast<char>(bytes[place] ^ 1 << random_() % 8);
    const Tables tables = read_bytes(bytes);
    ASSERT_FALSE(tables.quality.complete);
    ASSERT_EQ(all_finished(tables), events_in_blocks([&](const Block& block) {
                return place < block.offset || place >= block.end();
              }));
    // Only a later block can tell how many events a lost header had.
    if (place >= blocks_.back().offset) continue;
    ASSERT_EQ(all_finished(tables) + tables.quality.skipped(), whole_.scopes.size());
  }
}

TEST_F(Damage, APoolOfRandomBytesDoesNotCostTheBlocks) {
  options_.pool_size = "64KB";
  options_.on_full = "wait";
  ASSERT_EQ(in_child([&] {
              start();
              scopes(20'000);
              raise(SIGKILL);
            }),
            SIGKILL);
  const std::filesystem::path pool =
      std::filesystem::path(format::list_trace_files(output_).at(0)).replace_extension(format::kPoolSuffix);
  permissions(pool, std::filesystem::perms::owner_write, std::filesystem::perm_options::add);
  const std::string sound = read_small_file(pool, 1 << 24).value();
  for (int round = 0; round < 40; ++round) {
    std::string bytes = round % 8 == 0 ? sound.substr(0, random_() % sound.size()) : sound;
    for (int flip = 0; flip < 2000; ++flip) bytes[random_() % bytes.size()] = static_cast<char>(random_());
    bytes[random_() % 136] = static_cast<char>(random_());
    directory_.write(pool, bytes);
    EXPECT_GT(finished(read().tables, "work"), 15'000) << "round " << round;
  }
}

TEST_F(Damage, BlocksPastFourGibibytesAreRead) {
  make_file();
  const std::filesystem::path path = directory_.write("large.opscope", bytes_.substr(0, blocks_[3].offset));
  ASSERT_EQ(File::open(path, O_WRONLY).write_at((uint64_t{4} << 30) + 5, bytes_.substr(blocks_[3].offset)),
            0);
  Progress progress;
  EXPECT_EQ(nesting_of(read_recording(path, progress).tables), nesting_of(whole_));
}

}  // namespace
}  // namespace opscope::test
