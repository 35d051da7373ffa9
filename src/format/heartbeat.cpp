#include "format/heartbeat.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "format/bytes.hpp"
#include "format/trace_writer.hpp"

namespace opscope::format {

int write_heartbeat(const std::string& stem, const Heartbeat& beat) {
  const File file =
      File::try_open(concat(stem, kHeartbeatSuffix), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
  return file ? file.write_at(0, concat(bytes_of(checksum(bytes_of(beat))), bytes_of(beat))) : errno;
}

std::optional<Heartbeat> read_heartbeat(const std::string& stem) {
  // It is rewritten in place, so a read may catch half of each.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const std::optional<std::string> bytes = read_small_file(concat(stem, kHeartbeatSuffix), 1024);
    if (!bytes) break;
    ByteReader in(*bytes);
    if (const uint64_t sum = in.fixed(); in.empty() || sum != checksum(in.rest())) continue;
    Heartbeat beat;
    in.rest().copy(reinterpret_cast<char*>(&beat), sizeof beat);
    return beat;
  }
  return std::nullopt;
}

void remove_heartbeat(const std::string& stem) { unlink(concat(stem, kHeartbeatSuffix).c_str()); }

}  // namespace opscope::format
