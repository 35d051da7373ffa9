#include "model/element_type.hpp"

#include <unordered_map>

#include "base/text.hpp"
#include "model/tables.hpp"

namespace opscope {
namespace {

struct ElementType {
  std::string_view name;
  int64_t bits;
  std::string_view other_spellings;  // in lower case, with `|` between
};

constexpr ElementType kElementTypes[] = {
    {"bool", 8, "pred"},
    {"int4", 4, "s4"},
    {"int8", 8, "s8|char|signed char"},
    {"int16", 16, "s16|short|short int"},
    {"int32", 32, "s32|int"},
    {"int64", 64, "s64|long|long int|long long|long long int"},
    {"uint4", 4, "u4"},
    {"uint8", 8, "u8|byte|unsigned char"},
    {"uint16", 16, "u16|short unsigned int"},
    {"uint32", 32, "u32|unsigned int"},
    {"uint64", 64, "u64|long unsigned int"},
    {"float4_e2m1fn", 4, "f4e2m1fn|float4_e2m1"},
    {"float8_e4m3fn", 8, "f8e4m3fn|fp8e4m3"},
    {"float8_e4m3fnuz", 8, "f8e4m3fnuz"},
    {"float8_e5m2", 8, "f8e5m2|fp8e5m2"},
    {"float8_e5m2fnuz", 8, "f8e5m2fnuz"},
    {"float8_e8m0fnu", 8, "f8e8m0fnu|float8_e8m0"},
    {"hifloat8", 8, "hif8"},
    {"bfloat16", 16, "bf16|bfp16"},
    {"float16", 16, "f16|fp16|half"},
    {"float32", 32, "f32|fp32|float"},
    {"float64", 64, "f64|fp64|double"},
    {"complex64", 64, "c64|complex<float>"},
    {"complex128", 128, "c128|complex<double>"},
};

const ElementType* find_element_type(std::string_view spelling) {
  static const auto kBySpelling = [] {
    std::unordered_map<std::string_view, const ElementType*> types;
    for (const ElementType& type : kElementTypes) {
      types[type.name] = &type;
      for (const std::string_view other : split(type.other_spellings, '|')) types[other] = &type;
    }
    return types;
  }();
  const std::string lower = to_lower(trim(spelling));
  std::string_view bare = lower;
  for (const std::string_view prefix : {"dt_", "number_type_", "knumbertype", "c10::"}) {
    if (bare.starts_with(prefix)) bare.remove_prefix(prefix.size());
  }
  const auto found = kBySpelling.find(bare);
  return found == kBySpelling.end() ? nullptr : found->second;
}

}  // namespace

std::string_view element_type_name(std::string_view spelling) {
  const ElementType* type = find_element_type(spelling);
  return type == nullptr ? std::string_view() : type->name;
}

std::vector<int64_t> parse_sizes(std::string_view list) {
  std::vector<int64_t> sizes;
  if (list.empty()) return sizes;
  for (const std::string_view size : split(list, ','))
    sizes.push_back(parse_integer(trim(size)).value_or(kUnknown));
  return sizes;
}

int64_t tensor_bytes(std::string_view element_type, std::span<const int64_t> dimensions) {
  const ElementType* type = find_element_type(element_type);
  if (type == nullptr) return kUnknown;
  int64_t bits = type->bits;
  for (const int64_t size : dimensions) {
    if (size < 0 || __builtin_mul_overflow(bits, size, &bits)) return kUnknown;
  }
  return bits / 8 + (bits % 8 != 0);
}

}  // namespace opscope
