#pragma once

#include "import/native/event_walk.hpp"
#include "import/native/recording_tables.hpp"

namespace opscope {

// Turns a recording's events into rows.
class EventDecoder final : public EventWalk {
 public:
  EventDecoder(RecordingTables& tables, int64_t pid)
      : EventWalk(tables.builder, tables.sites, tables.clock, pid),
        graphs_(tables.graphs),
        devices_(tables.devices) {}

  void decode(std::string_view payload, const BlockPlace& place) override;

  // For a reader that enters the recording in the middle.
  std::unordered_map<uint32_t, Writer>& writers() { return writers_; }
  ScopeId open_row(Writer& writer, format::OpenScope scope) override;
  void close_row(ScopeId row, uint64_t ticks);
  // For an extra that says something of the innermost scope. False for any other.
  bool describe_row(ScopeId row, format::Extra type, format::ByteReader in);

  void take_extra(Writer& writer, format::Extra type, format::ByteReader in, uint64_t ticks);

 private:
  void discard_row(ScopeId row) override { builder_.discard_scope(row); }
  void take_site(ScopeId row, const SiteNames::Site& site);

  GraphTables& graphs_;
  DeviceTables& devices_;
};

}  // namespace opscope
