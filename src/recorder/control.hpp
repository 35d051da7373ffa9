#pragma once

#include <opscope/opscope.h>

#include <atomic>
#include <string>

#include "recorder/thread_writer.hpp"

// The process's one recorder: when it records, and what a fork and the exit do to it.
namespace opscope::recorder {

// Changes whenever the recording does. A writer of another generation must join again.
extern std::atomic<uint64_t> current_generation;

// From the library's constructor and destructor.
void on_load();
void on_exit();

// On failure `error` says why.
opscope_status start(const opscope_options* options, std::string& error);
opscope_status stop(std::string& error);

// Joins the writer to the recording, which this may be the first event of. False if there is none.
bool join_recording(ThreadWriter& writer);

// Whether this process has made its files.
bool has_recording();

// Valid once a writer has joined.
SiteTable& site_table();

void set_rank(int32_t rank);
void count_out_of_memory();

}  // namespace opscope::recorder
