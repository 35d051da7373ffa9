#pragma once

#include <opscope/opscope.h>

#include <cstring>
#include <span>

#include "format/device_records.hpp"
#include "recorder/write/name_cache.hpp"
#include "recorder/write/site_table.hpp"

namespace opscope::recorder {

// Bytes in place, for ByteWriter. What does not fit is left out and remembered.
template <size_t kCapacity>
class FixedBuffer {
 public:
  void append(const char* bytes, size_t count) {
    if (count > room()) {
      overflowed_ = true;
    } else if (count > 0) {
      std::memcpy(bytes_ + size_, bytes, count);
      size_ += count;
    }
  }

  size_t room() const { return kCapacity - size_; }
  char* end() { return bytes_ + size_; }
  void set_end(const char* end) { size_ = static_cast<size_t>(end - bytes_); }
  std::string_view view() const { return {bytes_, size_}; }
  bool overflowed() const { return overflowed_; }
  void rewind(size_t size = 0) {
    size_ = size;
    overflowed_ = false;
  }

 private:
  size_t size_ = 0;
  bool overflowed_ = false;
  char bytes_[kCapacity];
};

// Turns a caller's name and arguments into a label. Tensors recur, so they are part of the site. Other
// arguments differ from call to call, and go with the event.
class LabelBuilder {
 public:
  static constexpr size_t kMostNameBytes = 4096;

  // The label points into this object, until the next call.
  format::Label build(SiteTable& sites, opscope_kind kind, std::string_view name,
                      std::span<const opscope_arg> args);
  // The site of a name with no arguments that was built lately, or 0.
  format::SiteId known_site(opscope_kind kind, std::string_view name) const {
    return names_.find(kind, name);
  }
  // A scope that has the name and shape of a node.
  format::Label build_for_node(SiteTable& sites, format::NodeName node);
  // Whether the last label lost some of its name or arguments to the limits.
  bool shortened() const { return shortened_; }

 private:
  bool add_tensor(const opscope_tensor& tensor);
  bool add_tensor_list(const opscope_tensor* items, size_t count);
  bool add_value(const opscope_arg& arg);

  FixedBuffer<kMostNameBytes + 3072> site_;
  FixedBuffer<4096> arguments_;
  bool shortened_ = false;
  NameCache names_;
};

}  // namespace opscope::recorder
