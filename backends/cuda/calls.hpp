#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What a call of CUDA's runtime or driver is, told by its name. CUPTI lists the names at run time, so calls
// that are newer than this code are recorded too.
namespace opscope::cuda {

// A call that orders work, and its first parameters: (event, stream), (stream, event), (stream) or (event).
enum class Ordering : uint8_t { none, records_event, stream_waits, waits_for_stream, waits_for_event };

struct CallRole {
  bool is_recorded = false;
  bool launches = false;
  bool waits = false;
  bool launches_kernel = false;
  bool launches_graph = false;
  // These are followed also while nothing is recorded.
  bool begins_capture = false;
  bool ends_capture = false;
  bool ends_context = false;
  bool may_be_marker = false;
  Ordering ordering = Ordering::none;

  bool is_always_followed() const { return begins_capture || ends_capture || ends_context || may_be_marker; }
};

// "cudaLaunchKernel_ptsz_v7000" gives "cudaLaunchKernel".
std::string plain_call_name(std::string_view name);
CallRole role_of_call(std::string_view plain_name);

}  // namespace opscope::cuda
