#pragma once

#include <string>

#include "import/chrome/event.hpp"
#include "model/builder.hpp"
#include "model/strings.hpp"

namespace opscope::chrome {

// Reads "Input Dims" and "Input type". A trace repeats a few hundred of them, so each is worked out once.
class KinetoShapes {
 public:
  StringId shape(JsonValue dimensions, JsonValue types, StringPool& strings);

 private:
  StringPool keys_;
  Column<StringId, StringId> shapes_ = Column<StringId, StringId>(1);  // by key
  std::string key_;
};

// The size of an operator's first input, or kUnknown.
int64_t first_input_bytes(JsonValue dimensions, JsonValue types);

// The inputs of a convolution that are no tensors, as the arguments that opscope's own adapter records.
void add_convolution_arguments(const Event& event, ScopeId scope, TablesBuilder& builder);
void add_attention_arguments(const Event& event, ScopeId scope, TablesBuilder& builder);

}  // namespace opscope::chrome
