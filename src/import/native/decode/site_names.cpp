#include "import/native/decode/site_names.hpp"

#include "base/text.hpp"

namespace opscope {

using format::ByteReader;
using format::ValueTag;

constexpr uint64_t kSiteLimit = 1 << 22;

SiteNames::SiteNames(TablesBuilder& builder) : builder_(builder), sites_{{builder.intern("(name lost)")}} {}

void SiteNames::define_kind(ByteReader kind_record) {
  const uint64_t number = kind_record.number();
  registered_kinds_[number] = builder_.tables().kinds.intern(to_valid_utf8(kind_record.text()));
}

void SiteNames::define(ByteReader sites_record) {
  for (uint64_t site = sites_record.number(); !sites_record.empty() && site > 0 && site < kSiteLimit;
       ++site) {
    if (site >= sites_.size()) sites_.resize(site + 1, Site(sites_.front()));
    sites_[site] = parse(sites_record.text(), site);
  }
}

SiteNames::Site SiteNames::parse(std::string_view definition, uint64_t number) {
  ByteReader in(definition);
  const uint64_t kind = in.number();
  Site site{.kind = kind < kKindNames.size() ? static_cast<ScopeKind>(kind) : KindNames::kOther,
            .known = true};
  if (const auto found = registered_kinds_.find(kind); found != registered_kinds_.end())
    site.kind = found->second;
  site.name = builder_.intern(in.text());
  shape_.clear();
  while (!in.empty()) {
    const auto tag = static_cast<ValueTag>(in.byte());
    if (tag == ValueTag::list_begin) {
      shape_.begin_list();
    } else if (tag == ValueTag::list_end) {
      shape_.end_list(in.number());
    } else if (tag == ValueTag::node) {
      site.node = {format::read_small(in), format::read_small(in)};
    } else if (tag == ValueTag::origin) {
      site.outer = format::read_small(in);
      site.inner = format::read_small(in);
    } else if (tag == ValueTag::function && number != 0) {
      functions_[number] = {builder_.intern(in.text()), static_cast<int32_t>(in.signed_number()),
                            in.number()};
    } else if (tag == ValueTag::tensor) {
      const std::string_view element_type = in.text();
      dimensions_.clear();
      for (uint64_t left = in.number(); left > 0 && !in.empty(); --left) {
        dimensions_.push_back(static_cast<int64_t>(in.number() - 1));
      }
      shape_.tensor(element_type, dimensions_);
    } else {
      break;
    }
  }
  site.shape = builder_.intern(shape_.text());
  return site;
}

void SiteNames::add_arguments(ScopeId scope, std::string_view arguments) {
  for (ByteReader in(arguments); !in.empty();) {
    const auto tag = static_cast<ValueTag>(in.byte());
    Argument argument{.scope = scope, .key = builder_.intern(in.text())};
    if (tag == ValueTag::integer) {
      argument.integer = in.signed_number();
    } else if (tag == ValueTag::real) {
      argument.type = Argument::Type::real;
      argument.real = in.real();
    } else if (tag == ValueTag::text) {
      argument.type = Argument::Type::text;
      argument.text = builder_.intern(in.text());
    } else {
      return;
    }
    builder_.tables().arguments.push_back(argument);
  }
}

}  // namespace opscope
