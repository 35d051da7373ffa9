// An OpenCL loader layer: the loader sends it the program's calls when OPENCL_LAYERS names it. Each call is
// passed on with the same result, and queues are made to time their commands without the program seeing it.

#include <CL/cl_layer.h>

#include <cstring>
#include <set>
#include <string>
#include <tuple>

#include "queues.hpp"

namespace opscope::opencl {
namespace {

// ---- Queues ----

cl_command_queue adopt(cl_command_queue queue, Device* device, QueueRequest request) {
  if (queue != nullptr && device != nullptr) add_queue(queue, *device, std::move(request));
  return queue;
}

cl_command_queue CL_API_CALL create_queue(cl_context context, cl_device_id handle,
                                          cl_command_queue_properties flags, cl_int* code) {
  Device* const device = device_for(handle);
  const cl_command_queue_properties added = device != nullptr ? CL_QUEUE_PROFILING_ENABLE : 0;
  return adopt(next->clCreateCommandQueue(context, handle, flags | added, code), device,
               {(flags & CL_QUEUE_PROFILING_ENABLE) != 0});
}

cl_command_queue CL_API_CALL create_queue_with_properties(cl_context context, cl_device_id handle,
                                                          const cl_queue_properties* given,
                                                          cl_int* code) try {
  QueueRequest request;
  std::vector<cl_queue_properties> changed{CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE};
  for (const cl_queue_properties* pair = given; pair != nullptr && pair[0] != 0; pair += 2) {
    request.properties.insert(request.properties.end(), pair, pair + 2);
    if (pair[0] == CL_QUEUE_PROPERTIES) {
      changed[1] |= pair[1];
      request.profiles = (pair[1] & CL_QUEUE_PROFILING_ENABLE) != 0;
    } else {
      changed.insert(changed.end(), pair, pair + 2);
    }
  }
  if (given != nullptr) request.properties.push_back(0);
  changed.push_back(0);
  // The host queues nothing on a device's own queue.
  Device* const device = (changed[1] & CL_QUEUE_ON_DEVICE) == 0 ? device_for(handle) : nullptr;
  return adopt(next->clCreateCommandQueueWithProperties(context, handle,
                                                        device != nullptr ? changed.data() : given, code),
               device, std::move(request));
} catch (const std::bad_alloc&) {
  return next->clCreateCommandQueueWithProperties(context, handle, given, code);
}

cl_int CL_API_CALL retain_queue(cl_command_queue queue) {
  const cl_int code = next->clRetainCommandQueue(queue);
  if (code == CL_SUCCESS) count_queue_reference(queue, 1);
  return code;
}

cl_int CL_API_CALL release_queue(cl_command_queue queue) {
  count_queue_reference(queue, -1);
  if (!request_of(queue)) report_finished_commands();
  return next->clReleaseCommandQueue(queue);
}

cl_int CL_API_CALL release_context(cl_context context) {
  report_finished_commands();
  return next->clReleaseContext(context);
}

cl_int CL_API_CALL queue_info(cl_command_queue queue, cl_command_queue_info what, size_t size, void* value,
                              size_t* needed) {
  const bool asks_properties = what == CL_QUEUE_PROPERTIES || what == CL_QUEUE_PROPERTIES_ARRAY;
  const std::optional<QueueRequest> request = asks_properties ? request_of(queue) : std::nullopt;
  if (request && what == CL_QUEUE_PROPERTIES_ARRAY &&
      next->clGetCommandQueueInfo(queue, what, 0, nullptr, nullptr) == CL_SUCCESS) {
    const size_t bytes = request->properties.size() * sizeof(cl_queue_properties);
    if (value != nullptr && size < bytes) return CL_INVALID_VALUE;
    if (value != nullptr && bytes > 0) std::memcpy(value, request->properties.data(), bytes);
    if (needed != nullptr) *needed = bytes;
    return CL_SUCCESS;
  }
  const cl_int code = next->clGetCommandQueueInfo(queue, what, size, value, needed);
  if (code == CL_SUCCESS && request && !request->profiles && value != nullptr) {
    *static_cast<cl_command_queue_properties*>(value) &=
        ~cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE};
  }
  return code;
}

cl_int CL_API_CALL profiling_info(cl_event event, cl_profiling_info what, size_t size, void* value,
                                  size_t* needed) {
  cl_command_queue queue = nullptr;
  next->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, nullptr);
  const std::optional<QueueRequest> request = request_of(queue);
  return request && !request->profiles ? CL_PROFILING_INFO_NOT_AVAILABLE
                                       : next->clGetEventProfilingInfo(event, what, size, value, needed);
}

// ---- Commands ----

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

// Stands in for the clEnqueue function at `kEntry`. Each takes a queue first and one cl_event* later.
// `describe` is given the arguments after the queue.
template <auto kEntry, typename Describe, typename Result, typename... Arguments>
void hook_enqueue(Result(CL_API_CALL*& entry)(cl_command_queue, Arguments...), const char* call_name,
                  Describe /*describe*/) {
  static const char* const name = call_name;
  if (next->*kEntry == nullptr) return;
  entry = [](cl_command_queue queue, Arguments... arguments) -> Result {
    const Scope call = is_in_charge() ? Scope(Kind::runtime, name) : Scope();
    const std::optional<Stream> stream = recorded_stream(queue);
    if (!stream) return (next->*kEntry)(queue, arguments...);

    const Work work = Describe()(arguments...);
    if (work.blocks) opscope_report_wait();
    std::tuple<Arguments...> changed(arguments...);
    Command command{nullptr,        work.name,       work.task_class, work.bytes,
                    stream->number, report_launch(), now_ns()};
    cl_event* const wanted = std::exchange(std::get<cl_event*>(changed), &command.event);
    const Result result = std::apply([&](auto... all) { return (next->*kEntry)(queue, all...); }, changed);
    command.after_ns = now_ns();
    if (command.event == nullptr) return result;
    if (wanted != nullptr) next->clRetainEvent(*wanted = command.event);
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
    Scope call = is_in_charge() ? Scope(kKind, name) : Scope();
    if (kKind == Kind::runtime && is_in_charge()) opscope_report_wait();
    const Result result = (next->*kEntry)(arguments...);
    call.end();
    if (kKind == Kind::runtime) report_finished_commands();
    return result;
  };
}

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

}  // namespace
}  // namespace opscope::opencl

extern "C" __attribute__((visibility("default"))) cl_int CL_API_CALL clGetLayerInfo(
    cl_layer_info param_name, size_t param_value_size, void* param_value, size_t* param_value_size_ret) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name != CL_LAYER_API_VERSION || (param_value != nullptr && param_value_size < sizeof version))
    return CL_INVALID_VALUE;
  if (param_value != nullptr) std::memcpy(param_value, &version, sizeof version);
  if (param_value_size_ret != nullptr) *param_value_size_ret = sizeof version;
  return CL_SUCCESS;
}

extern "C" __attribute__((visibility("default"))) cl_int CL_API_CALL
clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch, cl_uint* num_entries_ret,
            const cl_icd_dispatch** layer_dispatch_ret) {
  using namespace opscope::opencl;
  // The loader's table may be shorter or longer than the one that this was compiled with.
  static cl_icd_dispatch below;
  static cl_icd_dispatch table;
  if (target_dispatch == nullptr || num_entries_ret == nullptr || layer_dispatch_ret == nullptr)
    return CL_INVALID_VALUE;
  // Named twice, it would be below itself.
  if (next != nullptr) return CL_INVALID_OPERATION;
  const size_t entries = std::min<size_t>(num_entries, sizeof table / sizeof(void*));
  std::memcpy(&below, target_dispatch, entries * sizeof(void*));
  next = &below;
  table = below;
  table.clCreateCommandQueue = create_queue;
  if (below.clCreateCommandQueueWithProperties != nullptr)
    table.clCreateCommandQueueWithProperties = create_queue_with_properties;
  table.clRetainCommandQueue = retain_queue;
  table.clReleaseCommandQueue = release_queue;
  table.clReleaseContext = release_context;
  table.clGetCommandQueueInfo = queue_info;
  table.clGetEventProfilingInfo = profiling_info;
  hook_commands(table);
  *num_entries_ret = static_cast<cl_uint>(entries);
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}
