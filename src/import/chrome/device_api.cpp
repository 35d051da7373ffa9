#include "import/chrome/device_api.hpp"

#include "base/text.hpp"
#include "import/text_match.hpp"

namespace opscope::chrome {

[[gnu::flatten]] bool blocks_for_device(std::string_view call) {
  if (contains(call, "ynchronize")) return true;
  for (const std::string_view api : {"cuda", "hip", "cu"}) {
    if (!call.starts_with(api)) continue;
    const std::string_view verb = call.substr(api.size());
    if (verb.starts_with("Memcpy")) return !contains(verb, "Async") && !contains(verb, "DtoD");
    // Freeing waits for all work that could still use the memory.
    return (verb.starts_with("Free") || verb.starts_with("MemFree")) && !contains(verb, "Async");
  }
  // SYCL's Unified Runtime and Level Zero.
  return call == "urQueueFinish" || call == "urEventWait" || call == "piQueueFinish" ||
         call == "piEventsWait";
}

int64_t bytes_of(JsonValue value) { return std::max(value.integer().value_or(kUnknown), kUnknown); }

void add_device_names(JsonValue properties, TablesBuilder& builder) {
  properties.for_each_element([&](JsonValue device) {
    const std::optional<int64_t> id = device["id"].integer();
    if (!id) return;
    builder.tables().devices.push_back({static_cast<int32_t>(*id), builder.intern(device["name"].text())});
  });
}

void add_geometry(const Event& event, TaskId task, TablesBuilder& builder) {
  const auto small = [](JsonValue value) {
    return static_cast<uint32_t>(std::clamp<int64_t>(value.integer().value_or(0), 0, UINT32_MAX));
  };
  const auto sizes = [&](JsonValue list) {
    std::array<uint32_t, 3> read{};
    // The list holds only numbers, so each comma ends one.
    std::string_view rest = list.is_array() ? list.json().substr(1) : "";
    for (uint32_t& size : read) {
      while (!rest.empty() && is_space(rest.front())) rest.remove_prefix(1);
      const auto end = std::ranges::find_if(rest, [](char c) { return c == ',' || c == ']' || is_space(c); });
      size = small(JsonValue({rest.begin(), end}));
      rest = {std::find(end, rest.end(), ','), rest.end()};
      rest.remove_prefix(rest.empty() ? 0 : 1);
    }
    return read;
  };
  const std::array<uint32_t, 3> grid = sizes(event.arg("grid"));
  if (grid[0] == 0) return;
  builder.set_geometry(task, {grid, sizes(event.arg("block")), small(event.arg("registers per thread")),
                              small(event.arg("shared memory"))});
}

std::optional<int64_t> number_after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + marker.size());
  return parse_integer(text.substr(0, text.find_first_not_of("0123456789")));
}

}  // namespace opscope::chrome
