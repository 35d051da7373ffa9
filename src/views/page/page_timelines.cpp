#include <fmt/format.h>

#include "analysis/lanes.hpp"
#include "analysis/pieces.hpp"
#include "analysis/predict/path.hpp"
#include "analysis/timeline.hpp"
#include "report/terminal.hpp"
#include "views/page/page_charts.hpp"

namespace opscope {
namespace {

// Each text once, and only so many bytes of them.
class TextList {
 public:
  int64_t operator[](std::string_view text) {
    constexpr size_t kMostBytes = 400'000;
    if (const auto known = places_.find(text); known != places_.end()) return known->second;
    if (bytes_ > kMostBytes && text != "…") return (*this)["…"];
    bytes_ += texts.emplace_back(shorten(text, 200)).size();
    return places_[std::string(text)] = std::ssize(texts) - 1;
  }

  std::vector<std::string> texts;

 private:
  std::map<std::string, int64_t, std::less<>> places_;
  size_t bytes_ = 0;
};

// On a track of its own, above all others.
TimelineView view_path(const Tables& tables, const Tables& rank, Interval range) {
  TimelineView view;
  for (const auto& [time, name, kind] : path_stretches(tables, rank, range)) {
    view.boxes.push_back({time, view.track({.first = -1, .name = "critical path"}), 0, true,
                          std::string(name), std::string(kind)});
  }
  view.events = view.boxes.size();
  return view;
}

struct EventsAndPath {
  TimelineView events, path;

  void merge(EventsAndPath later) {
    events.merge(std::move(later.events));
    path.merge(std::move(later.path));
  }
};

// Its boxes are in the order of their starts.
TimelineView view_of(const Trace& trace, size_t place, Interval range, Shown shown) {
  auto [view, path] = merged(pieces_of(trace, place, range), [&](const Tables& tables, const Tables& rank) {
    return EventsAndPath{view_timeline(tables, range, shown),
                         shown == Shown::everything ? view_path(tables, rank, range) : TimelineView()};
  });
  if (!view.boxes.empty()) view.merge(std::move(path));
  std::ranges::stable_sort(view.boxes, {}, [](const TimelineView::Box& box) { return box.range.start_ns; });
  return std::move(view);
}

void put_timeline(JsonAnswer& json, const TimelineView& view, Interval range, Shown shown,
                  std::string_view title, std::string_view detail) {
  if (view.boxes.empty()) return;
  if (shown == Shown::selected) {
    range = view.boxes.front().range;
    for (const TimelineView::Box& box : view.boxes) range.end_ns = std::max(range.end_ns, box.range.end_ns);
  }
  std::vector<uint32_t> depths(view.tracks.size());
  for (const TimelineView::Box& box : view.boxes)
    depths[box.track] = std::max(depths[box.track], box.is_nested ? box.depth + 1 : 0);
  std::vector<Lanes> lanes(view.tracks.size());
  TextList texts;
  json.begin_object();
  json.put("title", title);
  json.put("detail", detail);
  json.put("duration_ns", range.length_ns());
  json.put("events", view.events);
  // Nine numbers a box.
  json.begin_array("boxes");
  for (const TimelineView::Box& box : view.boxes) {
    const uint32_t row = box.is_nested ? box.depth : depths[box.track] + lanes[box.track].place(box.range);
    for (const int64_t number :
         {int64_t{box.track}, int64_t{row}, box.range.start_ns - range.start_ns, box.range.length_ns(),
          texts[box.name], texts[box.kind], texts[box.shape], box.launch ? int64_t{box.launch->first} : -1,
          box.launch ? box.range.start_ns - box.launch->second : 0})
      json.put({}, number);
  }
  json.end();
  json.put_list("texts", texts.texts);
  using Track = TimelineView::Track;
  const Columns<Track> tracks{{"name", [](const Track& track) { return shorten(track.name, 60); }},
                              {"is_stream", &Track::is_stream},
                              {"first", &Track::first},
                              {"second", &Track::second}};
  json.put("tracks", tracks.table(view.tracks));
  json.end();
}

struct ShownSteps {
  StepSplit typical, slowest;
  bool is_one_step = true;  // on several ranks
};

// Of the label with the most time.
std::optional<ShownSteps> choose_shown_steps(
    const AllSteps& steps, const std::function<const StepChoice&(const StepSplit&)>& choice_for) {
  if (steps.rows.empty()) return std::nullopt;
  const std::string label = steps.totals.statistics().front().label;
  const auto is_usual = [&](const StepSplit& step) {
    return step.label == label && choice_for(step).is_usual(step);
  };
  const auto has_operators = [&](const StepSplit& step) {
    return step.label == label && choice_for(step).has_operators(step);
  };
  std::optional<ShownSteps> shown;
  Durations usual, with_operators;
  for (const StepSplit& step : steps.rows) {
    if (has_operators(step)) with_operators.add(step.duration_ns);
    if (!is_usual(step)) continue;
    usual.add(step.duration_ns);
    if (!shown) shown = {step, step};
    shown->is_one_step = shown->is_one_step && step.index == shown->slowest.index;
    if (step.duration_ns > shown->slowest.duration_ns) shown->slowest = step;
  }
  if (!shown) return shown;
  const bool wants_operators = with_operators.count() > 0;
  const int64_t median_ns = (wants_operators ? with_operators : usual).percentiles().p50_ns;
  const auto own_ns = [](const StepSplit& step) {
    return step.duration_ns - step.parts_ns[index_of(Part::communication)];
  };
  int64_t nearest_ns = INT64_MAX;
  for (const StepSplit& step : steps.rows) {
    if ((wants_operators ? has_operators(step) : is_usual(step)) &&
        std::abs(step.duration_ns - median_ns) < nearest_ns) {
      nearest_ns = std::abs(step.duration_ns - median_ns);
      shown->typical = step;
    }
    // All ranks are slow together, and the one to look at is the one that was not waiting.
    StepSplit& slowest = shown->slowest;
    if (is_usual(step) && step.index == slowest.index && step.rank != slowest.rank &&
        own_ns(step) > own_ns(slowest))
      slowest = step;
  }
  return shown;
}

}  // namespace

void put_timelines(JsonAnswer& json, const Trace& trace, const AllSteps& steps) {
  std::map<int32_t, size_t> places;
  std::vector<StepChoice> choices;
  for (const Tables& rank : trace.ranks) {
    places[rank.rank.value_or(0)] = choices.size();
    choices.push_back(choose_steps(rank));
  }
  const std::optional<ShownSteps> shown = choose_shown_steps(
      steps, [&](const StepSplit& step) -> const StepChoice& { return choices[places[step.rank]]; });
  json.begin_array("timelines");
  if (!shown) {
    const Tables& rank = *std::ranges::max_element(
        trace.ranks, {}, [](const Tables& tables) { return tables.quality.events; });
    const Interval range{rank.start_ns, rank.end_ns + 1};
    put_timeline(json, view_of(trace, places[rank.rank.value_or(0)], range, Shown::selected), range,
                 Shown::selected, "No steps",
                 trace.ranks.size() > 1 ? fmt::format("rank {}", rank.rank.value_or(0)) : "");
    return json.end();
  }
  const auto& [typical, slowest, is_one_step] = *shown;
  std::vector<std::pair<StepSplit, std::string_view>> titled{
      {typical, is_one_step ? "Typical rank" : "Typical step"}};
  if (std::tie(slowest.rank, slowest.host_start_ns) != std::tie(typical.rank, typical.host_start_ns))
    titled.emplace_back(slowest, is_one_step ? "Busiest rank" : "Slowest step");
  const auto time_of_step = [](const StepSplit& step) {
    return Interval{step.start_ns, step.start_ns + step.duration_ns};
  };
  std::vector<TimelineView> views(titled.size());
  parallel_for(views.size(), [&](size_t at) {
    views[at] =
        view_of(trace, places.at(titled[at].first.rank), time_of_step(titled[at].first), Shown::everything);
  });
  for (size_t at = 0; at < views.size(); ++at) {
    const auto& [step, title] = titled[at];
    put_timeline(json, views[at], time_of_step(step), Shown::everything, title,
                 fmt::format("step {}{}", step.index,
                             trace.ranks.size() > 1 ? fmt::format(" of rank {}", step.rank) : ""));
  }
  json.end();
}

}  // namespace opscope
