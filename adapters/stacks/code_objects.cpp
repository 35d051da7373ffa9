#include "code_objects.hpp"

#include <algorithm>

#include "line_table.hpp"

namespace opscope::stacks {
namespace {

constexpr size_t kMostCodes = 8192;
constexpr int64_t kMostCharacters = 1024;
constexpr int64_t kMostTableBytes = 8 << 20;

// A block that Python has freed keeps its type, and begins with a pointer or 0 in place of its count.
bool is_live_object(const char* head, Address type) {
  return field_of<Address>(head, kTypeOfObject) == type && field_of<uint32_t>(head, 0) != 0 &&
         field_of<uint16_t>(head, 4) == 0;
}

void append_utf8(std::string& text, uint32_t character) {
  // Python keeps a byte of a path that is no UTF-8 as a lone surrogate.
  const bool is_byte = character < 0x80 || (character >= 0xDC80 && character <= 0xDCFF);
  if (is_byte) return text.push_back(static_cast<char>(character));
  int shift = character < 0x800 ? 6 : character < 0x10000 ? 12 : 18;
  text.push_back(static_cast<char>(0xFF80 >> shift / 6 | character >> shift));
  while ((shift -= 6) >= 0) text.push_back(static_cast<char>(0x80 | (character >> shift & 0x3F)));
}

// Code that is made and freed in a loop gets the same addresses each time, and before 3.12 it has no version.
bool may_be_another(const Code& code) {
  return code.identity.version == 0 && !code.file.starts_with("<frozen ") &&
         (!code.file.ends_with(".py") || code.name == "<module>");
}

}  // namespace

std::optional<Code::Identity> CodeObjects::identity_in(const char* head) const {
  if (!is_live_object(head, interpreter_.code_type)) return std::nullopt;
  const auto& at = interpreter_.layout.code;
  return Code::Identity{
      .file = field_of<Address>(head, at.file),
      .name = field_of<Address>(head, at.name),
      .line_table = field_of<Address>(head, at.line_table),
      .size = at.instructions != 0 ? field_of<int64_t>(head, kSizeOfObject) : INT32_MAX,
      .first_line = field_of<int32_t>(head, at.first_line),
      .first_traceable = at.first_traceable != 0 ? field_of<int32_t>(head, at.first_traceable) : 0,
      .version = at.version != 0 ? field_of<uint32_t>(head, at.version) : 0};
}

std::optional<std::string> CodeObjects::read_text(Address address) const {
  char head[kStateOfText + 4];
  if (!read_memory(address, head, sizeof head)) return std::nullopt;
  // Of a subclass of str, the characters lie elsewhere.
  if (field_of<Address>(head, kTypeOfObject) != interpreter_.text_type) return "(unknown)";
  const auto state = field_of<uint32_t>(head, kStateOfText);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state >> 5 & 1) != 0, is_ascii = (state >> 6 & 1) != 0;
  if (!is_live_object(head, interpreter_.text_type) || !is_compact ||
      (width != 1 && width != 2 && width != 4))
    return std::nullopt;
  const auto length = std::clamp<int64_t>(field_of<int64_t>(head, kSizeOfObject), 0, kMostCharacters);
  std::string units(static_cast<size_t>(length) * width, '\0');
  const Layout& layout = interpreter_.layout;
  if (!read_memory(address + (is_ascii ? layout.ascii_text : layout.other_text), units.data(), units.size()))
    return std::nullopt;
  if (is_ascii) return units;
  std::string text;
  for (size_t at = 0; at < units.size(); at += width) {
    uint32_t character = 0;
    std::memcpy(&character, &units[at], width);
    append_utf8(text, character);
  }
  return text;
}

std::optional<std::string> CodeObjects::read_bytes(Address address) const {
  char head[kSizeOfObject + 8];
  if (!read_memory(address, head, sizeof head) || !is_live_object(head, interpreter_.bytes_type))
    return std::nullopt;
  const auto size = std::clamp<int64_t>(field_of<int64_t>(head, kSizeOfObject), 0, kMostTableBytes);
  std::string bytes(static_cast<size_t>(size), '\0');
  return read_memory(address + kDataOfBytes, bytes.data(), bytes.size()) ? std::optional(bytes)
                                                                         : std::nullopt;
}

std::optional<Code> CodeObjects::read_code(Address address, const Code::Identity& identity) const {
  std::optional<std::string> name = read_text(identity.name), file = read_text(identity.file);
  std::optional<std::string> table = read_bytes(identity.line_table);
  // Had it been freed meanwhile, those texts could be the program's data.
  char head[kHeadBytes];
  if (!name || !file || !table || !read_memory(address, head, sizeof head) || identity_in(head) != identity)
    return std::nullopt;
  return Code{identity, std::move(*name), std::move(*file), std::move(*table)};
}

bool CodeObjects::check(std::span<const Address> addresses) {
  if (known_.size() > kMostCodes) known_.clear();
  heads_.resize(addresses.size() * kHeadBytes);
  if (read_each(addresses, kHeadBytes, heads_.data()) != addresses.size()) return false;
  for (size_t at = 0; at < addresses.size(); ++at) {
    const std::optional<Code::Identity> identity = identity_in(&heads_[at * kHeadBytes]);
    if (!identity) return false;
    const auto found = known_.find(addresses[at]);
    const Code* const old =
        found != known_.end() && found->second.identity == *identity ? &found->second : nullptr;
    if (old != nullptr && !may_be_another(*old)) continue;
    std::optional<Code> code = read_code(addresses[at], *identity);
    if (!code) return false;
    if (old == nullptr || old->name != code->name || old->file != code->file ||
        old->line_table != code->line_table)
      known_[addresses[at]] = std::move(*code);
  }
  return true;
}

int32_t CodeObjects::line_of(Code& code, int32_t instruction) const {
  const auto [entry, is_new] = code.lines.try_emplace(instruction);
  if (is_new) {
    const auto find = interpreter_.layout.minor_version == 10 ? line_in_pairs : line_in_locations;
    entry->second = find(code.line_table, code.identity.first_line, instruction);
  }
  return entry->second;
}

}  // namespace opscope::stacks
