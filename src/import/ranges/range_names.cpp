#include "import/ranges/range_names.hpp"

#include "import/text_match.hpp"
#include "model/element_type.hpp"
#include "model/shape_text.hpp"

namespace opscope {
namespace {

// PyTorch gives its operators and record_function's ranges the same suffix.
bool is_operator_range(std::string_view name, std::string_view suffix) {
  if (starts_with_any(name, {"aten::", "autograd::engine::"})) return true;
  if (suffix.empty() || name.find_first_of(".#/ ") != std::string_view::npos) return false;
  return contains_any(name, {"::", "Backward"}) || contains(suffix, "seq = ") || name == "record_param_comms";
}

ScopeKind kind_of_range(std::string_view name, std::string_view suffix) {
  if (is_operator_range(name, suffix)) return ScopeKind::op;
  if (starts_with_any(name, {"enumerate(DataLoader)", "enumerate(DataPipe)"})) return ScopeKind::data;
  if (starts_with_any(name, {"nccl", "gloo:", "ucc:", "mpi:", "MPI_"})) return ScopeKind::communication;
  return name.ends_with("(dynamo_timed)") ? ScopeKind::compile : ScopeKind::user;
}

// An input that is no tensor is an empty list.
StringId shape_in_suffix(std::string_view suffix, TablesBuilder& builder) {
  constexpr std::string_view kMark = "sizes = [";
  const size_t mark = suffix.find(kMark);
  if (mark == std::string_view::npos) return StringId::empty;
  ShapeText shape;
  size_t open = 0;
  for (size_t at = mark + kMark.size(), depth = 1; at < suffix.size() && depth > 0; ++at) {
    if (suffix[at] == '[') {
      ++depth;
      open = at + 1;
    } else if (suffix[at] == ']') {
      --depth;
      if (open != 0 && open < at) shape.tensor("", parse_sizes(suffix.substr(open, at - open)));
      open = 0;
    }
  }
  return builder.intern(shape.text());
}

}  // namespace

std::string_view without_torch_suffix(std::string_view name) {
  for (size_t at = name.find(','); at != std::string_view::npos; at = name.find(',', at + 1)) {
    if (starts_with_any(name.substr(at), {", op_id = ", ", seq = ", ", sizes = ", ", stashed seq = "}))
      return name.substr(0, at);
  }
  return name;
}

ScopeRow range_named(std::string_view name, TablesBuilder& builder) {
  const std::string_view bare = without_torch_suffix(name);
  const std::string_view suffix = name.substr(bare.size());
  return {.name = builder.intern(bare.empty() ? "(unnamed range)" : bare),
          .kind = kind_of_range(bare, suffix),
          .shape = shape_in_suffix(suffix, builder)};
}

}  // namespace opscope
