#pragma once

#include <span>

namespace opscope::llama {

struct Redirection {
  const char* name;
  void* to;
  void** original;  // is set before any call can come
};

// Has the loaded objects call other functions in place of some that they import. Unlike a preloaded
// definition, that shows in no process that lacks them. `library` is a handle that defines the functions
// which the importing object does not.
void redirect_imports(std::span<const Redirection> redirections, void* library);

}  // namespace opscope::llama
