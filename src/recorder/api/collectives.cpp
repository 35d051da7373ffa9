// opscope/c/collectives.h. A collective is a scope with the arguments by which the reader knows it. Beside
// that, the pool keeps how far the process has come in each group, which outlasts drops, pauses and rotation.

#include <algorithm>
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

using format::GroupSlot;

template <size_t kWords>
std::array<uint64_t, kWords> as_words(std::string_view text) {
  std::array<uint64_t, kWords> words{};
  text.copy(reinterpret_cast<char*>(words.data()), sizeof words);
  return words;
}

// A handle's place: the recording's generation, the slot, and a check that the slot is still that group's.
uint64_t place_of(const ThreadWriter& writer, const GroupSlot& slot) {
  uint64_t mixed = writer.generation();
  for (const uint64_t word : slot.group) mixed = (mixed ^ word) * 0x9E3779B97F4A7C15;
  return (mixed & ~uint64_t{0xFF}) |
         static_cast<uint64_t>(&slot - writer.recording().pool().header().groups + 1);
}

uint64_t enter_group(ThreadWriter& writer, const opscope_collective_info& info) {
  const auto group = as_words<GroupSlot::kGroupWords>(text_or_empty(info.group));
  const std::lock_guard lock(writer.recording().groups_mutex());
  auto& slots = writer.recording().pool().header().groups;
  GroupSlot* slot = std::ranges::find_if(slots, [&](const GroupSlot& at) {
    return at.version != 0 && std::equal(group.begin(), group.end(), at.group);
  });
  const bool is_new = slot == std::end(slots);
  if (is_new)
    slot = std::ranges::min_element(slots, {}, [](const GroupSlot& at) { return at.entered_ticks.load(); });
  ++slot->version;
  if (is_new || info.sequence <= slot->left) slot->left = info.sequence - 1;
  std::ranges::copy(group, slot->group);
  std::ranges::copy(as_words<GroupSlot::kNameWords>(text_or_empty(info.name)), slot->name);
  const int32_t size = std::max(info.group_size, 1);
  slot->size = (info.flags & OPSCOPE_COLLECTIVE_ON_DEVICE) != 0 ? -size : size;
  slot->entered_ticks = writer.now();
  slot->entered = info.sequence;
  ++slot->version;
  return place_of(writer, *slot);
}

void leave_group(ThreadWriter& writer, const opscope_collective& collective) {
  const size_t at = (collective.place & 0xFF) - 1;
  if (at >= format::kGroupSlots) return;
  const std::lock_guard lock(writer.recording().groups_mutex());
  GroupSlot& slot = writer.recording().pool().header().groups[at];
  if (place_of(writer, slot) == collective.place) slot.left = std::max(slot.left.load(), collective.sequence);
}

opscope_arg number_argument(const char* key, int64_t number) {
  return {key, OPSCOPE_ARG_INTEGER, {.integer = number}};
}

}  // namespace

opscope_collective opscope_collective_begin(const opscope_collective_info* info) {
  if (info == nullptr || info->struct_size < offsetof(opscope_collective_info, bytes) + sizeof info->bytes ||
      info->sequence < 0)
    return {};
  opscope_collective collective{.sequence = info->sequence};
  if (is_in_session())
    collective.place = with_writer([&](ThreadWriter& writer) { return enter_group(writer, *info); });
  const std::string_view name = text_or_empty(info->name);
  const std::string_view group = text_or_empty(info->group);
  const opscope_arg args[] = {{"group", OPSCOPE_ARG_TEXT, {.text = {group.data(), group.size()}}},
                              number_argument("sequence", info->sequence),
                              number_argument("group_size", info->group_size),
                              number_argument("bytes", info->bytes),
                              number_argument("waits_recorded", 1)};
  const size_t count = std::size(args) - ((info->flags & OPSCOPE_COLLECTIVE_WAITS_RECORDED) != 0 ? 0 : 1);
  if ((info->flags & OPSCOPE_COLLECTIVE_ON_DEVICE) != 0) {
    collective.scope = opscope_begin(OPSCOPE_KIND_COMMUNICATION, name.data(), name.size(), args, count);
  } else {
    collective.async = opscope_async_begin(OPSCOPE_KIND_COMMUNICATION, name.data(), name.size(), args, count);
  }
  return collective;
}

void opscope_collective_end(opscope_collective collective) {
  opscope_end(collective.scope);
  opscope_async_end(collective.async);
  if (collective.place != 0)
    with_writer([&](ThreadWriter& writer) { leave_group(writer, collective); }, MayOpen::no);
}
