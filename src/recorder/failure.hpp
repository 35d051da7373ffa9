#pragma once

#include <opscope/opscope.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"

namespace opscope::recorder {

// What a function of the C interface turns into its status and its message.
class Failure : public Error {
 public:
  Failure(opscope_status status, const std::string& message) : Error(message), status_(status) {}
  opscope_status status() const { return status_; }

 private:
  opscope_status status_;
};

[[noreturn]] inline void refuse_argument(const std::string& message) {
  throw Failure(OPSCOPE_ERROR_INVALID_ARGUMENT, message);
}

template <typename Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) refuse_argument(concat("`", name, "` is null"));
  return *pointer;
}

// `least_bytes` is the struct's size in the first release. A field that is added later is read only where the
// caller's struct_size covers it.
template <typename Struct>
const Struct& sized(const Struct* pointer, size_t least_bytes, const char* type) {
  if (pointer == nullptr) refuse_argument(concat("the ", type, " is null"));
  if (pointer->struct_size < least_bytes) refuse_argument(concat("set struct_size to sizeof(", type, ")"));
  return *pointer;
}

// A copy in which the fields that the caller does not know are zero.
template <typename Struct>
Struct widened(const Struct& given) {
  Struct whole{};
  std::memcpy(&whole, &given, std::min(given.struct_size, sizeof whole));
  whole.struct_size = sizeof whole;
  return whole;
}

#define OPSCOPE_SIZED(pointer, type, last_field)                                                             \
  ::opscope::recorder::sized<type>(pointer, offsetof(type, last_field) + sizeof(decltype(type::last_field)), \
                                   #type)

inline std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace opscope::recorder
