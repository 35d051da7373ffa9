// Feeds every PyTorch operator to the recorder. It is compiled on the user's machine, against the user's
// PyTorch, and with NDEBUG, on which the layout of RecordFunction depends.

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <array>
#include <string>
#include <utility>

#include "named_range.hpp"

namespace opscope::pytorch {
namespace {

constexpr size_t kMostInputs = 64;
constexpr size_t kMostListedTensors = 8 * size_t{OPSCOPE_LIST_LIMIT};
constexpr auto kScalarTypes = static_cast<size_t>(c10::ScalarType::NumOptions);

std::string numpy_name(c10::ScalarType type) {
  std::string name = c10::toString(type);
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const std::pair<const char*, const char*> renamed[] = {{"byte", "uint8"},
                                                         {"char", "int8"},
                                                         {"short", "int16"},
                                                         {"int", "int32"},
                                                         {"long", "int64"},
                                                         {"half", "float16"},
                                                         {"float", "float32"},
                                                         {"double", "float64"},
                                                         {"complexhalf", "complex32"},
                                                         {"complexfloat", "complex64"},
                                                         {"complexdouble", "complex128"}};
  for (const auto& [from, to] : renamed) {
    if (name == from) return to;
  }
  return name;
}

using ElementTypes = std::array<std::string, kScalarTypes>;

const ElementTypes* name_element_types() {
  auto* const names = new ElementTypes;
  for (size_t type = 0; type < kScalarTypes; ++type)
    (*names)[type] = numpy_name(static_cast<c10::ScalarType>(type));
  return names;
}

// Never freed: callbacks go on arriving while the process exits.
const ElementTypes* element_types = nullptr;
at::CallbackHandle attached = 0;

// Nested and symbolic tensors have no sizes to ask for, and asking throws.
bool describe(const c10::IValue& value, opscope_tensor& tensor) {
  const c10::TensorImpl* impl = value.unsafeToTensorImpl();
  if (impl == c10::UndefinedTensorImpl::singleton() || !impl->dtype().isScalarType()) return false;
  static constexpr int64_t kUnknownSize = -1;
  const bool sized = !impl->has_symbolic_sizes_strides() && !impl->is_nested();
  const c10::IntArrayRef sizes = sized ? impl->sizes() : c10::IntArrayRef(&kUnknownSize, 1);
  tensor = {(*element_types)[static_cast<size_t>(impl->dtype().toScalarType())].c_str(), sizes.data(),
            sizes.size()};
  return true;
}

// An operator's tensor inputs. The arrays are left uninitialised, as most operators use two or three entries.
class Inputs {
 public:
  explicit Inputs(const at::RecordFunction& function) {
    try {
      for (const c10::IValue& value : function.inputs()) {
        if (count_ == kMostInputs) break;
        if (value.isTensor()) {
          add_tensor(value);
        } else if (value.isList() && value.isTensorList()) {
          add_list(value.toListRef());
        }
      }
    } catch (const std::exception&) {
      // A tensor type that refuses its sizes. The operator is recorded with the inputs before it.
    }
  }

  const opscope_arg* data() const { return args_; }
  size_t size() const { return count_; }

 private:
  void add_tensor(const c10::IValue& value) {
    opscope_arg& arg = args_[count_];
    arg.type = OPSCOPE_ARG_TENSOR;
    if (describe(value, arg.value.tensor)) ++count_;
  }

  void add_list(c10::ArrayRef<c10::IValue> list) {
    const size_t wanted = std::min<size_t>(list.size(), OPSCOPE_LIST_LIMIT);
    opscope_tensor* const items =
        listed_count_ + wanted <= kMostListedTensors ? listed_ + listed_count_ : nullptr;
    for (size_t at = 0; items != nullptr && at < wanted; ++at, ++listed_count_) {
      if (!list[at].isTensor() || !describe(list[at], items[at])) items[at] = {};
    }
    opscope_arg& arg = args_[count_++];
    arg.type = OPSCOPE_ARG_TENSOR_LIST;
    arg.value.tensor_list = {items, list.size()};
  }

  size_t count_ = 0;
  size_t listed_count_ = 0;
  opscope_arg args_[kMostInputs];
  opscope_tensor listed_[kMostListedTensors];
};

struct OpenOperator final : at::ObserverContext {
  opscope_scope scope{0};
  opscope_async async{0};
  bool is_optimizer_step = false;
};

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& function) {
  if (opscope_is_recording() == 0) return nullptr;
  const std::string_view name = function.name();
  auto open = std::make_unique<OpenOperator>();
  opscope_kind kind = OPSCOPE_KIND_OP;
  if (function.scope() == at::RecordScope::USER_SCOPE) {
    kind = kind_of_range(name);
    open->is_optimizer_step = is_optimizer_step(name);
    if (open->is_optimizer_step) enter_optimizer_step();
  }
  if (opscope_is_recording_kind(kind) == 0) return open;
  const Inputs inputs(function);
  if (function.isAsync()) {
    open->async = opscope_async_begin(kind, name.data(), name.size(), inputs.data(), inputs.size());
  } else {
    open->scope = opscope_begin(kind, name.data(), name.size(), inputs.data(), inputs.size());
  }
  return open;
}

void on_end(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  if (context == nullptr) return;
  const auto* open = static_cast<const OpenOperator*>(context);
  opscope_end(open->scope);
  if (open->async.id != 0) opscope_async_end(open->async);
  if (open->is_optimizer_step) leave_optimizer_step();
}

}  // namespace
}  // namespace opscope::pytorch

// Call it after libtorch is loaded. Gives 0 on success.
extern "C" __attribute__((visibility("default"))) int opscope_torch_attach() {
  using namespace opscope::pytorch;
  try {
    if (attached != 0) return 0;
    if (element_types == nullptr) element_types = name_element_types();
    // Where operators are switched off, PyTorch is spared the cost of reporting them.
    const bool operators = opscope_is_recording_kind(OPSCOPE_KIND_OP) != 0;
    auto callback = at::RecordFunctionCallback(on_begin, on_end).needsInputs(true);
    attached = at::addGlobalCallback(operators ? callback : callback.scopes({at::RecordScope::USER_SCOPE}));
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}

// Operators that are open go on to their ends.
extern "C" __attribute__((visibility("default"))) void opscope_torch_detach() {
  using namespace opscope::pytorch;
  if (attached != 0) at::removeCallback(std::exchange(attached, 0));
}
