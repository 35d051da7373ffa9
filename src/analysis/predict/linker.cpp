#include "analysis/predict/linker.hpp"

#include <numeric>

#include "analysis/median.hpp"

namespace opscope {
namespace {

using Latencies = std::array<int64_t, kLinkTypeNames.size()>;

constexpr int64_t kClearLeadNs = 20'000, kMostUsualLatencyNs = 1'000'000, kLatencySlackNs = 200'000;

bool has_latency(LinkType type) {
  return type == LinkType::stream || type == LinkType::launch || type == LinkType::stream_wait;
}

template <typename Visit>
void for_each_point(std::span<Link> links, Visit visit) {
  while (!links.empty()) {
    size_t count = 1;
    while (count < links.size() && links[count].to == links[0].to) ++count;
    visit(links.first(count));
    links = links.subspan(count);
  }
}

// How long a task usually takes to start, where it is plain what it waited for.
Latencies usual_latencies(Dependencies& graph) {
  std::array<std::vector<int64_t>, kLinkTypeNames.size()> seen_ns;
  const auto ready_ns = [&](const Link& link) { return graph.times_ns[link.from]; };
  for_each_point(graph.links, [&](std::span<const Link> links) {
    if (links.size() == 1 && !has_latency(links[0].type)) return;
    const Link& last = *std::ranges::max_element(links, {}, ready_ns);
    const bool is_plain = std::ranges::all_of(links, [&](const Link& link) {
      return &link == &last || ready_ns(last) - ready_ns(link) > kClearLeadNs;
    });
    const int64_t latency_ns = graph.times_ns[last.to] - ready_ns(last);
    if (is_plain && has_latency(last.type) && std::abs(latency_ns) <= kMostUsualLatencyNs)
      seen_ns[index_of(last.type)].push_back(latency_ns);
  });
  Latencies usual_ns{};
  for (size_t type = 0; type < usual_ns.size(); ++type) usual_ns[type] = median(std::move(seen_ns[type]));
  return usual_ns;
}

// A link that did not bind gets the usual latency. The one that did keeps its own, as far as that is a
// latency: the rest is left out, so that a replay shows what the dependencies fail to explain.
void settle_lengths(Dependencies& graph) {
  const Latencies usual_ns = usual_latencies(graph);
  for_each_point(graph.links, [&](std::span<Link> links) {
    const int64_t time_ns = graph.times_ns[links[0].to];
    const auto measured_ns = [&](const Link& link) { return time_ns - graph.times_ns[link.from]; };
    if (links.size() == 1 && is_work(links[0].type)) {
      links[0].length_ns = measured_ns(links[0]);
      links[0].binds = true;
      return;
    }
    for (Link& link : links) {
      link.length_ns =
          is_work(link.type) ? measured_ns(link) : std::min(measured_ns(link), usual_ns[index_of(link.type)]);
    }
    Link& last = *std::ranges::min_element(links, {}, [&](const Link& link) {
      return std::tuple(measured_ns(link) - link.length_ns, !is_work(link.type), measured_ns(link));
    });
    last.binds = true;
    const bool is_capped = has_latency(last.type) || last.type == LinkType::waiting;
    const int64_t most_ns = 4 * std::max<int64_t>(usual_ns[index_of(last.type)], 0) + kLatencySlackNs;
    last.length_ns = is_capped ? std::min(measured_ns(last), most_ns) : measured_ns(last);
    last.unexplained_ns = measured_ns(last) - last.length_ns;
  });
}

Interval range_of(std::span<const Turn> turns) {
  Interval range{kTimeLimitNs, -kTimeLimitNs};
  for (const auto& [step, bounds] : turns) {
    range = {std::min({range.start_ns, step.start_ns, bounds.start_ns}),
             std::max({range.end_ns, step.end_ns, bounds.end_ns})};
  }
  return range;
}

}  // namespace

Linker::Linker(const Tables& tables, std::span<const Turn> turns)
    : tables_(tables), marks_(tables.threads.size()) {
  graph_.range = range_of(turns);
  graph_.slices = slice_threads(tables, graph_.range);
  for (const auto& [step, bounds] : turns) {
    const bool ends_on_host = !tables.steps.empty() && !is_timed_by_device(step);
    last_launch_ns_ = std::max(last_launch_ns_, ends_on_host ? step.end_ns : bounds.end_ns);
  }
}

PointId Linker::add_work(Interval time, LinkType type, uint32_t subject) {
  const PointId start = add_point(time.start_ns);
  const PointId end = add_point(time.end_ns);
  link(start, end, type, false, subject);
  return end;
}

PointId Linker::mark(ThreadId thread, int64_t time_ns, Mark::Of of) {
  return marks_[thread].emplace_back(Mark{time_ns, of, add_point(time_ns)}).point;
}

PointId Linker::add_wait(ThreadId thread, Interval time) {
  if (time.length_ns() <= 0) return on_thread(thread, time.end_ns);
  mark(thread, time.start_ns, Mark::Of::wait_start);
  return mark(thread, time.end_ns, Mark::Of::wait_end);
}

int64_t Linker::join(ThreadId thread, Interval most, std::span<const Cause> causes) {
  int64_t end_ns = most.start_ns;
  for (const Cause& cause : causes) end_ns = std::max(end_ns, std::min(time_ns(cause.point), most.end_ns));
  if (causes.empty()) return end_ns;
  const PointId end = add_wait(thread, {most.start_ns, end_ns});
  for (const Cause& cause : causes) link(cause.point, end, cause.type, cause.is_inferred);
  return end_ns;
}

void Linker::string_together(ThreadId thread) {
  std::vector<Mark> marks = std::move(marks_[thread]);
  put_in_order(marks, [](const Mark& at) { return std::pair(at.time_ns, at.of); });
  int waits = 0;
  PointId last = PointId::none;
  for (const Mark& at : marks) {
    // The thread got as far as this when it began to wait.
    if (waits > 0 && at.of != Mark::Of::wait_end) graph_.times_ns[at.point] = time_ns(last);
    if (last != PointId::none)
      link(last, at.point, waits > 0 ? LinkType::waiting : LinkType::thread, false,
           static_cast<uint32_t>(thread));
    waits += at.of == Mark::Of::wait_start ? 1 : at.of == Mark::Of::wait_end ? -1 : 0;
    last = at.point;
  }
}

void Linker::sort_by_target() {
  std::vector<uint32_t> firsts(graph_.times_ns.size() + 1);
  for (const Tie& tie : ties_) ++firsts[index_of(tie.to) + 1];
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  graph_.links.resize(ties_.size());
  for (const Tie& tie : std::exchange(ties_, {})) {
    Link& link = graph_.links[firsts[index_of(tie.to)]++];
    link.from = tie.from;
    link.to = tie.to;
    link.type = tie.type;
    link.is_inferred = tie.is_inferred;
    link.is_backlog = has_backlog() && backlog_.contains(tie.from);
    link.subject = tie.subject;
  }
}

Dependencies Linker::finish() && {
  for (const ThreadId thread : marks_.ids()) string_together(thread);
  sort_by_target();
  settle_lengths(graph_);
  return std::move(graph_);
}

}  // namespace opscope
