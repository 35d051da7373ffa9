#include "calls.hpp"

#include <algorithm>
#include <initializer_list>

namespace opscope::cuda {
namespace {

using Words = std::initializer_list<std::string_view>;

bool has_any(std::string_view name, Words words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

bool starts_with_any(std::string_view name, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return name.starts_with(word); });
}

// Frameworks make several of these for each launch, and they take less time than recording them would.
bool is_bookkeeping(std::string_view verb) {
  return has_any(verb, {"Get", "Set", "Query", "Peek", "IsCapturing", "Occupancy", "Current", "Configur",
                        "ElapsedTime", "CaptureMode", "CanAccess", "Choose"});
}

// Families of calls that queue no task.
bool launches_nothing(std::string_view verb) {
  return has_any(verb, {"Create", "Destroy", "Free", "Import", "Export", "egister", "HostFunc"}) ||
         starts_with_any(verb, {"Mem",
                                "Malloc",
                                "Host",
                                "Event",
                                "Stream",
                                "Ctx",
                                "GreenCtx",
                                "Dev",
                                "Thread",
                                "Module",
                                "Library",
                                "Link",
                                "Graph",
                                "Func",
                                "Kernel",
                                "Tex",
                                "Surf",
                                "Tensor",
                                "Array",
                                "Mipmapped",
                                "Ipc",
                                "Pointer",
                                "External",
                                "Signal",
                                "Wait",
                                "UserObject",
                                "Multicast",
                                "Checkpoint",
                                "Coredump",
                                "Logs",
                                "Flush",
                                "Bind",
                                "Unbind",
                                "Param",
                                "Peer",
                                "ExecutionCtx",
                                "LogicalEndpoint",
                                "Compile"});
}

Ordering ordering_of(std::string_view verb) {
  if (verb == "EventRecord" || verb == "EventRecordWithFlags") return Ordering::records_event;
  if (verb == "StreamWaitEvent") return Ordering::stream_waits;
  if (verb == "StreamSynchronize") return Ordering::waits_for_stream;
  return verb == "EventSynchronize" ? Ordering::waits_for_event : Ordering::none;
}

}  // namespace

std::string plain_call_name(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return std::string(name.substr(0, name.find('_')));
}

CallRole role_of_call(std::string_view plain_name) {
  const std::string_view verb =
      plain_name.substr(std::min<size_t>(plain_name.starts_with("cuda") ? 4 : 2, plain_name.size()));
  if (!plain_name.starts_with("cu") || is_bookkeeping(verb) ||
      starts_with_any(verb, {"Init", "Profiler", "64", "D3D", "GL", "EGL", "WGL", "VDPAU", "Setup"})) {
    return {};
  }
  const bool is_async = has_any(verb, {"Async"});
  const bool moves_bytes = starts_with_any(verb, {"Memcpy", "Memset"});
  const bool launches_graph = verb == "GraphLaunch";
  return {.is_recorded = true,
          .launches = moves_bytes || launches_graph || !launches_nothing(verb),
          // Freeing waits for all work that could still use the memory.
          .waits = has_any(verb, {"Synchronize"}) ||
                   (verb.starts_with("Memcpy") && !is_async && !has_any(verb, {"DtoD"})) ||
                   (starts_with_any(verb, {"Free", "MemFree"}) && !is_async),
          .launches_kernel = verb.starts_with("Launch") && !launches_nothing(verb),
          .launches_graph = launches_graph,
          .begins_capture = starts_with_any(verb, {"StreamBeginCapture", "StreamBeginRecapture"}),
          .ends_capture = verb.starts_with("StreamEndCapture"),
          .ends_context = starts_with_any(verb, {"DeviceReset", "CtxDestroy", "DevicePrimaryCtxReset"}),
          .may_be_marker = plain_name == "cuMemsetD8Async",
          .ordering = ordering_of(verb)};
}

}  // namespace opscope::cuda
