#include "import/archive/unpack.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <clocale>

#include "base/error.hpp"
#include "base/file.hpp"
#include "import/input.hpp"
#include "import/text_match.hpp"

namespace opscope::archives {
namespace {

namespace fs = std::filesystem;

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

// libarchive gives names in the thread's locale, and none where that lacks a letter.
class Utf8Names {
 public:
  Utf8Names() : locale_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(locale_)) {}
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    uselocale(before_);
    if (locale_ != nullptr) freelocale(locale_);
  }

 private:
  locale_t locale_, before_;
};

class Members {
 public:
  explicit Members(const fs::path& path) : reader_(archive_read_new(), archive_read_free) {
    archive_read_support_format_tar(get());
    archive_read_support_format_zip(get());
    archive_read_support_filter_gzip(get());
    archive_read_support_filter_bzip2(get());
    archive_read_support_filter_xz(get());
    archive_read_support_filter_zstd(get());
    status_ = archive_read_open_filename(get(), path.c_str(), 1 << 16);
  }

  // Nothing at the end, or at damage.
  archive_entry* next() {
    archive_entry* entry = nullptr;
    if (!is_damaged()) status_ = archive_read_next_header(get(), &entry);
    return status_ == ARCHIVE_OK || status_ == ARCHIVE_WARN ? entry : nullptr;
  }

  // False at the member's end, or at damage.
  bool read(std::string_view& bytes, int64_t& offset) {
    const void* data = nullptr;
    size_t size = 0;
    const int status = archive_read_data_block(get(), &data, &size, &offset);
    if (status != ARCHIVE_OK && status != ARCHIVE_EOF) status_ = ARCHIVE_FATAL;
    bytes = {static_cast<const char*>(data), size};
    return status == ARCHIVE_OK;
  }

  bool is_damaged() const { return status_ < ARCHIVE_OK && status_ != ARCHIVE_WARN; }
  std::string damage() const {
    const char* const text = archive_error_string(get());
    return text != nullptr ? text : "no cause is given";
  }
  uint64_t stored_bytes_read() const { return std::max<int64_t>(archive_filter_bytes(get(), -1), 0); }

 private:
  ::archive* get() const { return reader_.get(); }

  Utf8Names names_;
  std::unique_ptr<::archive, int (*)(::archive*)> reader_;
  int status_ = ARCHIVE_OK;
};

// Nothing for a name that leads upwards.
std::optional<fs::path> place_of_member(const char* name) {
  if (name == nullptr) return std::nullopt;
  const fs::path place = fs::path(name).relative_path();
  if (std::ranges::count(place, fs::path("..")) > 0 || !place.has_filename()) return std::nullopt;
  return place;
}

class Unpacker {
 public:
  Unpacker(const fs::path& path, fs::path into) : path_(path), into_(std::move(into)), members_(path) {}

  Quality run() && {
    uint64_t count = 0;
    while (archive_entry* const entry = members_.next()) {
      if (++count > kMostMembers)
        refuse(fmt::format("it has more than {} members; unpack it and give the directory", kMostMembers));
      if (archive_entry_is_encrypted(entry) != 0) refuse("it is encrypted; unpack it and give the directory");
      add(*entry);
    }
    if (left_out_ > 0) {
      quality_.note(
          fmt::format("{}: {} of its members were left out: links, devices, or names that lead out of it",
                      path_, left_out_));
    }
    if (members_.is_damaged()) {
      const std::string why = fmt::format("the archive is cut short or damaged ({})", members_.damage());
      if (files_ == 0) refuse(why + "; copy it again");
      quality_.mark_incomplete(fmt::format("{}: {}; what comes before that was read", path_, why));
    }
    return std::move(quality_);
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const { throw Error(fmt::format("{}: {}", path_, why)); }

  void check_size(uint64_t bytes, uint64_t stored_bytes) const {
    if (bytes <= kExpansionAllowanceBytes + kMaxExpansion * stored_bytes) return;
    refuse(fmt::format(
        "it inflates to more than {} times its size; if that is right, unpack it and give the directory",
        kMaxExpansion));
  }

  void check_write(int error) const {
    if (error != 0)
      refuse(fmt::format("cannot unpack it: {}; set TMPDIR to a place with room", describe_errno(error)));
  }

  // No link is ever made, so a name without ".." cannot lead outside.
  File create(archive_entry& entry) const {
    const std::optional<fs::path> place = place_of_member(archive_entry_pathname(&entry));
    if (!place || archive_entry_filetype(&entry) != AE_IFREG) return {};
    std::error_code ignored;
    fs::create_directories((into_ / *place).parent_path(), ignored);
    File file = File::try_open(into_ / *place, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    if (!file && (errno == ENOSPC || errno == EDQUOT)) check_write(errno);
    return file;
  }

  void add(archive_entry& entry) {
    const auto stated_bytes = static_cast<uint64_t>(std::max<int64_t>(archive_entry_size(&entry), 0));
    std::error_code ignored;
    check_size(inflated_bytes_ + stated_bytes, fs::file_size(path_, ignored));
    // A hard link repeats a file, which would count once anyway.
    const bool is_needless =
        archive_entry_filetype(&entry) == AE_IFDIR || archive_entry_hardlink(&entry) != nullptr;
    const File file = is_needless ? File() : create(entry);
    files_ += file ? 1 : 0;
    left_out_ += file || is_needless ? 0 : 1;
    // A member that is left out must be inflated too, to pass it.
    uint64_t end = 0;
    std::string_view bytes;
    for (int64_t offset = 0; members_.read(bytes, offset);) {
      end = std::max(end, static_cast<uint64_t>(std::max<int64_t>(offset, 0)) + bytes.size());
      check_size(inflated_bytes_ + end, members_.stored_bytes_read());
      const bool is_hole = bytes.find_first_not_of('\0') == std::string_view::npos;
      if (file && !is_hole) check_write(file.write_at(static_cast<uint64_t>(offset), bytes));
    }
    if (!members_.is_damaged()) end = std::max(end, stated_bytes);
    if (file && end > file.size()) check_write(file.write_at(end - 1, std::string(1, '\0')));
    inflated_bytes_ += end;
  }

  std::string path_;
  fs::path into_;
  Members members_;
  uint64_t inflated_bytes_ = 0, files_ = 0, left_out_ = 0;
  Quality quality_;
};

}  // namespace

bool can_unpack(const InputFile& file) {
  if (is_tar(file.head) || starts_with_any(file.head, {"PK\3\4", "PK\5\6"})) return true;
  // A head has only gzip and zstd undone.
  return starts_with_any(file.head, {"BZh", "\xFD\x37zXZ"}) && Members(file.path).next() != nullptr;
}

Quality unpack(const fs::path& path, const fs::path& into) {
  std::error_code ignored;
  fs::create_directories(into, ignored);
  return Unpacker(path, into).run();
}

}  // namespace opscope::archives
