#pragma once

#include <string>
#include <vector>

namespace opscope {

// What the command accepts, as a shell needs to know it.
struct VerbWords {
  struct Flag {
    std::vector<std::string> names;  // with their dashes
    std::string help;
    bool takes_value = false;
    std::vector<std::string> choices;
  };

  std::string name, purpose;
  std::vector<Flag> flags;
  // The choices for each word that is no flag, in order. A path has none.
  std::vector<std::vector<std::string>> places;
};

// `shell` is "bash", "zsh" or "fish".
std::string completion_script(std::string_view shell, const std::vector<VerbWords>& verbs);

}  // namespace opscope
