#include "import/chrome/kineto_shapes.hpp"

#include "import/chrome/tensors.hpp"
#include "model/shape_text.hpp"
#include "model/tables.hpp"

namespace opscope::chrome {
namespace {

std::vector<JsonValue> elements_of(JsonValue array) {
  std::vector<JsonValue> elements;
  array.for_each_element([&](JsonValue element) { elements.push_back(element); });
  return elements;
}

// Until 2022 a plain number had the type "Int", "Double" or "Bool". A tensor's is a C++ type.
bool is_tensor_type(std::string_view type) {
  return type.starts_with("c10::") || (!type.empty() && type.front() >= 'a' && type.front() <= 'z');
}

void add_input(JsonValue dimensions, std::string_view type, ShapeText& text) {
  const std::vector<JsonValue> parts = elements_of(dimensions);
  if (!parts.empty() && parts.front().is_array()) {
    text.begin_list();
    for (const JsonValue tensor : parts) text.tensor("", read_dimensions(tensor));
    text.end_list();
  } else if (is_tensor_type(type)) {
    text.tensor(element_name(type), read_dimensions(dimensions));
  } else if (!parts.empty()) {
    text.tensor("", read_dimensions(dimensions));
  }
}

}  // namespace

StringId KinetoShapes::shape(JsonValue dimensions, JsonValue types, StringPool& strings) {
  if (!dimensions.is_array()) return StringId::empty;
  const StringId key = keys_.intern(key_.assign(dimensions.json()).append(types.json()));
  if (index_of(key) < shapes_.size()) return shapes_[key];

  const std::vector<JsonValue> inputs = elements_of(dimensions);
  std::vector<JsonValue> input_types = elements_of(types);
  input_types.resize(inputs.size());
  ShapeText text;
  for (size_t at = 0; at < inputs.size(); ++at) add_input(inputs[at], input_types[at].bare(), text);
  return shapes_[shapes_.add(strings.intern(text.text()))];
}

int64_t first_input_bytes(JsonValue dimensions, JsonValue types) {
  const std::vector<JsonValue> inputs = elements_of(dimensions);
  const std::vector<JsonValue> input_types = elements_of(types);
  if (inputs.empty() || input_types.empty()) return kUnknown;
  return tensor_bytes(input_types.front().bare(), read_dimensions(inputs.front()));
}

void add_convolution_arguments(const Event& event, ScopeId scope, TablesBuilder& builder) {
  static constexpr std::string_view kKeys[] = {"stride", "padding", "dilation",   "transposed",
                                               "",       "",        "output_mask"};
  const bool is_backward = event.name == "aten::convolution_backward";
  if (!is_backward && event.name != "aten::convolution") return;
  // They follow the tensors, and in the backward operator the bias's sizes.
  size_t at = is_backward ? -4 : -3;
  event.arg("Concrete Inputs").for_each_element([&](JsonValue value) {
    const std::string_view key = at < std::size(kKeys) ? kKeys[at] : "";
    ++at;
    if (key.empty()) return;
    builder.tables().arguments.push_back(
        {scope, builder.intern(key), Argument::Type::text, builder.intern(value.text())});
  });
}

void add_attention_arguments(const Event& event, ScopeId scope, TablesBuilder& builder) {
  // In all its forms, the first flag after the chance of dropout says so.
  bool follows_dropout = false, is_told = false;
  event.arg("Concrete Inputs").for_each_element([&](JsonValue value) {
    const std::string_view text = value.bare();
    follows_dropout = follows_dropout || text.find('.') != std::string_view::npos;
    if (!follows_dropout || (text != "True" && text != "False") || std::exchange(is_told, true) ||
        text == "False")
      return;
    builder.tables().arguments.push_back(
        {scope, builder.intern("is_causal"), Argument::Type::text, builder.intern(text)});
  });
}

}  // namespace opscope::chrome
