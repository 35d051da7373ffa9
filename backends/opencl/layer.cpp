// An OpenCL loader layer: the loader sends it the program's calls when OPENCL_LAYERS names it. Each call is
// passed on with the same result, and queues are made to time their commands without the program seeing it.

#include <CL/cl_layer.h>

#include <cstring>

#include "command_hooks.hpp"
#include "extension_hooks.hpp"
#include "queues.hpp"

namespace opscope::opencl {
namespace {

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
  hook_extensions(table);
  *num_entries_ret = static_cast<cl_uint>(entries);
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}
