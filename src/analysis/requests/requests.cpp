#include "analysis/requests/requests.hpp"

#include "analysis/requests/batches.hpp"
#include "model/packed/row_packing.hpp"
#include "model/scans.hpp"
#include "model/step_label.hpp"

namespace opscope {

template struct RowPage<Request>;

namespace {

constexpr int64_t kLeastCollectionNs = 1'000'000;

Request request_of(const Tables& tables, const RequestEvent& event) {
  using Type = RequestEvent::Type;
  Request made{.id = event.id,
               .rank = tables.rank.value_or(0),
               .process = tables.threads[event.thread].process,
               .start_ns = event.time_ns,
               .end_ns = event.time_ns};
  if (event.type == Type::begin) {
    made.name = tables.strings[event.name];
    made.has_begin = true;
    made.prompt_tokens = event.value;
    made.start_ns =
        std::max(event.time_ns - std::clamp<int64_t>(event.age_ns, 0, kTimeLimitNs), 1 - kTimeLimitNs);
  } else if (event.type == Type::join) {
    made.steps = 1;
    made.prompt_tokens = event.value;
    made.joined_ns = event.time_ns;
  } else if (event.type == Type::token) {
    made.tokens = made.first_tokens = event.value;
    made.first_token_ns = made.last_token_ns = event.time_ns;
  } else {
    made.state = static_cast<Request::State>(std::min<size_t>(event.value, index_of(Request::State::failed)));
  }
  return made;
}

void go_on_with(Request& request, const Request& later) {
  request.steps += later.steps;
  request.prompt_tokens += later.prompt_tokens;
  request.joined_ns = std::min(request.joined_ns, later.joined_ns);
  if (request.tokens == 0) {
    request.first_token_ns = later.first_token_ns;
    request.first_tokens = later.first_tokens;
  }
  if (later.tokens > 0) request.last_token_ns = later.last_token_ns;
  request.tokens += later.tokens;
  request.end_ns = later.end_ns;
  request.state = later.state;
}

void add_to(RequestsResult& result, Request part) {
  const auto known = result.open.find(part.key());
  if (known != result.open.end()) go_on_with(known->second, part);
  if (part.state != Request::State::unfinished) {
    result.rows.push_back(known != result.open.end() ? std::move(result.open.extract(known).mapped())
                                                     : std::move(part));
  } else if (known == result.open.end()) {
    result.open.emplace(part.key(), std::move(part));
  }
}

RequestsResult::Delays delays_in(const Tables& tables, const Tables& rank) {
  RequestsResult::Delays delays{.end_ns = rank.end_ns};
  for (const StepRow& step : tables.steps) {
    delays.is_selected = delays.is_selected || step.excluded;
    if (!tables.window.holds(step.start_ns)) continue;
    if (reads_prompts(tables.strings[step.label])) delays.prefills.push_back({step.start_ns, step.end_ns});
    if (step.warmup) delays.warmups.push_back({step.start_ns, step.end_ns});
  }
  const ScopeTable& scopes = tables.scopes;
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::compile)) {
    if (tables.window.holds(scopes.start_ns[id]))
      delays.compiles.push_back({scopes.start_ns[id], scopes.end_ns[id]});
  }
  for (const ScopeId id : scopes_of_kind(scopes, ScopeKind::python)) {
    if (tables.window.holds(scopes.start_ns[id]) && scopes.duration_ns(id) >= kLeastCollectionNs &&
        tables.strings[scopes.name[id]].starts_with("garbage collection"))
      delays.collections.push_back({scopes.start_ns[id], scopes.end_ns[id]});
  }
  return delays;
}

}  // namespace

void RequestsResult::merge(RequestsResult later) {
  for (const Request& row : later.rows) add_to(*this, row);
  for (auto& entry : later.open) add_to(*this, std::move(entry.second));
  for (const auto& [rank, more] : later.delays) {
    Delays& own = delays[rank];
    for (const auto list : {&Delays::prefills, &Delays::collections, &Delays::compiles, &Delays::warmups})
      (own.*list).insert((own.*list).end(), (more.*list).begin(), (more.*list).end());
    own.end_ns = more.end_ns;
    own.is_selected = own.is_selected || more.is_selected;
  }
}

void RequestsResult::settle() {
  for (auto& entry : std::exchange(open, {})) rows.push_back(std::move(entry.second));
  rows.sort([](const Request& row) { return std::pair(row.start_ns, row.key()); });
  BatchCounter settled;
  for (Request row : std::exchange(rows, {})) {
    // A second end is no request.
    if (!row.has_begin && row.tokens == 0 && row.steps == 0) continue;
    if (row.name.empty()) row.name = "request " + std::to_string(row.id);
    const Delays& own = delays[row.rank];
    if (!row.has_begin || (row.state == Request::State::unfinished && own.is_selected))
      row.state = Request::State::partial;
    if (row.state == Request::State::unfinished) row.end_ns = std::max(row.end_ns, own.end_ns);
    settled.add(std::move(row));
  }
  rows = std::move(settled).finish();
}

RequestsResult analyse_requests(const Tables& tables, const Tables& rank) {
  RequestsResult result;
  if (tables.request_events.empty()) return result;
  RequestsResult::Delays& delays = result.delays[tables.rank.value_or(0)] = delays_in(tables, rank);
  std::vector<const RequestEvent*> events;
  for (const RequestEvent& event : tables.request_events) {
    delays.is_selected = delays.is_selected || event.excluded;
    if (!event.excluded && tables.window.holds(event.time_ns)) events.push_back(&event);
  }
  std::ranges::stable_sort(events, {},
                           [](const RequestEvent* event) { return std::pair(event->time_ns, event->type); });
  for (const RequestEvent* event : events) add_to(result, request_of(tables, *event));
  return result;
}

}  // namespace opscope
