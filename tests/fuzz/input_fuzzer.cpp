// Any bytes as a stored file. The size of the reads must not change what a sound stream gives.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "import/input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  constexpr size_t kLimitBytes = 1 << 18;
  static const int fd = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(fd);
  if (ftruncate(fd, 0) != 0 || pwrite(fd, data, size, 0) != static_cast<ssize_t>(size)) std::abort();

  opscope::InputStream whole(path);
  const std::string expected = whole.read_rest(kLimitBytes);
  opscope::InputStream pieces(path);
  std::string found;
  for (std::string piece = "-"; !piece.empty() && found.size() < kLimitBytes; found += piece) {
    piece = pieces.read_rest(61);
  }
  if (whole.damage().empty() && expected.size() < kLimitBytes && found != expected) std::abort();
  return 0;
}
