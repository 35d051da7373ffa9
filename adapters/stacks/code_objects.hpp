#pragma once

#include <opscope/opscope.h>

#include <string>
#include <unordered_map>

#include "interpreter.hpp"

namespace opscope::stacks {

// A copy of what the sampler needs of a code object. It holds no constant and no variable.
struct Code {
  // Addresses are used again, so these tell whether one still holds the same code.
  struct Identity {
    Address file = 0, name = 0, line_table = 0;
    int64_t size = 0;
    int32_t first_line = 0, first_traceable = 0;
    uint32_t version = 0;

    bool operator==(const Identity&) const = default;
  };

  Identity identity;
  std::string name, file, line_table;
  std::unordered_map<int32_t, int32_t> lines;  // by instruction, as far as they were asked for
  opscope_function function{0};                // 0 until the sampler has described it
};

class CodeObjects {
 public:
  explicit CodeObjects(const Interpreter& interpreter) : interpreter_(interpreter) {}

  // Brings the copies of these up to date. False if one is no code object.
  bool check(std::span<const Address> addresses);
  // For one that has just been checked.
  Code& at(Address address) { return known_.at(address); }
  int32_t line_of(Code& code, int32_t instruction) const;

 private:
  static constexpr size_t kHeadBytes = 200;

  std::optional<Code::Identity> identity_in(const char* head) const;
  std::optional<Code> read_code(Address address, const Code::Identity& identity) const;
  std::optional<std::string> read_text(Address address) const;
  std::optional<std::string> read_bytes(Address address) const;

  const Interpreter& interpreter_;
  std::unordered_map<Address, Code> known_;
  std::vector<char> heads_;
};

}  // namespace opscope::stacks
