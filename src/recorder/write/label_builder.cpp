#include "recorder/write/label_builder.hpp"

#include <algorithm>

namespace opscope::recorder {
namespace {

using format::kMostNumberBytes;
using format::put_number;
using format::ValueTag;

constexpr size_t kMostDimensions = 64;
constexpr size_t kMostTypeBytes = 32;
constexpr size_t kMostTextBytes = 1024;
constexpr size_t kListBytes = 2 + kMostNumberBytes;

}  // namespace

// This runs for every input of every operator, so it checks for room once and writes straight into the
// buffer.
bool LabelBuilder::add_tensor(const opscope_tensor& tensor) {
  const size_t count = tensor.dimensions != nullptr ? tensor.dimension_count : 0;
  if (count > kMostDimensions || site_.room() < 3 + kMostTypeBytes + count * kMostNumberBytes + kListBytes)
    return false;
  char* out = site_.end();
  *out++ = static_cast<char>(ValueTag::tensor);
  char* const length = out++;
  const char* type = tensor.element_type != nullptr ? tensor.element_type : "";
  while (*type != '\0' && out <= length + kMostTypeBytes) *out++ = *type++;
  *length = static_cast<char>(out - length - 1);
  *out++ = static_cast<char>(count);
  // One is added so that -1, an unknown size, is short.
  for (size_t at = 0; at < count; ++at)
    out = put_number(out, static_cast<uint64_t>(tensor.dimensions[at]) + 1);
  site_.set_end(out);
  return true;
}

bool LabelBuilder::add_tensor_list(const opscope_tensor* items, size_t count) {
  if (site_.room() < kListBytes) return false;
  format::ByteWriter out(site_);
  out.number(static_cast<uint64_t>(ValueTag::list_begin));
  const size_t wanted = items != nullptr ? std::min<size_t>(count, OPSCOPE_LIST_LIMIT) : 0;
  size_t kept = 0;
  while (kept < wanted && add_tensor(items[kept])) ++kept;
  out.number(static_cast<uint64_t>(ValueTag::list_end)).number(count - kept);
  return true;
}

bool LabelBuilder::add_value(const opscope_arg& arg) {
  const size_t before = arguments_.view().size();
  format::ByteWriter out(arguments_);
  const std::string_view key = arg.key != nullptr ? arg.key : "";
  bool whole = true;
  if (arg.type == OPSCOPE_ARG_INTEGER) {
    out.number(static_cast<uint64_t>(ValueTag::integer)).text(key).signed_number(arg.value.integer);
  } else if (arg.type == OPSCOPE_ARG_REAL) {
    out.number(static_cast<uint64_t>(ValueTag::real)).text(key).real(arg.value.real);
  } else if (arg.type == OPSCOPE_ARG_TEXT) {
    const size_t length = arg.value.text.data != nullptr ? arg.value.text.length : 0;
    whole = length <= kMostTextBytes;
    out.number(static_cast<uint64_t>(ValueTag::text))
        .text(key)
        .text({arg.value.text.data, std::min(length, kMostTextBytes)});
  } else {
    return false;
  }
  if (!arguments_.overflowed()) return whole;
  arguments_.rewind(before);
  return false;
}

format::Label LabelBuilder::build_for_node(SiteTable& sites, format::NodeName node) {
  site_.rewind();
  char* out = put_number(put_number(site_.end(), OPSCOPE_KIND_OP), 0);
  *out++ = static_cast<char>(ValueTag::node);
  site_.set_end(put_number(put_number(out, node.graph), node.node));
  const format::SiteId site = sites.intern(site_.view(), SiteTable::Priority::shape);
  return {site, site != 0 ? std::string_view() : site_.view()};
}

format::Label LabelBuilder::build(SiteTable& sites, opscope_kind kind, std::string_view name,
                                  std::span<const opscope_arg> args) {
  site_.rewind();
  arguments_.rewind();
  shortened_ = name.size() > kMostNameBytes;
  name = name.substr(0, kMostNameBytes);
  site_.set_end(std::copy(name.begin(), name.end(), put_number(put_number(site_.end(), kind), name.size())));
  const std::string_view plain = site_.view();
  for (const opscope_arg& arg : args) {
    const bool whole = arg.type == OPSCOPE_ARG_TENSOR ? add_tensor(arg.value.tensor)
                       : arg.type == OPSCOPE_ARG_TENSOR_LIST
                           ? add_tensor_list(arg.value.tensor_list.items, arg.value.tensor_list.count)
                           : add_value(arg);
    shortened_ = shortened_ || !whole;
  }
  const bool has_shape = site_.view().size() > plain.size();
  const format::SiteId site =
      sites.intern(site_.view(), has_shape ? SiteTable::Priority::shape : SiteTable::Priority::name);
  if (site != 0 && args.empty())
    names_.keep(kind, sites.stored(plain).substr(plain.size() - name.size()), site);
  if (site != 0) return {site, {}, arguments_.view()};
  // The name alone still serves where the scope is restated.
  return {has_shape ? sites.intern(plain, SiteTable::Priority::name) : 0, site_.view(), arguments_.view()};
}

}  // namespace opscope::recorder
