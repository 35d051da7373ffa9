#include "command_hooks.hpp"

#include <cstring>
#include <set>
#include <string>
#include <tuple>

#include "../waits.hpp"
#include "queues.hpp"

namespace opscope::opencl {
namespace {

struct Work {
  const char* name;
  uint32_t task_class = OPSCOPE_TASK_MEMORY;
  uint64_t bytes = 0;
  bool blocks = false;
};

const char* kernel_name(cl_kernel kernel) noexcept try {
  static std::mutex mutex;
  static auto* const names = new std::set<std::string, std::less<>>;
  constexpr size_t kMostNames = 1 << 16;
  char name[4096];
  if (next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, nullptr) != CL_SUCCESS)
    return "(kernel)";
  // A kernel's handle may be used again for another, so the name is compared.
  static std::atomic<const char*> recent[251];
  std::atomic<const char*>& slot = recent[std::hash<cl_kernel>()(kernel) % std::size(recent)];
  if (const char* const known = slot.load(std::memory_order_acquire);
      known != nullptr && std::strcmp(known, name) == 0)
    return known;
  const std::lock_guard lock(mutex);
  if (names->size() >= kMostNames && !names->contains(std::string_view(name))) return "(kernel)";
  return slot = names->emplace(name).first->c_str();
} catch (const std::exception&) {
  return "(kernel)";
}

Work kernel_work(cl_kernel kernel) { return {kernel_name(kernel), OPSCOPE_TASK_COMPUTE}; }
Work moving(const char* name, uint64_t bytes, cl_bool blocks = CL_FALSE) {
  return {name, OPSCOPE_TASK_MEMORY, bytes, blocks != CL_FALSE};
}

uint64_t volume(const size_t* region) {
  return region != nullptr ? uint64_t{region[0]} * region[1] * region[2] : 0;
}

uint64_t image_bytes(cl_mem image, const size_t* region) {
  size_t element_bytes = 0;
  next->clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof element_bytes, &element_bytes, nullptr);
  return element_bytes * volume(region);
}

constinit RecentEvents recent_events;

// A list of events follows its length.
template <typename First, typename Second, typename... Rest>
void add_wait_list(StatedWaits& waits, First first, Second second, Rest... rest) {
  if constexpr (std::is_same_v<Second, const cl_event*>) {
    for (cl_uint at = 0; second != nullptr && at < first; ++at) waits.add(recent_events.find(second[at]));
  } else if constexpr (sizeof...(Rest) > 0) {
    add_wait_list(waits, second, rest...);
  }
}

// The scope of a call, with what it waits for. Only clFinish takes a queue alone.
class CallScope {
 public:
  template <typename... Arguments>
  CallScope(Kind kind, const char* name, Arguments... arguments) {
    if (!is_in_charge()) return;
    StatedWaits waits;
    if constexpr (sizeof...(Arguments) > 1) {
      add_wait_list(waits, arguments...);
    } else if (const std::optional<Stream> stream = recorded_stream(arguments...)) {
      waits.add(QueuedWork{stream->number});
    }
    scope_ = waits.begin(static_cast<opscope_kind>(kind), name);
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { end(); }

  void end() { opscope_end(std::exchange(scope_, {})); }

 private:
  opscope_scope scope_{};
};

// Stands in for the clEnqueue function at `kEntry`. Each takes a queue first and one cl_event* later.
// `describe` is given the arguments after the queue.
template <auto kEntry, typename Describe, typename Result, typename... Arguments>
void hook_enqueue(Result(CL_API_CALL*& entry)(cl_command_queue, Arguments...), const char* call_name,
                  Describe /*describe*/) {
  static const char* const name = call_name;
  if (next->*kEntry == nullptr) return;
  entry = [](cl_command_queue queue, Arguments... arguments) -> Result {
    const CallScope call(Kind::runtime, name, arguments...);
    const std::optional<Stream> stream = recorded_stream(queue);
    if (!stream) return (next->*kEntry)(queue, arguments...);

    const Work work = Describe()(arguments...);
    if (work.blocks) opscope_report_wait();
    std::tuple<Arguments...> changed(arguments...);
    Command command{nullptr, work.name, work.task_class, work.bytes, stream->number, report_launch()};
    cl_event* const wanted = std::exchange(std::get<cl_event*>(changed), &command.event);
    const bool ties_clocks = stream->device->pending.wants_clock();
    if (ties_clocks || wanted != nullptr) command.before_ns = now_ns();
    const Result result = std::apply([&](auto... all) { return (next->*kEntry)(queue, all...); }, changed);
    if (ties_clocks) command.after_ns = now_ns();
    if (command.event == nullptr) {
      opscope_cancel_launch();
      return result;
    }
    if (wanted != nullptr) {
      *wanted = command.event;
      next->clRetainEvent(command.event);
      recent_events.note(command.event, {command.stream, command.before_ns});
    }
    track(*stream, command);
    if (work.blocks) report_finished_commands();
    return result;
  };
}

// A call that is only timed.
template <auto kEntry, Kind kKind, typename Result, typename... Arguments>
void hook_call(Result(CL_API_CALL*& entry)(Arguments...), const char* call_name) {
  static const char* const name = call_name;
  if (next->*kEntry == nullptr) return;
  entry = [](Arguments... arguments) -> Result {
    CallScope call(kKind, name, arguments...);
    if (kKind == Kind::runtime && is_in_charge()) opscope_report_wait();
    const Result result = (next->*kEntry)(arguments...);
    call.end();
    if (kKind == Kind::runtime) report_finished_commands();
    return result;
  };
}

}  // namespace

#define HOOK_ENQUEUE(call, ...) hook_enqueue<&cl_icd_dispatch::call>(table.call, #call, __VA_ARGS__)
#define HOOK_CALL(call, kind) hook_call<&cl_icd_dispatch::call, kind>(table.call, #call)

void hook_commands(cl_icd_dispatch& table) {
  using Region = const size_t*;
  HOOK_ENQUEUE(clEnqueueNDRangeKernel, [](cl_kernel kernel, auto...) { return kernel_work(kernel); });
  HOOK_ENQUEUE(clEnqueueTask, [](cl_kernel kernel, auto...) { return kernel_work(kernel); });
  HOOK_ENQUEUE(clEnqueueNativeKernel, [](auto...) { return Work{"(native kernel)", OPSCOPE_TASK_COMPUTE}; });

  HOOK_ENQUEUE(clEnqueueReadBuffer, [](cl_mem, cl_bool blocks, size_t, size_t bytes, auto...) {
    return moving("read buffer", bytes, blocks);
  });
  HOOK_ENQUEUE(clEnqueueWriteBuffer, [](cl_mem, cl_bool blocks, size_t, size_t bytes, auto...) {
    return moving("write buffer", bytes, blocks);
  });
  HOOK_ENQUEUE(clEnqueueCopyBuffer, [](cl_mem, cl_mem, size_t, size_t, size_t bytes, auto...) {
    return moving("copy buffer", bytes);
  });
  HOOK_ENQUEUE(clEnqueueFillBuffer, [](cl_mem, const void*, size_t, size_t, size_t bytes, auto...) {
    return moving("fill buffer", bytes);
  });
  HOOK_ENQUEUE(clEnqueueReadBufferRect, [](cl_mem, cl_bool blocks, Region, Region, Region region, auto...) {
    return moving("read buffer", volume(region), blocks);
  });
  HOOK_ENQUEUE(clEnqueueWriteBufferRect, [](cl_mem, cl_bool blocks, Region, Region, Region region, auto...) {
    return moving("write buffer", volume(region), blocks);
  });
  HOOK_ENQUEUE(clEnqueueCopyBufferRect, [](cl_mem, cl_mem, Region, Region, Region region, auto...) {
    return moving("copy buffer", volume(region));
  });

  HOOK_ENQUEUE(clEnqueueReadImage, [](cl_mem image, cl_bool blocks, Region, Region region, auto...) {
    return moving("read image", image_bytes(image, region), blocks);
  });
  HOOK_ENQUEUE(clEnqueueWriteImage, [](cl_mem image, cl_bool blocks, Region, Region region, auto...) {
    return moving("write image", image_bytes(image, region), blocks);
  });
  HOOK_ENQUEUE(clEnqueueCopyImage, [](cl_mem image, cl_mem, Region, Region, Region region, auto...) {
    return moving("copy image", image_bytes(image, region));
  });
  HOOK_ENQUEUE(clEnqueueFillImage, [](cl_mem image, const void*, Region, Region region, auto...) {
    return moving("fill image", image_bytes(image, region));
  });
  HOOK_ENQUEUE(clEnqueueCopyImageToBuffer, [](cl_mem image, cl_mem, Region, Region region, auto...) {
    return moving("copy image to buffer", image_bytes(image, region));
  });
  HOOK_ENQUEUE(clEnqueueCopyBufferToImage, [](cl_mem, cl_mem image, size_t, Region, Region region, auto...) {
    return moving("copy buffer to image", image_bytes(image, region));
  });

  HOOK_ENQUEUE(clEnqueueSVMMemcpy, [](cl_bool blocks, void*, const void*, size_t bytes, auto...) {
    return moving("copy shared memory", bytes, blocks);
  });
  HOOK_ENQUEUE(clEnqueueSVMMemFill, [](void*, const void*, size_t, size_t bytes, auto...) {
    return moving("fill shared memory", bytes);
  });

  // Whether these move anything is up to the driver, so they have no size.
  HOOK_ENQUEUE(clEnqueueMapBuffer,
               [](cl_mem, cl_bool blocks, auto...) { return moving("map buffer", 0, blocks); });
  HOOK_ENQUEUE(clEnqueueMapImage,
               [](cl_mem, cl_bool blocks, auto...) { return moving("map image", 0, blocks); });
  HOOK_ENQUEUE(clEnqueueSVMMap,
               [](cl_bool blocks, auto...) { return moving("map shared memory", 0, blocks); });
  HOOK_ENQUEUE(clEnqueueSVMUnmap, [](auto...) { return moving("unmap", 0); });
  HOOK_ENQUEUE(clEnqueueSVMMigrateMem, [](auto...) { return moving("migrate", 0); });
  HOOK_ENQUEUE(clEnqueueUnmapMemObject, [](auto...) { return moving("unmap", 0); });
  HOOK_ENQUEUE(clEnqueueMigrateMemObjects, [](auto...) { return moving("migrate", 0); });

  HOOK_CALL(clFinish, Kind::runtime);
  HOOK_CALL(clWaitForEvents, Kind::runtime);
  HOOK_CALL(clBuildProgram, Kind::compile);
  HOOK_CALL(clCompileProgram, Kind::compile);
  HOOK_CALL(clLinkProgram, Kind::compile);
}

}  // namespace opscope::opencl
