#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::pickle {

// A dump's records are pickled alike, but for their numbers. So once one has been decoded, the next of its
// form is known by comparing bytes, which is a hundred times faster.
class RecordForms {
 public:
  struct Bytes {
    size_t first, count;
  };

  struct Puts {
    size_t count = 0;             // of the objects that a record adds to the memo
    std::vector<size_t> numbers;  // where it gives their numbers, in four bytes each
  };

  struct Form {
    size_t bytes = 0;
    Puts puts;
    std::vector<uint64_t> pattern, fixed;  // its bytes, and a mask of those that never vary
    size_t next = 0;                       // the form that last came after it
    const char* last = nullptr;            // the last record that was passed over
  };

  // `numbers` are the places in `record` that may vary.
  void learn(std::string_view record, const std::vector<Bytes>& numbers, const Puts& puts);
  // The form of the record that `rest` begins with; null if it is new.
  Form* match(std::string_view rest);
  const std::vector<Form>& all() const { return forms_; }

 private:
  std::vector<Form> forms_;
  size_t latest_ = 0;
};

}  // namespace opscope::pickle
