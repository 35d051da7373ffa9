#pragma once

#include <map>

#include "import/native/decode/site_names.hpp"

namespace opscope {

// Makes rows of one recording's samples and readings of usage.
class SampleRows {
 public:
  SampleRows(TablesBuilder& builder, const SiteNames& sites, int64_t pid)
      : builder_(builder), sites_(sites), pid_(pid) {}

  void add_sample(format::ByteReader in, int64_t time_ns);
  void add_usage(format::ByteReader in, int64_t time_ns);

 private:
  FrameId frame(FrameId caller, uint64_t site, int32_t line);
  FrameId read_stack(format::ByteReader in, bool is_cut);

  TablesBuilder& builder_;
  const SiteNames& sites_;
  int64_t pid_;
  std::map<std::tuple<FrameId, uint64_t, int32_t>, FrameId> frames_;
  std::unordered_map<std::string, FrameId> stacks_;  // by their bytes
};

}  // namespace opscope
