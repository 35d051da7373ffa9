#include "import/archives.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "import/text_match.hpp"

namespace opscope {
namespace {

// By its header's checksum, as the oldest tar has no magic word, and any text may have that word by chance.
bool is_tar(std::string_view head) {
  constexpr size_t kHeaderBytes = 512, kSumAt = 148, kSumBytes = 8;
  if (head.size() < kHeaderBytes) return false;
  uint32_t sum = 0;
  for (size_t at = 0; at < kHeaderBytes; ++at)
    sum += at >= kSumAt && at < kSumAt + kSumBytes ? ' ' : static_cast<uint8_t>(head[at]);
  std::string_view digits = head.substr(kSumAt, kSumBytes);
  digits.remove_prefix(std::min(digits.find_first_not_of(' '), digits.size()));
  uint32_t stated = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), stated, 8);
  return stated == sum && head.substr(0, kHeaderBytes).find('\0') != std::string_view::npos;
}

// Zip, ar, four kinds of cpio, 7-Zip and RAR.
bool is_archive(const InputFile& file) {
  return is_tar(file.head) || starts_with_any(file.head, {"PK\3\4", "!<arch>\n", "070701", "070702", "070707",
                                                          "\xC7\x71", "7z\xBC\xAF", "Rar!\x1A"});
}

}  // namespace

std::string set_archives_aside(std::vector<InputFile>& files) {
  std::string first;
  for (const InputFile& file : files) {
    if (!is_archive(file)) continue;
    const std::string why = file.path.string() + ": it is an archive; unpack it and give the directory";
    if (file.named) throw Error(why);
    if (first.empty()) first = why;
  }
  std::erase_if(files, is_archive);
  return first;
}

}  // namespace opscope
