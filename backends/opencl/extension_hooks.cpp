#include "extension_hooks.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <string_view>

#include "queues.hpp"

namespace opscope::opencl {
namespace {

constexpr const char* kEnqueueCommandBuffer = "clEnqueueCommandBufferKHR";

// Spelled out, as older headers lack it and newer ones keep it behind a macro.
using EnqueueCommandBuffer = cl_int CL_API_CALL(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*,
                                                cl_event*);

// Each platform has its own, and a pointer carries no data, so each has its own stand-in too.
constexpr size_t kMostPlatforms = 8;
std::array<std::atomic<EnqueueCommandBuffer*>, kMostPlatforms> drivers_calls;

void say_once(const std::string& message) {
  static std::mutex mutex;
  static auto* const said = new std::set<std::string>;
  std::unique_lock lock(mutex);
  const bool is_new = said->insert(message).second;
  lock.unlock();
  if (is_new) opscope_report_fault(message.c_str());
}

// The buffer's commands have no events, and its own need not span them: PoCL's is a marker that follows them.
void count_as_lost(cl_event event) noexcept try {
  cl_command_queue queue = nullptr;
  next->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, nullptr);
  const std::optional<Stream> stream = recorded_stream(queue);
  if (!stream) return;
  opscope_report_loss(stream->device->number, 1);
  say_once(
      "OpenCL does not time the commands of a command buffer, so each run of one counts as a lost task; "
      "enqueue the commands themselves to see them");
} catch (const std::exception&) {
  // It has been counted.
}

template <size_t kSlot>
cl_int CL_API_CALL enqueue_command_buffer(cl_uint queue_count, cl_command_queue* queues, void* buffer,
                                          cl_uint wait_count, const cl_event* waits, cl_event* wanted) {
  const Scope call = is_in_charge() ? Scope(Kind::runtime, kEnqueueCommandBuffer) : Scope();
  // The call may name no queue, but its event does.
  cl_event own = nullptr;
  cl_event* const event = wanted != nullptr ? wanted : &own;
  const cl_int code = drivers_calls[kSlot].load()(queue_count, queues, buffer, wait_count, waits, event);
  if (code == CL_SUCCESS) count_as_lost(*event);
  if (own != nullptr) next->clReleaseEvent(own);
  return code;
}

// Null if all slots are other platforms'.
template <size_t... kSlots>
void* stand_in_for(EnqueueCommandBuffer* call, std::index_sequence<kSlots...> /*all*/) {
  constexpr std::array kStandIns = {&enqueue_command_buffer<kSlots>...};
  for (size_t slot = 0; slot < kStandIns.size(); ++slot) {
    EnqueueCommandBuffer* held = nullptr;
    if (drivers_calls[slot].compare_exchange_strong(held, call) || held == call)
      return reinterpret_cast<void*>(kStandIns[slot]);
  }
  return nullptr;
}

// Whether it queues work, or makes a queue that the layer would not know.
bool hides_tasks(std::string_view name) {
  const auto has = [&](const char* word) { return name.find(word) != std::string_view::npos; };
  if (name.starts_with("clCreateCommandQueue")) return true;
  return name.starts_with("clEnqueue") &&
         std::ranges::none_of(std::array{"Acquire", "Release", "Semaphore", "Advise", "Free"}, has);
}

void* watched(const char* name, void* function) noexcept try {
  if (function == nullptr || name == nullptr) return function;
  if (std::string_view(name) == kEnqueueCommandBuffer) {
    if (void* const stand_in = stand_in_for(reinterpret_cast<EnqueueCommandBuffer*>(function),
                                            std::make_index_sequence<kMostPlatforms>()))
      return stand_in;
  }
  if (hides_tasks(name) && !has_yielded()) {
    say_once(std::string("the program looked up ") + name +
             ", and work that goes through it has no tasks; use OpenCL's core calls to see that work");
  }
  return function;
} catch (const std::exception&) {
  return function;
}

void* CL_API_CALL address_for_platform(cl_platform_id platform, const char* name) {
  return watched(name, next->clGetExtensionFunctionAddressForPlatform(platform, name));
}

void* CL_API_CALL address(const char* name) {
  return watched(name, next->clGetExtensionFunctionAddress(name));
}

}  // namespace

void hook_extensions(cl_icd_dispatch& table) {
  if (next->clGetExtensionFunctionAddressForPlatform != nullptr)
    table.clGetExtensionFunctionAddressForPlatform = address_for_platform;
  if (next->clGetExtensionFunctionAddress != nullptr) table.clGetExtensionFunctionAddress = address;
}

}  // namespace opscope::opencl
