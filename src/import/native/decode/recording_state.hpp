#pragma once

#include "import/native/decode/event_walk.hpp"
#include "import/native/decode/recording_tables.hpp"
#include "import/native/files/recording_files.hpp"

// What a recording says of its process: how it ended, where it was in its collectives, and what it lost.
namespace opscope {

ProcessId describe_process(const RecordingFiles& files, const EventWalk& walk, RecordingTables& tables);
void report_drops(const RecordingFiles& files, const format::StateRecord& state, Quality& quality);
void report_pending_launches(const RecordingFiles& files, RecordingTables& tables, std::string_view how_many,
                             int64_t first_ns);
// For a recording that has no end record and is not alive.
void report_missing_end(const RecordingFiles& files, const EventWalk& walk, RecordingTables& tables);

// As in "process 7 on node1".
std::string describe_default_cap(const RecordingFiles& files);
std::string name_process(const RecordingFiles& files);
// As in "was killed by signal 9".
std::string describe_unclean_end(const format::EndRecord& end);

}  // namespace opscope
