#pragma once

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <opscope/opscope.h>

#include <algorithm>
#include <array>
#include <string>

#include "site_cache.hpp"

// An operator's tensor inputs, as the recorder's arguments and as a fingerprint. The fingerprint covers all
// that the arguments hold. Both may throw, for a tensor type that refuses its sizes.
namespace opscope::pytorch {

using ElementTypes = std::array<std::string, static_cast<size_t>(c10::ScalarType::NumOptions)>;

inline std::string numpy_name(c10::ScalarType type) {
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

inline const ElementTypes& element_types() {
  // Never freed: callbacks go on arriving while the process exits.
  static const ElementTypes* const types = [] {
    auto* const names = new ElementTypes;
    for (size_t at = 0; at < names->size(); ++at) (*names)[at] = numpy_name(static_cast<c10::ScalarType>(at));
    return names;
  }();
  return *types;
}

struct TensorShape {
  size_t element_type;
  c10::IntArrayRef sizes;
};

// Nested and symbolic tensors have no sizes to ask for, and asking throws. Asking a subclass would run the
// program's Python, so the sizes are those that are stored.
inline bool shape_of(const c10::IValue& value, TensorShape& shape) {
  if (!value.isTensor()) return false;
  const c10::TensorImpl* impl = value.unsafeToTensorImpl();
  if (impl == c10::UndefinedTensorImpl::singleton() || !impl->dtype().isScalarType()) return false;
  static constexpr int64_t kUnknownSize = -1;
  const bool sized = !impl->has_symbolic_sizes_strides() && !impl->is_nested();
  shape = {static_cast<size_t>(c10::typeMetaToScalarType(impl->dtype())),
           sized ? impl->sizes_default() : c10::IntArrayRef(&kUnknownSize, 1)};
  return true;
}

// Most lists are of sizes, and their first item tells so without a call into PyTorch.
inline bool is_tensor_list(const c10::IValue& value) {
  if (!value.isList()) return false;
  const c10::ArrayRef<c10::IValue> items = value.toListRef();
  return !items.empty() && items[0].isTensor();
}

inline c10::ArrayRef<c10::IValue> head_of(c10::ArrayRef<c10::IValue> list) {
  return list.slice(0, std::min<size_t>(list.size(), OPSCOPE_LIST_LIMIT));
}

inline void add_inputs(Fingerprint& print, const at::RecordFunction& function) {
  const auto add_tensor = [&](const c10::IValue& value) {
    TensorShape shape;
    if (!shape_of(value, shape)) return false;
    print.add_sizes(shape.sizes.data(), shape.sizes.size(), shape.element_type << 2 | 1);
    return true;
  };
  for (const c10::IValue& value : function.inputs()) {
    if (add_tensor(value) || !is_tensor_list(value)) continue;
    print.add(value.toListRef().size() << 2 | 2);
    for (const c10::IValue& item : head_of(value.toListRef())) {
      if (!add_tensor(item)) print.add(3);
    }
  }
}

// The arrays are left uninitialised, as most operators use two or three entries.
class Inputs {
 public:
  // Keeps the inputs that came before one that throws.
  void read(const at::RecordFunction& function) {
    for (const c10::IValue& value : function.inputs()) {
      if (count_ == kMostInputs) break;
      opscope_arg& arg = args_[count_];
      arg.type = OPSCOPE_ARG_TENSOR;
      if (describe(value, arg.value.tensor)) {
        ++count_;
      } else if (is_tensor_list(value)) {
        add_list(value.toListRef());
      }
    }
  }

  // A convolution's FLOPs cannot be told from its tensors alone. The texts are as torch.profiler's.
  void read_convolution(const at::RecordFunction& function, bool is_backward) {
    static constexpr const char* kKeys[] = {"stride", "padding", "dilation",   "transposed",
                                            nullptr,  nullptr,   "output_mask"};
    const c10::ArrayRef<const c10::IValue> values = function.inputs();
    for (size_t at = 0, first = is_backward ? 4 : 3;
         at < std::size(kKeys) && first + at < values.size() && count_ < kMostInputs; ++at) {
      if (kKeys[at] == nullptr) continue;
      std::string& text = texts_[at] = setting_text(values[first + at]);
      args_[count_] = {kKeys[at], OPSCOPE_ARG_TEXT, {}};
      args_[count_++].value.text = {text.data(), text.size()};
    }
  }

  // In all forms of attention, the first flag after the chance of dropout says whether it is causal.
  void read_attention(const at::RecordFunction& function) {
    const c10::ArrayRef<const c10::IValue> values = function.inputs();
    const auto* const dropout =
        std::find_if(values.begin(), values.end(), [](const auto& value) { return value.isDouble(); });
    const auto* const flag =
        std::find_if(dropout, values.end(), [](const auto& value) { return value.isBool(); });
    if (flag == values.end() || !flag->toBool() || count_ == kMostInputs) return;
    args_[count_] = {"is_causal", OPSCOPE_ARG_TEXT, {}};
    args_[count_++].value.text = {"True", 4};
  }

  void add_integer(const char* key, int64_t value) {
    if (count_ == kMostInputs) return;
    args_[count_] = {key, OPSCOPE_ARG_INTEGER, {}};
    args_[count_++].value.integer = value;
  }

  const opscope_arg* data() const { return args_; }
  size_t size() const { return count_; }

 private:
  static constexpr size_t kMostInputs = 64;
  static constexpr size_t kMostListedTensors = 8 * size_t{OPSCOPE_LIST_LIMIT};

  static std::string setting_text(const c10::IValue& value) {
    const auto scalar = [](const c10::IValue& item) {
      return item.isBool()  ? (item.toBool() ? "True" : "False")
             : item.isInt() ? std::to_string(item.toInt())
                            : "?";
    };
    if (!value.isList()) return scalar(value);
    std::string text;
    for (const c10::IValue& item : value.toListRef()) text += (text.empty() ? "" : ", ") + scalar(item);
    return "[" + text + "]";
  }

  static bool describe(const c10::IValue& value, opscope_tensor& tensor) {
    TensorShape shape;
    if (!shape_of(value, shape)) return false;
    tensor = {element_types()[shape.element_type].c_str(), shape.sizes.data(), shape.sizes.size()};
    return true;
  }

  void add_list(c10::ArrayRef<c10::IValue> list) {
    const size_t wanted = head_of(list).size();
    opscope_tensor* const items =
        listed_count_ + wanted <= kMostListedTensors ? listed_ + listed_count_ : nullptr;
    for (size_t at = 0; items != nullptr && at < wanted; ++at, ++listed_count_) {
      if (!describe(list[at], items[at])) items[at] = {};
    }
    opscope_arg& arg = args_[count_++];
    arg.type = OPSCOPE_ARG_TENSOR_LIST;
    arg.value.tensor_list = {items, list.size()};
  }

  size_t count_ = 0;
  size_t listed_count_ = 0;
  opscope_arg args_[kMostInputs];
  opscope_tensor listed_[kMostListedTensors];
  std::string texts_[7];
};

}  // namespace opscope::pytorch
