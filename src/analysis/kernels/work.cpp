#include "analysis/kernels/work.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/text.hpp"
#include "model/element_type.hpp"

namespace opscope {
namespace {

using Sizes = std::vector<double>;

// Operators that only call one of these, as `linear` and `relu` do, are left out. So is the underscore of a
// form that works in place.
constexpr std::pair<Formula, std::string_view> kOperators[] = {
    {Formula::product, "mm bmm mv dot _int_mm _scaled_mm"},
    {Formula::product_with_sum, "addmm _addmm_activation baddbmm addbmm addmv"},
    {Formula::convolution, "convolution"},
    {Formula::convolution_backward, "convolution_backward"},
    {Formula::norm,
     "native_layer_norm native_batch_norm native_group_norm cudnn_batch_norm miopen_batch_norm "
     "_fused_rms_norm "
     "_native_batch_norm_legit _native_batch_norm_legit_no_training _batch_norm_with_update"},
    {Formula::norm_backward,
     "native_layer_norm_backward native_batch_norm_backward native_group_norm_backward "
     "cudnn_batch_norm_backward "
     "miopen_batch_norm_backward _fused_rms_norm_backward batch_norm_backward"},
    {Formula::softmax, "_softmax _log_softmax"},
    {Formula::softmax_backward, "_softmax_backward_data _log_softmax_backward_data"},
    {Formula::reduction, "sum mean prod amax amin argmax argmin any all var std norm linalg_vector_norm"},
    {Formula::copy, "copy"},
    {Formula::fill, "fill"},
    {Formula::unary,
     "abs neg reciprocal sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh erf sigmoid silu gelu elu "
     "mish "
     "softplus leaky_relu hardtanh hardswish hardsigmoid clamp clamp_min clamp_max threshold floor ceil "
     "round sign "
     "bitwise_not logical_not nan_to_num"},
    {Formula::binary,
     "add sub mul div pow remainder maximum minimum lerp masked_fill bitwise_and bitwise_or "
     "threshold_backward "
     "sigmoid_backward tanh_backward silu_backward gelu_backward elu_backward leaky_relu_backward "
     "hardtanh_backward hardswish_backward native_dropout_backward"},
    {Formula::comparison, "eq ne lt le gt ge logical_and logical_or"},
    {Formula::ternary, "addcmul addcdiv where"},
    {Formula::join, "cat"}};

// "[2, 2]", or "[True, False]" as 1 and 0.
Sizes numbers_in(std::string_view list) {
  Sizes numbers;
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  for (const std::string_view part : split(list, ',')) {
    if (const std::string_view word = trim(part); !word.empty())
      numbers.push_back(word == "True" ? 1 : static_cast<double>(parse_integer(word).value_or(0)));
  }
  return numbers;
}

struct Operand {
  std::string_view type;
  Sizes sizes;
  double width = 0;  // of an element, in bytes; 0 if unknown

  double count(size_t from = 0) const {
    return std::accumulate(sizes.begin() + static_cast<ptrdiff_t>(std::min(from, sizes.size())), sizes.end(),
                           1.0, std::multiplies());
  }
  double bytes() const { return count() * width; }
};

using Operands = std::span<const Operand>;

// Nothing if a size is unknown.
std::vector<Operand> operands_in(std::string_view shape) {
  std::vector<Operand> operands;
  if (shape.find('-') != std::string_view::npos) return operands;
  for (size_t open = shape.find('['); open != std::string_view::npos; open = shape.find('[', open + 1)) {
    const size_t start = shape.find_last_of(" (", open) + 1;
    const std::string_view type = element_type_name(shape.substr(start, open - start));
    const auto width =
        static_cast<double>(std::max<int64_t>(tensor_bytes(type, std::array<int64_t, 1>{8}), 0)) / 8;
    operands.push_back({type, numbers_in(shape.substr(open + 1, shape.find(']', open) - open - 1)), width});
  }
  return operands;
}

double bytes_in(Operands operands) {
  double sum = 0;
  for (const Operand& operand : operands) sum += operand.bytes();
  return sum;
}

// One number may stand for all dimensions.
double setting(const OperatorSettings& settings, std::string_view key, size_t at, double otherwise) {
  const auto found = settings.find(key);
  const Sizes numbers = found != settings.end() ? numbers_in(found->second) : Sizes();
  return numbers.empty() ? otherwise : numbers[std::min(at, numbers.size() - 1)];
}

OperatorWork product_work(const Operand& left, const Operand& right, const Operand* addend) {
  const double depth = left.sizes.empty() ? 1 : left.sizes.back();
  const double columns = right.sizes.size() >= 2 ? right.sizes.back() : 1;
  if (depth == 0) return {};
  const double outputs = left.count() / depth * columns;
  const double dense = 2 * outputs * depth;
  const auto is_odd = [&](double size) { return size > 1 && std::fmod(size * left.width, 16) != 0; };
  return {dense + (addend != nullptr ? outputs : 0), dense,
          left.bytes() + right.bytes() + outputs * left.width + (addend != nullptr ? addend->bytes() : 0),
          left.type, is_odd(depth) || is_odd(columns)};
}

// Each weight is used once at each place of the output, or, transposed, of the input.
OperatorWork convolution_work(Operands tensors, const OperatorSettings& settings) {
  const Sizes &input = tensors[0].sizes, &weight = tensors[1].sizes;
  if (input.size() != weight.size() || input.size() < 3 || !settings.contains("stride")) return {};
  const bool is_transposed = setting(settings, "transposed", 0, 0) != 0;
  double places = input[0];
  for (size_t at = 2; at < input.size(); ++at) {
    const double reach = setting(settings, "dilation", at - 2, 1) * (weight[at] - 1) + 1;
    const double padding = 2 * setting(settings, "padding", at - 2, 0);
    const double stride = std::max(setting(settings, "stride", at - 2, 1), 1.0);
    places *= std::max(is_transposed ? (input[at] - 1) * stride + reach - padding
                                     : std::floor((input[at] + padding - reach) / stride) + 1,
                       0.0);
  }
  const double outputs = places * weight[is_transposed ? 1 : 0];
  const double dense = 2 * (is_transposed ? input[0] * tensors[0].count(2) : places) * tensors[1].count();
  return {dense + (tensors.size() > 2 ? outputs : 0), dense, bytes_in(tensors) + outputs * tensors[0].width,
          tensors[0].type};
}

// Each of the two gradients is a convolution of its own, which touches tensors of all three shapes.
OperatorWork convolution_backward_work(Operands tensors, const OperatorSettings& settings) {
  const Operand& side = tensors[setting(settings, "transposed", 0, 0) != 0 ? 1 : 0];
  if (side.sizes.size() < 3) return {};
  const double gradients = setting(settings, "output_mask", 0, 1) + setting(settings, "output_mask", 1, 1);
  const double dense = gradients * 2 * side.sizes[0] * side.count(2) * tensors[2].count();
  return {dense, dense, gradients * bytes_in(tensors.first(3)), side.type};
}

// The backward pass makes the scores again, and then two gradients of each product. Heads count as the
// query's, so grouped keys and values save only bytes.
OperatorWork attention_work(Operands tensors, const OperatorSettings& settings, bool is_backward) {
  const Sizes &query = tensors[0].sizes, &key = tensors[1].sizes, &value = tensors[2].sizes;
  if (query.size() < 2 || key.size() < 2 || value.empty() || tensors[0].count() == 0 || key.end()[-2] == 0)
    return {};
  const double rows = tensors[0].count() / query.back(), queries = query.end()[-2], keys = key.end()[-2];
  const double dense =
      2 * rows * keys * (is_backward ? 3 * query.back() + 2 * value.back() : query.back() + value.back());
  const double diagonal = std::min(queries, keys);
  const double unmasked = setting(settings, "is_causal", 0, 0) != 0
                              ? (diagonal * diagonal / 2 + (queries - diagonal) * keys) / (queries * keys)
                              : 1;
  const double bytes = bytes_in(tensors.first(3)) + rows * value.back() * tensors[0].width;
  return {dense * unmasked, dense, is_backward ? 2 * bytes : bytes, tensors[0].type};
}

// The result has the broadcast shape, and the widest type of the operands that are no single numbers.
OperatorWork elementwise_work(Operands tensors, double flops_each, bool gives_bools) {
  Operand result;
  for (const Operand& operand : tensors) {
    if (operand.sizes.size() > result.sizes.size())
      result.sizes.insert(result.sizes.begin(), operand.sizes.size() - result.sizes.size(), 1);
    for (size_t back = 1; back <= operand.sizes.size(); ++back) {
      double& size = result.sizes[result.sizes.size() - back];
      if (size == 1) size = operand.sizes[operand.sizes.size() - back];
    }
  }
  const Operand& widest = *std::ranges::max_element(tensors, {}, [](const Operand& operand) {
    return std::tuple(!operand.sizes.empty(), operand.type.find("float") != std::string_view::npos,
                      operand.width);
  });
  return {flops_each * result.count(), 0,
          bytes_in(tensors) + result.count() * (gives_bools ? 1 : widest.width), widest.type};
}

OperatorWork work_of(Formula formula, Operands tensors, const OperatorSettings& settings) {
  const size_t count = tensors.size();
  const Operand& first = tensors[0];
  const double channels = count > 1 ? tensors[count - 1].count() : 0;
  // So many operations an element, and so many passes over tensors of its size.
  const auto passes = [&](double flops_each, double times) {
    return OperatorWork{flops_each * first.count(), 0, times * first.bytes(), first.type};
  };
  switch (formula) {
    case Formula::product:
      return count < 2 ? OperatorWork() : product_work(first, tensors[1], nullptr);
    case Formula::product_with_sum:
      return count < 3 ? OperatorWork() : product_work(tensors[1], tensors[2], &first);
    case Formula::convolution:
      return count < 2 ? OperatorWork() : convolution_work(tensors, settings);
    case Formula::convolution_backward:
      return count < 3 ? OperatorWork() : convolution_backward_work(tensors, settings);
    case Formula::attention:
      return count < 3 ? OperatorWork() : attention_work(tensors, settings, false);
    case Formula::attention_backward:
      return count < 4 ? OperatorWork() : attention_work(tensors.subspan(1), settings, true);
    case Formula::norm:
      return {5 * first.count() + 6 * channels, 0, 2 * first.bytes() + 6 * channels * first.width,
              first.type};
    case Formula::norm_backward:
      return {9 * first.count(), 0, 3 * first.bytes() + (count > 2 ? 4 * channels * first.width : 0),
              first.type};
    case Formula::softmax:
      return passes(5, 2);
    case Formula::softmax_backward:
      return passes(4, 3);
    case Formula::reduction:
      return passes(1, 1);
    case Formula::copy:
      return {first.count(), 0, bytes_in(tensors.first(std::min<size_t>(count, 2))), first.type};
    case Formula::fill:
      return passes(0, 1);
    case Formula::unary:
      return passes(1, 2);
    case Formula::join:
      return {0, 0, 2 * bytes_in(tensors), first.type};
    case Formula::ternary:
      return elementwise_work(tensors.first(std::min<size_t>(count, 3)), 2, false);
    default:
      // A third tensor is where the result goes.
      return elementwise_work(tensors.first(std::min<size_t>(count, 2)), 1, formula == Formula::comparison);
  }
}

}  // namespace

Formula formula_of(std::string_view operator_name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Formula> formulas;
    for (const auto& [formula, names] : kOperators) {
      for (const std::string_view name : split(names, ' ')) formulas[name] = formula;
    }
    return formulas;
  }();
  if (!operator_name.starts_with("aten::")) return Formula::none;
  const std::string_view name =
      operator_name.substr(6, operator_name.size() - (operator_name.ends_with('_') ? 7 : 6));
  if (const auto found = kByName.find(name); found != kByName.end()) return found->second;
  // The `math` form calls matrix products, which are counted.
  if (!name.starts_with("_scaled_dot_product_") || name.find("math") != std::string_view::npos)
    return Formula::none;
  return name.ends_with("_backward") ? Formula::attention_backward : Formula::attention;
}

std::map<ScopeId, OperatorSettings> settings_by_scope(const Tables& tables,
                                                      const Column<StringId, Formula>& formulas) {
  std::map<ScopeId, OperatorSettings> settings;
  for (const Argument& argument : tables.arguments) {
    if (formulas[tables.scopes.name[argument.scope]] != Formula::none)
      settings[argument.scope][tables.strings[argument.key]] = tables.strings[argument.text];
  }
  return settings;
}

OperatorWork estimate_work(Formula formula, std::string_view shape, const OperatorSettings& settings) {
  const std::vector<Operand> tensors = operands_in(shape);
  if (formula == Formula::none || tensors.empty()) return {};
  OperatorWork work = work_of(formula, tensors, settings);
  if (!std::isfinite(work.flops + work.bytes)) return {};
  if (work.element_type.empty()) work.bytes = 0;
  return work;
}

}  // namespace opscope
