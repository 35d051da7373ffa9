#pragma once

#include <cstdint>
#include <memory>

#include "export/event_rows.hpp"

// The three structures of Arrow's C data and C stream interfaces, whose layout its specification fixes. They
// are all that it takes to hand tables to any Arrow library, so the package depends on none.
extern "C" {

struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};
}

namespace opscope {

// Makes each batch when it is asked for, on any thread, and keeps the trace alive. Throws Error.
ArrowArrayStream arrow_stream(std::shared_ptr<const Trace> trace, std::string_view table);

}  // namespace opscope
