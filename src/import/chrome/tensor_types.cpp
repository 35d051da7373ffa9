#include "import/chrome/tensor_types.hpp"

#include <string>
#include <unordered_map>

#include "base/text.hpp"
#include "model/tables.hpp"

namespace opscope::chrome {
namespace {

struct Spellings {
  ElementType type;
  std::string_view others;  // C++, PyTorch's ScalarType, ONNX and Paddle; in lower case
};

constexpr Spellings kTypes[] = {
    {{"float32", 4}, "float,fp32"},
    {{"float64", 8}, "double,fp64"},
    {{"float16", 2}, "half,fp16,mlfloat16"},
    {{"bfloat16", 2}, "bf16"},
    {{"int64", 8}, "long,long int,long long,long long int,__int64"},
    {{"int32", 4}, "int"},
    {{"int16", 2}, "short,short int"},
    {{"int8", 1}, "char,signed char"},
    {{"uint64", 8}, "unsigned long,long unsigned int"},
    {{"uint32", 4}, "unsigned int"},
    {{"uint16", 2}, "unsigned short,short unsigned int"},
    {{"uint8", 1}, "byte,unsigned char"},
    {{"bool", 1}, ""},
    {{"complex64", 8}, "complex<float>,complexfloat"},
    {{"complex128", 16}, "complex<double>,complexdouble"},
    {{"float8_e4m3fn", 1}, "float8e4m3fn"},
    {{"float8_e4m3fnuz", 1}, "float8e4m3fnuz"},
    {{"float8_e5m2", 1}, "float8e5m2"},
    {{"float8_e5m2fnuz", 1}, "float8e5m2fnuz"},
    {{"float8_e8m0fnu", 1}, ""},
};

std::string_view without_namespace(std::string_view name) {
  return name.starts_with("c10::") ? name.substr(5) : name;
}

}  // namespace

const ElementType* find_element_type(std::string_view name) {
  static const auto by_spelling = [] {
    std::unordered_map<std::string_view, const ElementType*> map;
    for (const Spellings& row : kTypes) {
      map[row.type.name] = &row.type;
      for (const std::string_view other : split(row.others, ',')) map[other] = &row.type;
    }
    map.erase("");
    return map;
  }();
  const auto entry = by_spelling.find(to_lower(without_namespace(name)));
  return entry == by_spelling.end() ? nullptr : entry->second;
}

std::string_view element_name(std::string_view name) {
  const ElementType* const type = find_element_type(name);
  return type != nullptr ? type->name : without_namespace(name);
}

std::vector<int64_t> read_dimensions(JsonValue array) {
  std::vector<int64_t> dimensions;
  array.for_each_element([&](JsonValue size) { dimensions.push_back(size.integer().value_or(-1)); });
  return dimensions;
}

int64_t tensor_bytes(std::string_view type_name, const std::vector<int64_t>& dimensions) {
  const ElementType* const type = find_element_type(type_name);
  if (type == nullptr) return kUnknown;
  int64_t bytes = type->bytes;
  for (const int64_t size : dimensions) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return kUnknown;
  }
  return bytes;
}

}  // namespace opscope::chrome
