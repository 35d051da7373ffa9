#include "views/page/page_charts.hpp"
#include "questions/memory/allocator_report.hpp"

#include <set>

#include "report/terminal.hpp"

namespace opscope {
namespace {

// Neighbouring steps share a column where there are too many.
class StepColumns {
 public:
  StepColumns(const PackedRows<StepSplit>& steps, size_t most) : steps_(steps) {
    constexpr size_t kMostIndexes = 1 << 16;
    std::set<int64_t> indexes;
    for_each_place([&](const StepSplit& step, size_t place) {
      longest_ = std::max(longest_, place + 1);
      if (indexes.size() < kMostIndexes) indexes.insert(step.index);
    });
    // Ranks line up by the steps' numbers, unless those come again, as after a restart.
    if (indexes.size() >= longest_ && indexes.size() < kMostIndexes) {
      indexes_.assign(indexes.begin(), indexes.end());
      longest_ = indexes.size();
    }
    steps_each_ = (longest_ + most - 1) / most;
  }

  size_t count() const { return (longest_ + steps_each_ - 1) / steps_each_; }
  size_t steps_each() const { return steps_each_; }
  // Calls visit(step, its column).
  void for_each(const std::function<void(const StepSplit&, size_t)>& visit) const {
    for_each_place([&](const StepSplit& step, size_t place) {
      if (!indexes_.empty())
        place = static_cast<size_t>(std::ranges::lower_bound(indexes_, step.index) - indexes_.begin());
      visit(step, place / steps_each_);
    });
  }

 private:
  // Among the steps of its rank.
  void for_each_place(const std::function<void(const StepSplit&, size_t)>& visit) const {
    std::optional<int32_t> rank;
    size_t place = 0;
    for (const StepSplit& step : steps_) {
      place = std::exchange(rank, step.rank) == step.rank ? place + 1 : 0;
      visit(step, place);
    }
  }

  const PackedRows<StepSplit>& steps_;
  std::vector<int64_t> indexes_;
  size_t longest_ = 0, steps_each_ = 1;
};

struct Bar {
  int64_t first = INT64_MAX, last = INT64_MIN;
  int64_t steps = 0, most_ns = 0;
  std::array<int64_t, kPartCount + 1> sums_ns{};  // the last is that of steps whose events are gone
  bool warmup = false, detailed = false;
  std::set<std::string> labels;
};

}  // namespace

void put_step_bars(JsonAnswer& json, const AllSteps& steps) {
  if (steps.rows.empty()) return;
  const StepColumns columns(steps.rows, 400);
  std::vector<Bar> bars(columns.count());
  columns.for_each([&](const StepSplit& step, size_t column) {
    Bar& bar = bars[column];
    bar.first = std::min(bar.first, step.index);
    bar.last = std::max(bar.last, step.index);
    ++bar.steps;
    bar.most_ns = std::max(bar.most_ns, step.duration_ns);
    for (size_t part = 0; part < kPartCount; ++part) accumulate(bar.sums_ns[part], step.parts_ns[part]);
    accumulate(bar.sums_ns[kPartCount], step.bare ? step.duration_ns : 0);
    bar.warmup = bar.warmup || step.warmup;
    bar.detailed = bar.detailed || step.detailed;
    if (bar.labels.size() < 2) bar.labels.insert(step.label);
  });
  json.begin_object("bars");
  json.put("steps_each", columns.steps_each());
  json.begin_array("columns");
  for (Bar& bar : bars) {
    json.begin_object();
    json.put("first", bar.first);
    json.put("last", bar.last);
    json.put("most_ns", bar.most_ns);
    json.put("warmup", bar.warmup);
    json.put("detailed", bar.detailed && columns.steps_each() == 1);
    json.put("label", bar.labels.size() == 1 ? shorten(*bar.labels.begin(), 80) : "");
    for (int64_t& sum_ns : bar.sums_ns) sum_ns /= bar.steps;
    json.put_list("parts_ns", bar.sums_ns);
    json.end();
  }
  json.end();
  json.end();
}

void put_heat_map(JsonAnswer& json, const Summary& summary, const AllSteps& steps) {
  std::vector<int32_t> ranks;
  for (const RankSummary& rank : summary.ranks) {
    if (rank.steps > 0) ranks.push_back(rank.rank);
  }
  if (ranks.size() < 2) return;
  // Ranks that share a row show as the slowest of them, so that one straggler does not drown.
  const size_t ranks_each = (ranks.size() + 127) / 128;
  const StepColumns columns(steps.rows, 160);
  struct Sums {
    int64_t steps = 0, all_ns = 0, own_ns = 0;
  };
  std::vector<Sums> sums(ranks.size() * columns.count());
  std::vector<int64_t> firsts(columns.count(), INT64_MAX);
  columns.for_each([&](const StepSplit& step, size_t column) {
    Sums& cell = sums[static_cast<size_t>(std::ranges::lower_bound(ranks, step.rank) - ranks.begin()) *
                          columns.count() +
                      column];
    firsts[column] = std::min(firsts[column], step.index);
    ++cell.steps;
    accumulate(cell.all_ns, step.duration_ns + step.input_before_ns);
    accumulate(cell.own_ns,
               step.duration_ns + step.input_before_ns - step.parts_ns[index_of(Part::communication)]);
  });
  json.begin_object("heat");
  json.put_list("steps", firsts);
  json.put("steps_each", columns.steps_each());
  json.begin_array("rows");
  for (size_t first = 0; first < ranks.size(); first += ranks_each) {
    const size_t last = std::min(first + ranks_each, ranks.size()) - 1;
    json.begin_object();
    json.put("first", ranks[first]);
    json.put("last", ranks[last]);
    for (const auto& [key, field] : {std::pair("all_ns", &Sums::all_ns), {"own_ns", &Sums::own_ns}}) {
      std::vector<int64_t> most_ns(columns.count(), -1);
      for (size_t at = first * columns.count(); at < (last + 1) * columns.count(); ++at) {
        if (sums[at].steps > 0)
          most_ns[at % columns.count()] =
              std::max(most_ns[at % columns.count()], sums[at].*field / sums[at].steps);
      }
      json.put_list(key, most_ns);
    }
    json.end();
  }
  json.end();
  json.end();
}

void put_flame(JsonAnswer& json, std::string_view key, const CallTree& calls) {
  constexpr size_t kMostFrames = 4000;
  const std::vector<CallTree::Frame>& frames = calls.frames;
  std::vector<std::array<int64_t, 2>> totals_ns(frames.size());  // on the host, and on devices
  for (size_t at = frames.size(); at-- > 1;) {
    accumulate(totals_ns[at][frames[at].is_task ? 1 : 0], frames[at].self_ns);
    for (const size_t side : {0, 1}) accumulate(totals_ns[frames[at].parent][side], totals_ns[at][side]);
  }
  if (totals_ns[0] == std::array<int64_t, 2>{}) return;
  // A parent is no smaller than its child, and comes before it.
  const auto weight = [&](size_t at) {
    return std::max(
        static_cast<double>(totals_ns[at][0]) / static_cast<double>(std::max<int64_t>(totals_ns[0][0], 1)),
        static_cast<double>(totals_ns[at][1]) / static_cast<double>(std::max<int64_t>(totals_ns[0][1], 1)));
  };
  std::vector<size_t> kept;
  for (size_t at = 0; at < frames.size(); ++at) {
    if (weight(at) > 0) kept.push_back(at);
  }
  std::ranges::stable_sort(kept, std::greater(), weight);
  kept.resize(std::min(kept.size(), kMostFrames));
  std::ranges::sort(kept);
  json.begin_array(key);
  for (const size_t at : kept) {
    const CallTree::Frame& frame = frames[at];
    const auto parent = static_cast<int64_t>(std::ranges::lower_bound(kept, frame.parent) - kept.begin());
    json.put_list({}, std::array<Cell, 7>{parent, shorten(frame.name, 160), frame.kind, frame.is_task,
                                          frame.count, totals_ns[at][0], totals_ns[at][1]});
  }
  json.end();
}

void put_memory(JsonAnswer& json, const Summary& summary) {
  constexpr size_t kMostCurves = 6;
  std::vector<const MemoryUse*> uses;
  uses.reserve(summary.memory.uses.size());
  for (const MemoryUse& use : summary.memory.uses) uses.push_back(&use);
  if (uses.empty()) return;
  std::ranges::stable_sort(uses, std::greater(), &MemoryUse::peak_bytes);
  json.put("allocators", uses.size());
  uses.resize(std::min(uses.size(), kMostCurves));
  const auto put_curve = [&](std::string_view key, const std::vector<MemoryUse::Level>& curve) {
    json.begin_array(key);
    for (const auto& [time_ns, bytes] : curve)
      json.put_list({}, std::array{time_ns - summary.start_ns, bytes});
    json.end();
  };
  json.begin_array("memory");
  for (const MemoryUse* use : uses) {
    json.begin_object();
    json.put("rank", use->rank);
    json.put("device", use->device);
    json.put("peak_bytes", use->peak_bytes);
    put_curve("points", use->curve);
    if (const auto& allocator = use->allocator) {
      put_curve("reserved", allocator->curve);
      put_allocator(json, *allocator);
      json.begin_array("failed_at");
      for (const MemoryUse::Failure& failure : allocator->failures)
        json.put({}, failure.time_ns - summary.start_ns);
      json.end();
      if (use == uses.front()) put_holding_lines(json, *use);
    }
    json.end();
  }
  json.end();
}

}  // namespace opscope
