#include "import/native/event_decoder.hpp"

#include <algorithm>

#include "import/native/stage_rows.hpp"

namespace opscope {

using format::ByteReader;
using format::Extra;

void EventDecoder::decode(std::string_view payload, const BlockPlace& place) {
  walk(*this, payload, place, [](const BlockPlace& /*rest*/) {});
}

// Flat, so that the row is never built in memory.
[[gnu::flatten]] ScopeId EventDecoder::open_row(Writer& writer, format::OpenScope scope) {
  const SiteNames::Site& site = sites_[scope.site];
  const int64_t start_ns = clock_(scope.begin_ticks);
  const ScopeId row =
      builder_.open_scope({.start_ns = start_ns,
                           .end_ns = start_ns,
                           .name = site.name,
                           .kind = site.kind,
                           .thread = writer.thread,
                           .shape = site.shape,
                           .parent = writer.open.empty() ? ScopeId::none : writer.open.back().row,
                           .flags = {.unfinished = true}});
  if (site.node && row != ScopeId::none) take_site(row, site);
  return row;
}

[[gnu::noinline]] void EventDecoder::take_site(ScopeId row, const SiteNames::Site& site) {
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

bool EventDecoder::describe_row(ScopeId row, Extra type, ByteReader in) {
  if (type != Extra::describe && type != Extra::backward_of && type != Extra::wait) return false;
  if (row == ScopeId::none) return true;
  if (type == Extra::wait) {
    builder_.tables().scopes.flags[row].synchronizes = true;
    return true;
  }
  const format::Label label = format::read_label(in);
  if (type == Extra::backward_of) {
    builder_.tables().backward_layers.push_back({row, sites_.resolve(label).name});
    return true;
  }
  take_site(row, sites_.resolve(label));
  sites_.add_arguments(row, label.arguments);
  return true;
}

void EventDecoder::take_extra(Writer& writer, Extra type, ByteReader in, uint64_t ticks) {
  Tables& tables = builder_.tables();
  const ScopeId innermost = writer.open.empty() ? ScopeId::none : writer.open.back().row;
  if (describe_row(innermost, type, in)) return;
  if (type == Extra::instant) {
    tables.instants.push_back({clock_(ticks), sites_.resolve(format::read_label(in)).name, writer.thread});
  } else if (type == Extra::counter) {
    tables.counters.push_back({clock_(ticks), sites_.resolve(format::read_label(in)).name, in.real()});
  } else if (type == Extra::span_begin || type == Extra::span_end || type == Extra::step_point) {
    spans_.add(type, in, ticks);
  } else if (type == Extra::allocation) {
    Allocation row{clock_(ticks), writer.thread, static_cast<int32_t>(in.signed_number())};
    row.bytes = in.signed_number();
    row.address = in.number();
    row.allocated_bytes = std::max(in.signed_number(), kUnknown);
    tables.allocations.push_back(row);
  } else if (type == Extra::stage) {
    add_stage_row(builder_, sites_, clock_, in, writer.thread, clock_(ticks));
  } else {
    devices_.add(type, in, {writer.id, writer.thread, innermost, clock_(ticks)});
  }
}

}  // namespace opscope
