#pragma once

#include <map>
#include <vector>

#include "format/device_records.hpp"
#include "model/builder.hpp"
#include "model/shape_text.hpp"

namespace opscope {

// What a recording's sites and labels stand for.
class SiteNames {
 public:
  struct Site {
    StringId name{};
    StringId shape{};
    ScopeKind kind = ScopeKind::user;
    bool known = false;
    std::optional<format::NodeName> node;  // whose name and shape it has
    // Of an origin: the origin around it, and its own scope.
    format::SiteId outer = 0, inner = 0;
  };

  struct Function {
    StringId file{};
    int32_t first_line = 0;
    uint64_t file_hash = 0;
  };

  explicit SiteNames(TablesBuilder& builder);

  // Kinds come before the sites that have them.
  void define_kind(format::ByteReader kind_record);
  void define(format::ByteReader sites_record);

  // A site whose definition is lost still has a name, which says so.
  const Site& operator[](uint64_t site) const { return site < sites_.size() ? sites_[site] : sites_.front(); }
  // All zeros for a site that is no function.
  Function function(uint64_t site) const {
    const auto found = functions_.find(site);
    return found != functions_.end() ? found->second : Function{};
  }
  std::span<const Site> all() const { return sites_; }
  bool has_kind(ScopeKind kind) const { return std::ranges::find(sites_, kind, &Site::kind) != sites_.end(); }
  Site resolve(const format::Label& label) {
    return label.inline_site.empty() ? (*this)[label.site] : parse(label.inline_site);
  }
  void add_arguments(ScopeId scope, std::string_view arguments);

 private:
  Site parse(std::string_view definition, uint64_t number = 0);

  TablesBuilder& builder_;
  std::vector<Site> sites_;
  std::map<uint64_t, ScopeKind> registered_kinds_;
  std::map<uint64_t, Function> functions_;  // by site
  ShapeText shape_;
  std::vector<int64_t> dimensions_;
};

}  // namespace opscope
