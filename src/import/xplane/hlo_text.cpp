#include "import/xplane/hlo_text.hpp"

#include <vector>

#include "base/text.hpp"
#include "import/text_match.hpp"
#include "model/element_type.hpp"
#include "model/shape_text.hpp"
#include "model/tables.hpp"

namespace opscope::xplane {
namespace {

constexpr size_t kNone = std::string_view::npos;

// The place of the first `wanted` that no bracket encloses.
size_t find_outside_brackets(std::string_view text, char wanted) {
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == wanted && depth == 0) return at;
    depth += (c == '(' || c == '{' || c == '[') - (c == ')' || c == '}' || c == ']');
  }
  return kNone;
}

}  // namespace

Tensors parse_tensors(std::string_view text) {
  ShapeText shape;
  int64_t total_bytes = 0;
  for (size_t open = text.find('['); open != kNone; open = text.find('[')) {
    const size_t close = text.find(']', open);
    if (close == kNone) break;
    const std::string_view before = text.substr(0, open);
    const std::string_view type = element_type_name(before.substr(before.find_last_of(" (;,/") + 1));
    const std::vector<int64_t> dimensions = parse_sizes(text.substr(open + 1, close - open - 1));
    shape.tensor(type, dimensions);
    const int64_t bytes = tensor_bytes(type, dimensions);
    if (bytes == kUnknown || total_bytes == kUnknown ||
        __builtin_add_overflow(total_bytes, bytes, &total_bytes)) {
      total_bytes = kUnknown;
    }
    text.remove_prefix(close + 1);
  }
  return {std::string(shape.text()), shape.text().empty() ? kUnknown : total_bytes};
}

Instruction parse_instruction(std::string_view text) {
  if (text.starts_with('%')) text.remove_prefix(1);
  const size_t equals = text.find(" = ");
  Instruction instruction{.name = text.substr(0, equals)};
  instruction.opcode = instruction.name.substr(0, instruction.name.find('.'));
  if (equals == kNone) return instruction;
  text.remove_prefix(equals + 3);
  const size_t result_end = find_outside_brackets(text, ' ');
  const size_t open = text.find('(', result_end);
  if (open == kNone) return instruction;
  instruction.opcode = trim(text.substr(result_end, open - result_end));
  text.remove_prefix(open + 1);
  instruction.operands = text.substr(0, find_outside_brackets(text, ')'));
  return instruction;
}

bool is_collective(std::string_view name) {
  // JAX names an instruction after its own primitive, such as psum.
  return starts_with_any(name, {"all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-",
                                "ragged-all-to-all", "async-collective", "all_gather", "all_to_all",
                                "reduce_scatter", "psum", "pmax", "pmin", "ppermute"});
}

}  // namespace opscope::xplane
