#pragma once

#include <cstdint>
#include <string_view>

// What a frame's file and name tell of it.
namespace opscope {

// `python` is the standard library, and `pytorch` takes in the code that it generates.
enum class CodeOwner : uint8_t { own, package, pytorch, python, opscope };

CodeOwner owner_of(std::string_view file, std::string_view function);
// Of an installed file, its path from the package on. Of another, its name.
std::string_view short_path(std::string_view file);

// Whether the frame is a framework's way into a model's work: a layer, the backward pass or an optimizer.
bool begins_model_work(std::string_view file, std::string_view function, CodeOwner owner);
// Whether it copies, saves or loads objects. The operators under such a frame are no work on the model.
bool begins_saving(std::string_view file, std::string_view function, CodeOwner owner);
// A comprehension, a generator expression or a lambda, which is part of the function that it is written in.
bool is_inner_expression(std::string_view function);
// The name without such expressions at its end, as far as it has more.
std::string_view outer_function(std::string_view function);

}  // namespace opscope
