#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What XLA and TensorFlow write about an operator as text.
namespace opscope::xplane {

struct Tensors {
  std::string shape;  // as ShapeText writes it
  int64_t bytes = 0;  // kUnknown if any size or element type is
};

// Every tensor in a text such as "f32[5,8]{1,0} %a, s32[] %b" or "(float[5,8];int32[])".
Tensors parse_tensors(std::string_view text);

struct Instruction {
  std::string_view name;
  std::string_view opcode;
  std::string_view operands;
};

// Takes "%sum.1 = f32[8]{0} add(f32[8]{0} %a, f32[8]{0} %b), ...", or a bare name such as "add.1", whose stem
// is then the opcode.
Instruction parse_instruction(std::string_view text);

// Whether an opcode, a category or an instruction's name is that of communication among devices.
bool is_collective(std::string_view name);

}  // namespace opscope::xplane
