#include "import/native/decode/event_decoder.hpp"

#include <algorithm>

#include "import/native/decode/request_rows.hpp"
#include "import/native/decode/stage_rows.hpp"

namespace opscope {

using format::ByteReader;
using format::Extra;

namespace {

// The first two change what is open, or the time, in a way that no order of begins and ends does.
bool is_unusual(Extra type) {
  return type == Extra::time || type == Extra::end_inner || type == Extra::task || type == Extra::launch;
}

ScopeId innermost(const EventWalk::Writer& writer) {
  return writer.open.empty() ? ScopeId::none : writer.open.back().row;
}

// Scopes that were too deep to be restated have no rows, and lie above those that were.
ScopeId innermost_with_row(const EventWalk::Writer& writer) {
  if (const ScopeId row = innermost(writer); row != ScopeId::none) return row;
  const auto after = std::ranges::partition_point(
      writer.open, [](const EventWalk::Frame& frame) { return frame.row != ScopeId::none; });
  return after == writer.open.begin() ? ScopeId::none : after[-1].row;
}

}  // namespace

void EventDecoder::reserve(size_t scopes) {
  builder_.tables().scopes.for_each_column([&](auto& column) {
    column.reserve(scopes + 2 * format::Chunk::kWords);
    prefer_huge_pages(column.data(), scopes * sizeof *column.data());
  });
}

void EventDecoder::set_spare_rows(size_t count) {
  ScopeTable& scopes = builder_.tables().scopes;
  const size_t rows = scopes.size() - std::exchange(spare_rows_, count) + count;
  check_room(rows);
  scopes.flags.resize(rows, {});  // as one fill, where the line below would make each in turn
  scopes.for_each_column([&](auto& column) { column.resize(rows); });
}

// The scopes that the usual events open become the writer's only if they outlast them.
void EventDecoder::keep_open(Writer& writer) {
  ScopeTable& scopes = builder_.tables().scopes;
  const auto before = std::ssize(writer.open);
  for (ScopeId row = usual_.innermost(); row != usual_.outer(); row = scopes.parent[row]) {
    const UsualEvents::Opened open{scopes.end_ns[row]};
    scopes.end_ns[row] = scopes.start_ns[row];
    scopes.flags[row].unfinished = true;
    writer.open.push_back({{open.site(), usual_.line.from_ticks + open.ticks()}, row});
  }
  std::reverse(writer.open.begin() + before, writer.open.end());
}

std::optional<uint64_t> EventDecoder::take_usual_events(Writer& writer, std::string_view& tick_heads,
                                                        uint64_t& run_ticks, Columns& columns) {
  ScopeTable& scopes = builder_.tables().scopes;
  if (tasks_.size() < tick_heads.size()) {
    launches_.resize(tick_heads.size());
    tasks_.resize(tick_heads.size());
  }
  UsualEvents& usual = usual_;
  if (!usual.line.holds(run_ticks)) usual.line = clock_.line_from(run_ticks);
  usual.ticks = run_ticks - usual.line.from_ticks;
  usual.row = scopes.size() - spare_rows_;
  usual.start_inside(innermost_with_row(writer));
  using Bytes = UsualEvents::Bytes;
  usual.codes = Bytes(columns.codes.rest());
  usual.tick_heads = Bytes(tick_heads);
  uint64_t code = UsualEvents::kNoCode;
  do {
    usual.use(scopes);
    usual.tick_tails = Bytes(columns.tick_tails.rest());
    usual.extras = Bytes(columns.extras.rest());
    usual.next_launch = launches_.data();
    usual.next_task = tasks_.data();
    code = usual.take();
    columns.tick_tails = ByteReader(usual.tick_tails.rest());
    columns.extras = ByteReader(usual.extras.rest());
    if (usual.next_launch != launches_.data() || usual.next_task != tasks_.data())
      take_set_aside(writer, columns.devices);
    run_ticks = usual.line.from_ticks + usual.ticks;
  } while (code == format::kExtraCode && usual.line.holds(run_ticks) &&
           take_usual_extra(writer,
                            usual.innermost() != usual.outer() ? usual.innermost() : innermost(writer),
                            columns, run_ticks, usual.line.after(usual.ticks)));
  keep_open(writer);
  spare_rows_ = scopes.size() - usual.row;
  tick_heads = usual.tick_heads.rest();
  columns.codes = ByteReader(usual.codes.rest());
  return code != UsualEvents::kNoCode ? std::optional(code) : std::nullopt;
}

[[gnu::noinline, gnu::flatten]] void EventDecoder::take_set_aside(const Writer& writer,
                                                                  format::DevicePacking& of_run) {
  format::DevicePacking packing = of_run;
  const ScopeId outer_row = usual_.outer(), outer = innermost(writer);
  devices_.launches().add_all(std::span(launches_.data(), usual_.next_launch), writer.id, writer.thread,
                              [&](const UsualEvents::Launch& launch, auto add) {
                                add(packing.unpack_launch(launch.extra.bytes()),
                                    launch.scope != outer_row ? launch.scope : outer, launch.time_ns);
                              });
  devices_.tasks().add_all(std::span(tasks_.data(), usual_.next_task), [&](const UsualEvents::Task& task) {
    return packing.unpack_task(task.extra.bytes(), task.tails);
  });
  of_run = packing;
}

[[gnu::noinline, gnu::flatten]] bool EventDecoder::take_usual_extra(const Writer& writer, ScopeId scope,
                                                                    Columns& columns, uint64_t ticks,
                                                                    int64_t time_ns) {
  ByteReader extras(columns.extras.rest());
  const auto type = static_cast<Extra>(extras.byte());
  const std::string_view bytes = extras.text();
  if (type == Extra::packed_task) {
    ByteReader tails(columns.tick_tails.rest());
    devices_.tasks().add(columns.devices.unpack_task(ByteReader(bytes), tails));
    columns.tick_tails = ByteReader(tails.rest());
  } else if (type == Extra::packed_launch) {
    devices_.launches().add(columns.devices.unpack_launch(ByteReader(bytes)),
                            {writer.id, writer.thread, scope, time_ns});
  } else if (format::SpanPacking::is_packed(type)) {
    take_packed_span(type, bytes, columns, ticks);
  } else if (is_unusual(type)) {
    return false;
  } else {
    take_other_extra(type, bytes, {writer.id, writer.thread, scope, time_ns}, ticks);
  }
  columns.extras = ByteReader(extras.rest());
  return true;
}

[[gnu::noinline]] void EventDecoder::take_packed_span(Extra type, std::string_view bytes, Columns& columns,
                                                      uint64_t ticks) {
  const Extra plain = columns.spans.unpack(type, bytes, ticks, unpacked_);
  spans_.add(plain, ByteReader(unpacked_), ticks);
}

void EventDecoder::take_run(const format::RunRecord& run, Columns& columns, bool racy) {
  const auto [writer, known] = take_up(run, racy);
  uint64_t ticks = pass_over(columns, run.ticks, known);
  std::string_view tick_heads = columns.tick_heads.raw(run.count - known);
  if (spare_rows_ < tick_heads.size()) set_spare_rows(tick_heads.size());
  ScopeTable& scopes = builder_.tables().scopes;
  const size_t first = scopes.size() - spare_rows_;
  while (const std::optional<uint64_t> code = take_usual_events(writer, tick_heads, ticks, columns))
    take_event(*this, writer, *code, ticks, columns);
  std::fill(scopes.thread.data() + first, scopes.thread.data() + scopes.size() - spare_rows_, writer.thread);
  end_run(ticks);
}

void EventDecoder::decode(std::string_view payload, const BlockPlace& place) {
  Columns columns = take_columns(payload);
  usual_.use(sites_.all());
  if (columns.usage && place.first_run == 0) {
    const int64_t time_ns = clock_(columns.usage->number());
    samples_.add_usage(*columns.usage, time_ns);
  }
  const auto take = [&](const format::RunRecord& run) {
    take_run(run, columns, place.is_racy);
    return std::array<uint32_t, 4>{};
  };
  walk(columns, place, take, [](const BlockPlace& /*rest*/) {});
  set_spare_rows(0);
}

ScopeId EventDecoder::open_row(Writer& writer, format::OpenScope scope) {
  ScopeTable& scopes = builder_.tables().scopes;
  if (spare_rows_ == 0) set_spare_rows(1);
  const auto row = static_cast<ScopeId>(scopes.size() - spare_rows_--);
  scopes.start_ns[row] = scopes.end_ns[row] = clock_(scope.begin_ticks);
  scopes.thread[row] = writer.thread;
  scopes.parent[row] = innermost_with_row(writer);
  scopes.flags[row].unfinished = true;
  take_site(row, sites_[scope.site]);
  return row;
}

void EventDecoder::take_site(ScopeId row, const SiteNames::Site& site) {
  Tables& tables = builder_.tables();
  tables.scopes.name[row] = site.name;
  tables.scopes.shape[row] = site.shape;
  tables.scopes.kind[row] = site.kind;
  if (!site.node) return;
  const NodeId node = graphs_.row_of(*site.node, clock_.to_monotonic(tables.scopes.start_ns[row]));
  tables.scopes.name[row] = tables.nodes[node].name;
  tables.scopes.shape[row] = tables.nodes[node].shape;
  if (tables.nodes[node].is_collective) tables.scopes.kind[row] = ScopeKind::communication;
  tables.node_scopes.push_back({row, node});
}

void EventDecoder::close_row(ScopeId row, uint64_t ticks) {
  ScopeTable& scopes = builder_.tables().scopes;
  scopes.end_ns[row] = std::max(clock_(ticks), scopes.start_ns[row]);
  scopes.flags[row].unfinished = false;
}

void EventDecoder::describe_row(ScopeId row, Extra type, std::string_view bytes) {
  if (row == ScopeId::none) return;
  if (type == Extra::wait) {
    builder_.tables().scopes.flags[row].synchronizes = true;
    return;
  }
  ByteReader in(bytes);
  const format::Label label = format::read_label(in);
  if (type == Extra::backward_of) {
    builder_.tables().backward_layers.push_back({row, sites_.resolve(label).name});
    return;
  }
  take_site(row, sites_.resolve(label));
  if (!label.arguments.empty()) sites_.add_arguments(row, label.arguments);
}

void EventDecoder::take_launch(const Writer& writer, const format::LaunchRecord& launch, uint64_t ticks) {
  devices_.launches().add(launch, {writer.id, writer.thread, innermost(writer), clock_(ticks)});
}

void EventDecoder::take_extra(Writer& writer, Extra type, std::string_view bytes, uint64_t ticks) {
  take_other_extra(type, bytes, {writer.id, writer.thread, innermost(writer), clock_(ticks)}, ticks);
}

[[gnu::noinline]] void EventDecoder::take_other_extra(Extra type, std::string_view bytes,
                                                      const HostPlace& origin, uint64_t ticks) {
  ByteReader in(bytes);
  Tables& tables = builder_.tables();
  switch (type) {
    case Extra::describe:
    case Extra::backward_of:
    case Extra::wait:
      return describe_row(origin.scope, type, bytes);
    case Extra::instant:
      return tables.instants.push_back(
          {origin.time_ns, sites_.resolve(format::read_label(in)).name, origin.thread});
    case Extra::counter:
      return tables.counters.push_back(
          {origin.time_ns, sites_.resolve(format::read_label(in)).name, in.real()});
    case Extra::span_begin:
    case Extra::span_end:
    case Extra::step_point:
      return spans_.add(type, in, ticks);
    case Extra::allocation: {
      Allocation row{origin.time_ns, origin.thread, static_cast<int32_t>(in.signed_number())};
      row.bytes = in.signed_number();
      row.address = in.number();
      row.allocated_bytes = std::max(in.signed_number(), kUnknown);
      return tables.allocations.push_back(row);
    }
    case Extra::sample:
      return samples_.add_sample(in, origin.time_ns);
    case Extra::usage:
      return samples_.add_usage(in, origin.time_ns);
    case Extra::request:
      return add_request_row(builder_, in, origin.thread, origin.time_ns);
    case Extra::stage:
      return add_stage_row(builder_, sites_, clock_, in, origin.thread, origin.time_ns);
    case Extra::launch_cancel:
    case Extra::device_clock:
    case Extra::marker:
    case Extra::stream_step:
    case Extra::data:
      return devices_.add(type, in, origin);
    case Extra::time:  // the walk has taken these
    case Extra::end_inner:
    case Extra::launch:
    case Extra::task:
    case Extra::packed_launch:
    case Extra::packed_task:
    case Extra::packed_span_begin:
    case Extra::packed_span_end:
      return;
  }
}

}  // namespace opscope
