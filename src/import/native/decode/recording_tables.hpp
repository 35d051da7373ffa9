#pragma once

#include "import/native/decode/device_tables.hpp"

namespace opscope {

// The tables of one recording as they are being made, with what its definitions say.
struct RecordingTables {
  explicit RecordingTables(std::shared_ptr<const TickConverter::Rates> ticks) : clock(std::move(ticks)) {}

  // Takes every definitions record, and then settle(). The points are those of the options.
  void define(format::RecordType type, format::ByteReader in) {
    if (type == format::RecordType::sites) site_records_.emplace_back(in.rest());
    if (type == format::RecordType::kind) sites.define_kind(in);
    graphs.define(type, in);
    devices.define(type, in);
  }

  void settle(std::string forward_point, std::string backward_point) {
    for (const std::string& record : std::exchange(site_records_, {}))
      sites.define(format::ByteReader(record));
    graphs.settle(std::move(forward_point), std::move(backward_point));
  }

  TablesBuilder builder{"opscope", TablesBuilder::Nesting::as_given};
  SiteNames sites{builder};
  TickConverter clock;
  GraphTables graphs{builder};
  DeviceTables devices{builder, sites, graphs, clock};

 private:
  std::vector<std::string> site_records_;
};

}  // namespace opscope
