// The decoder's inner loop, on columns with numbers of every length.

#include "import/native/decode/usual_events.hpp"

#include <gtest/gtest.h>

#include <random>

namespace opscope::test {
namespace {

class UsualEventsTest : public testing::Test {
 protected:
  struct Event {
    uint64_t code, ticks;
  };

  // Codes of four bytes have no site, and each seventh site has a node.
  UsualEventsTest() : sites_(40'000) {
    for (size_t site = 0; site < sites_.size(); ++site) {
      sites_[site].name = static_cast<StringId>(site);
      if (site % 7 == 6) sites_[site].node.emplace();
    }
    std::mt19937_64 random(9);
    const auto up_to_bits = [&](uint64_t bits) { return random() >> (64 - bits + random() % bits); };
    for (uint64_t ticks = 0; events_.size() < kEvents;) {
      const uint64_t elapsed = up_to_bits(random() % 50 == 0 ? 23 : 9);
      events_.push_back({random() % 2 == 0 ? format::kEndCode : format::kFirstBeginCode + up_to_bits(23),
                         ticks += elapsed});
      format::ByteWriter(codes_).number(events_.back().code);
      heads_ += static_cast<char>(elapsed < 0x80 ? elapsed : 0x80 | (elapsed & 0x7F));
      if (elapsed >= 0x80) format::ByteWriter(tails_).number(elapsed >> 7);
    }
    scopes_.for_each_column([](auto& column) { column.resize(kEvents); });
  }

  static constexpr size_t kEvents = 20'000;
  std::vector<SiteNames::Site> sites_;
  std::vector<Event> events_;
  std::string codes_, heads_, tails_;
  ScopeTable scopes_;
};

TEST_F(UsualEventsTest, EachEventIsTakenRightOrHandedBack) {
  UsualEvents usual;
  usual.use(scopes_);
  usual.use(sites_);
  usual.codes = UsualEvents::Bytes(codes_);
  usual.tick_heads = UsualEvents::Bytes(heads_);
  usual.tick_tails = UsualEvents::Bytes(tails_);
  usual.start_inside(ScopeId::none);
  std::vector<ScopeId> open{ScopeId::none};
  size_t next = 0, rows = 0;
  for (uint64_t ticks = 0; next < kEvents; ticks = events_[next++].ticks) {
    // A tick is half a nanosecond.
    if (!usual.line.holds(ticks))
      usual.line = {ticks, 1 << 20, static_cast<int64_t>(ticks / 2), (ticks % 2) << 39, 1ULL << 39};
    usual.ticks = ticks - usual.line.from_ticks;
    const uint64_t code = usual.take();
    const bool has_stopped = code != UsualEvents::kNoCode;
    for (const size_t end = kEvents - usual.tick_heads.rest().size() - (has_stopped ? 1 : 0); next < end;
         ++next) {
      const Event& event = events_[next];
      ASSERT_TRUE(usual.line.holds(event.ticks)) << next;
      if (event.code == format::kEndCode) {
        ASSERT_EQ(scopes_.end_ns[open.back()], event.ticks / 2) << next;
        open.pop_back();
        continue;
      }
      const auto row = static_cast<ScopeId>(rows++);
      ASSERT_FALSE(sites_.at(event.code - format::kFirstBeginCode).node) << next;
      ASSERT_EQ(index_of(scopes_.name[row]), event.code - format::kFirstBeginCode) << next;
      ASSERT_EQ(scopes_.start_ns[row], event.ticks / 2) << next;
      ASSERT_EQ(scopes_.parent[row], open.back()) << next;
      open.push_back(row);
    }
    ASSERT_EQ(usual.innermost(), open.back());
    if (!has_stopped) break;
    ASSERT_EQ(code, events_[next].code) << next;
    ASSERT_EQ(usual.line.from_ticks + usual.ticks, events_[next].ticks) << next;
  }
  EXPECT_EQ(usual.row, rows);
  EXPECT_GT(rows, kEvents / 4);
  EXPECT_EQ(usual.codes.rest().size() + usual.tick_tails.rest().size(), 0);
}

TEST_F(UsualEventsTest, HeadsWithNoCodesEndNoScope) {
  UsualEvents usual;
  usual.use(scopes_);
  usual.use(sites_);
  usual.tick_heads = UsualEvents::Bytes(heads_);
  usual.line.length_ticks = 1 << 20;
  usual.start_inside(ScopeId{0});
  EXPECT_EQ(usual.take(), UsualEvents::kNoCode);
}

}  // namespace
}  // namespace opscope::test
