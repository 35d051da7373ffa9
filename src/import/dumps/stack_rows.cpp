#include "import/dumps/stack_rows.hpp"

#include <algorithm>

namespace opscope::dumps {

template <typename Value>
uint32_t StackRows::line_of(Value frame) {
  Line line{};
  frame.for_each_member([&](std::string_view key, Value value) {
    if (key == "name") line.function = builder_.intern(value.text(scratch_));
    if (key == "line")
      line.number = static_cast<int32_t>(std::clamp<int64_t>(value.integer().value_or(0), 0, INT32_MAX));
    if (key != "filename") return;
    std::string file(value.text(scratch_));
    if (file.find(":\\") == 1) std::ranges::replace(file, '\\', '/');  // it was recorded on Windows
    line.file = builder_.intern(file);
    line.is_python = file.ends_with(".py") || (file.starts_with('<') && file != "<invalid>");
  });
  const auto [entry, added] = line_numbers_.try_emplace({line.function, line.file, line.number},
                                                        static_cast<uint32_t>(lines_.size()));
  if (added) lines_.push_back(line);
  return entry->second;
}

FrameId StackRows::add_listed() {
  if (listed_ == last_listed_) return last_stack_;
  const bool has_python = std::ranges::any_of(listed_, [&](uint32_t line) { return lines_[line].is_python; });
  FrameId caller = FrameId::none;
  for (auto at = listed_.rbegin(); at != listed_.rend(); ++at) {
    const Line& line = lines_[*at];
    if (has_python && !line.is_python) continue;
    const auto [entry, added] = frames_.try_emplace(uint64_t{index_of(caller)} << 32 | *at);
    if (added)
      entry->second = builder_.tables().frames.add({caller, line.function, line.file, 0, line.number});
    caller = entry->second;
  }
  last_listed_ = listed_;
  return last_stack_ = caller;
}

FrameId StackRows::add(pickle::Value frames) {
  if (!frames.is_array()) return FrameId::none;
  listed_.clear();
  frames.for_each_element([&](pickle::Value frame) {
    if (!frame.is_object()) return;
    const auto [line, is_new] = lines_by_identity_.try_emplace(frame.identity());
    if (is_new) line->second = line_of(frame);
    listed_.push_back(line->second);
  });
  return add_listed();
}

FrameId StackRows::add(chrome::JsonValue frames) {
  listed_.clear();
  frames.for_each_element([&](chrome::JsonValue frame) { listed_.push_back(line_of(frame)); });
  return add_listed();
}

}  // namespace opscope::dumps
