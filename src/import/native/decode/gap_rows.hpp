#pragma once

#include <map>

#include "import/native/decode/recording_tables.hpp"

namespace opscope {

// Collects the times in which a recording's devices could not be followed.
class GapRows {
 public:
  void define(format::ByteReader in);
  // After the steps have been added and the process has been described. Each cause gets one note.
  void finish(RecordingTables& tables, ProcessId process) const;

 private:
  std::map<int64_t, format::GapRecord> gaps_;  // by beginning
};

}  // namespace opscope
