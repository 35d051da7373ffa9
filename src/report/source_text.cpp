#include "report/source_text.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

std::vector<std::string> lines_if_unchanged(const std::string& path, uint64_t hash) {
  constexpr uintmax_t kMostBytes = 4 << 20;
  std::error_code error;
  // That is an error for anything but a regular file.
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  const std::optional<std::string> text =
      !error && bytes <= kMostBytes ? read_small_file(path, bytes) : std::nullopt;
  if (!text || XXH3_64bits(text->data(), text->size()) != hash) return {};
  const std::vector<std::string_view> lines = split(*text, '\n');
  return {lines.begin(), lines.end()};
}

}  // namespace

std::string place_text(const Source& source) {
  return source.file.empty() ? "" : fmt::format("{}:{}", short_path(source.file), source.line);
}

std::string frame_text(const Source& source) {
  return source.file.empty() ? source.function : fmt::format("{} ({})", source.function, place_text(source));
}

std::optional<std::string> SourceLines::text_of(const Source& source) {
  constexpr size_t kMostWidth = 200;
  if (source.file_hash == 0) return std::nullopt;
  const auto [file, is_new] = files_.try_emplace({source.file, source.file_hash});
  if (is_new) file->second = lines_if_unchanged(source.file, source.file_hash);
  if (source.line < 1 || source.line > std::ssize(file->second)) return std::nullopt;
  return shorten(to_valid_utf8(trim(file->second[static_cast<size_t>(source.line) - 1])), kMostWidth);
}

void put_source(JsonAnswer& json, const Source& source) {
  json.put("file", source.file);
  json.put("line", source.line);
  json.put("function", source.function);
}

void put_stack(JsonAnswer& json, const std::vector<Source>& stack) {
  json.begin_array("stack");
  for (const Source& frame : stack) {
    json.begin_object();
    put_source(json, frame);
    json.end();
  }
  json.end();
}

}  // namespace opscope
