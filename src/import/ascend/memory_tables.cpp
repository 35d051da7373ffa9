#include "import/ascend/memory_tables.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "import/ascend/block_owners.hpp"

namespace opscope::ascend {
namespace {

using csv::Place;

constexpr double kKibibyte = 0x1p10;
constexpr double kMebibyte = 0x1p20;

int64_t bytes_in(csv::Table& table, Place place, double unit_bytes) {
  const double bytes = table.real(place).value_or(-1) * unit_bytes;
  return bytes >= 0 && bytes < 0x1p62 ? std::llround(bytes) : kUnknown;
}

}  // namespace

bool is_block_table(const csv::Header& header) {
  return header.has("sizekb") && header.has("allocationtimeus") &&
         header.find({"releasetimeus", "durationus"}) != Place::none;
}

void add_blocks(csv::Table& table, int32_t device, TablesBuilder& builder) {
  const csv::Header& header = table.header();
  const Place name = header.find({"name"});
  const Place size = header.find({"sizekb"});
  const Place place = header.find({"devicetype", "device"});
  const Place allocated = header.find({"allocationtimeus"});
  const Place released = header.find({"releasetimeus"});
  const Place held = header.find({"durationus"});
  const Place total_after_allocation = header.find({"allocationtotalallocatedmb"});
  const Place total_after_release = header.find({"releasetotalallocatedmb"});
  std::vector<Allocation>& allocations = builder.tables().allocations;
  BlockOwners owners(builder.tables().scopes);
  while (table.next()) {
    const int64_t bytes = bytes_in(table, size, kKibibyte);
    const std::optional<int64_t> allocated_ns = table.scaled(allocated, 3);
    std::optional<int64_t> released_ns = table.scaled(released, 3);
    // msprof's own table gives a block's life in place of its release.
    const int64_t held_ns = released == Place::none ? table.scaled(held, 3).value_or(0) : 0;
    if (int64_t sum_ns = 0;
        allocated_ns && held_ns > 0 && !__builtin_add_overflow(*allocated_ns, held_ns, &sum_ns))
      released_ns = sum_ns;
    if (bytes == kUnknown || (!allocated_ns && !released_ns)) {
      table.reject_row();
      continue;
    }
    const std::string_view where = table.cell(place);
    // The table has no addresses, so each block gets a number that ties its release to its allocation.
    Allocation row{.device = parse_integer<int32_t>(where.substr(where.find(':') + 1)).value_or(device),
                   .address = allocations.size() + 1};
    if (allocated_ns) {
      allocations.push_back({*allocated_ns, owners.thread_of(builder.intern(table.cell(name)), *allocated_ns),
                             row.device, row.address, bytes,
                             bytes_in(table, total_after_allocation, kMebibyte)});
    }
    if (released_ns) {
      allocations.push_back({*released_ns, ThreadId::none, row.device, row.address, -bytes,
                             bytes_in(table, total_after_release, kMebibyte)});
    }
  }
  std::stable_sort(allocations.begin(), allocations.end(),
                   [](const Allocation& a, const Allocation& b) { return a.time_ns < b.time_ns; });
}

bool is_memory_level_table(const csv::Header& header) {
  return header.has("component") && header.has("timestampus") && header.has("totalallocatedmb");
}

void add_memory_levels(csv::Table& table, TablesBuilder& builder) {
  const csv::Header& header = table.header();
  const Place component = header.find({"component"});
  const Place time = header.find({"timestampus"});
  const Place place = header.find({"devicetype", "device"});
  const std::pair<Place, std::string_view> levels[] = {{header.find({"totalallocatedmb"}), "allocated"},
                                                       {header.find({"totalreservedmb"}), "reserved"}};
  while (table.next()) {
    const std::optional<int64_t> time_ns = table.scaled(time, 3);
    if (!time_ns) {
      table.reject_row();
      continue;
    }
    for (const auto& [column, level] : levels) {
      const int64_t bytes = bytes_in(table, column, kMebibyte);
      if (bytes == kUnknown) continue;
      const std::string name = fmt::format("{} {} {} bytes", table.cell(place), table.cell(component), level);
      builder.tables().counters.push_back({*time_ns, builder.intern(trim(name)), static_cast<double>(bytes)});
    }
  }
}

}  // namespace opscope::ascend
