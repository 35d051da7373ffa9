#pragma once

#include <map>
#include <string>

#include "model/tables.hpp"

// The arithmetic and the memory traffic of PyTorch's operators, from their shapes. docs/roofline.md has the
// formulas.
namespace opscope {

enum class Formula : uint8_t {
  none,
  // The work of matrix units:
  product,
  product_with_sum,
  convolution,
  convolution_backward,
  attention,
  attention_backward,
  // The rest:
  norm,
  norm_backward,
  softmax,
  softmax_backward,
  reduction,
  copy,
  fill,
  unary,
  binary,
  comparison,
  ternary,
  join
};

Formula formula_of(std::string_view operator_name);
inline bool is_matrix_work(Formula formula) { return formula != Formula::none && formula < Formula::norm; }

// An operator's arguments that are no tensors, as text.
using OperatorSettings = std::map<std::string_view, std::string_view>;
// Of the scopes whose names have a formula in `formulas`.
std::map<ScopeId, OperatorSettings> settings_by_scope(const Tables& tables,
                                                      const Column<StringId, Formula>& formulas);

// All 0 where the shape does not tell.
struct OperatorWork {
  double flops = 0;
  double dense_flops = 0;         // of the matrix products alone, with nothing taken off for a mask
  double bytes = 0;               // each tensor once; 0 where an element type is unknown
  std::string_view element_type;  // that it computes in
  bool is_misaligned = false;     // a matrix's rows are no multiple of 16 bytes
};

OperatorWork estimate_work(Formula formula, std::string_view shape, const OperatorSettings& settings);

}  // namespace opscope
