#include "format/snapshot.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"
#include "format/directory.hpp"
#include "format/pool_access.hpp"
#include "format/records.hpp"
#include "format/trace_file.hpp"
#include "format/trace_writer.hpp"

namespace opscope::format {
namespace {

namespace fs = std::filesystem;

// False if the file has been rotated away.
bool copy_as_it_is(const std::string& from, const std::string& to) {
  const File source = File::try_open(from, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (!source && errno == ENOENT) return false;
  if (!source) throw Error(from + ": cannot open: " + describe_errno(errno));
  const File copy = File::open(to, O_WRONLY | O_CREAT | O_EXCL);
  std::string piece(1 << 20, '\0');
  for (uint64_t offset = 0, end = source.size(); offset < end; offset += piece.size()) {
    const size_t bytes = source.read_at(offset, piece);
    if (const int code = copy.write_at(offset, {piece.data(), bytes}))
      throw Error(to + ": cannot write: " + describe_errno(code));
    if (bytes < piece.size()) break;
  }
  return true;
}

void mark_as_snapshot(const std::string& path) {
  const TraceFile trace(path);
  std::vector<TraceFile::Block> blocks = trace.find_blocks();
  if (!blocks.empty() && blocks.back().end() > trace.size()) blocks.pop_back();
  if (blocks.empty()) return;
  fs::resize_file(path, blocks.back().end());
  const BlockHeader& last = blocks.back().header;
  std::string payload;
  append_record(payload, EndRecord{EndRecord::How::snapshot});
  const std::string_view piece = payload;
  if (const int code = BlockFile(path, blocks.back().end())
                           .append(BlockMaker().make({.clock = last.contents.clock}, {{&piece, 1}},
                                                     last.events_before + last.contents.events))) {
    throw Error(path + ": cannot write: " + describe_errno(code));
  }
}

uint64_t copy_recordings(const std::string& directory, const fs::path& into) {
  // Each sort of file after those that need it: the newest events, which would go first, then their steps and
  // names.
  uint64_t bytes = 0;
  for (const std::string_view suffix :
       {kRingSuffix, kKeptSuffix, kStepsSuffix, kHeartbeatSuffix, kPoolSuffix, kTraceSuffix}) {
    for (const ListedFile& file : list_recording_files(directory)) {
      // A dead process's pool is part of its trace. A live one's has just been written out.
      if (file.suffix != suffix || (suffix == kPoolSuffix && is_pool_in_use(file.path))) continue;
      const fs::path copy = into / fs::path(file.path).filename();
      if (!copy_as_it_is(file.path, copy)) continue;
      const auto has = [&](std::string_view other) {
        return fs::exists(concat(stem_of(copy.native()), other));
      };
      if (suffix == kTraceSuffix && has(kHeartbeatSuffix) && !has(kPoolSuffix)) mark_as_snapshot(copy);
      bytes += fs::file_size(copy);
    }
  }
  copy_as_it_is(concat(directory, "/", kJobFile), into / kJobFile);
  for (const fs::path notice : list_notices(directory)) {
    if (!fs::is_directory(notice)) {
      copy_as_it_is(notice, into / notice.filename());
    } else {
      fs::create_directory(into / notice.filename());
    }
  }
  return bytes;
}

}  // namespace

uint64_t copy_snapshot(const std::string& directory, const std::string& destination) {
  const std::string whole = (fs::absolute(destination).lexically_normal() / "").parent_path();
  const std::string scratch = concat(whole, ".part", std::to_string(getpid()));
  if (fs::exists(fs::symlink_status(whole)))
    throw Error(destination + ": it exists already; give a new directory with -o");
  std::error_code error;
  fs::create_directories(fs::path(whole).parent_path(), error);
  if (error) throw Error(destination + ": cannot make it: " + error.message());
  if (!make_trace_directory(scratch)) throw Error(destination + ": cannot make it: " + describe_errno(errno));
  try {
    const uint64_t bytes = copy_recordings(directory, scratch);
    fs::rename(scratch, whole);
    return bytes;
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
    throw;
  }
}

}  // namespace opscope::format
