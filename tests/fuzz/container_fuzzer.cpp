// Any bytes as a file on disk. The seeds are databases and archives, which only a library can open.
#include <cstdlib>
#include <fstream>

#include "base/error.hpp"
#include "fuzz/linked_tables.hpp"
#include "import/read_trace.hpp"
#include "import/scratch.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const opscope::Scratch scratch;
  const std::filesystem::path path = scratch.path() / "input";
  std::ofstream(path, std::ios::binary).write(data, static_cast<std::streamsize>(size));
  for (const char* piece_events : {"1000000", "4"}) {
    setenv("OPSCOPE_PIECE_EVENTS", piece_events, 1);
    try {
      opscope::Progress progress;
      for (const opscope::Tables& rank : opscope::read_trace({path}, progress).ranks) {
        if (!rank.is_outline()) opscope::test::require_linked(rank);
        for (const opscope::Stretch& stretch : rank.stretches)
          opscope::test::require_linked(rank.load(rank, stretch.window));
      }
    } catch (const opscope::Error&) {
      // Refusing is a right answer.
    }
  }
  return 0;
}
