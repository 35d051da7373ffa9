#include "questions/question.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace opscope {
namespace {

class KeywordParameters final : public Parameters {
 public:
  explicit KeywordParameters(Keywords keywords) : left_(std::move(keywords)) {}

  void choice(const Name& name, const std::vector<std::string>& choices, std::string& into,
              const std::string& /*help*/) override {
    const auto words = take(name);
    if (words.size() > 1)
      throw Error(fmt::format("{}: give one of {}", name.keyword, fmt::join(choices, ", ")));
    for (const std::string& word : words) {
      if (std::ranges::find(choices, word) == choices.end())
        throw Error(fmt::format("{}: '{}' is not one of {}", name.keyword, word, fmt::join(choices, ", ")));
      into = word;
    }
  }
  void flag(const Name& name, bool& into, const std::string& /*help*/) override {
    into = !take(name).empty();
  }
  void text(const Name& name, const std::string& /*placeholder*/, std::string& into,
            const std::string& /*help*/) override {
    for (const std::string& word : take(name)) into = word;
  }
  void repeated(const Name& name, const std::string& /*placeholder*/, std::vector<std::string>& into,
                const std::string& /*help*/) override {
    into = take(name);
  }

  void refuse_the_rest() const {
    if (!left_.empty()) throw Error(fmt::format("there is no parameter '{}'", left_.front().first));
  }

 private:
  std::vector<std::string> take(const Name& name) {
    const auto found = std::ranges::find(left_, name.keyword, &Keywords::value_type::first);
    if (found == left_.end()) return {};
    std::vector<std::string> words = std::move(found->second);
    left_.erase(found);
    return words;
  }

  Keywords left_;
};

}  // namespace

Answer with_sampling(Answer answer, const Subject& subject) {
  return [answer = std::move(answer), quality = subject.quality](const Output& output) {
    return answer(output) + (output.format == Format::table ? sampled_text(quality, output.terminal) : "");
  };
}

void set_keywords(const Keywords& keywords, const std::function<void(Parameters&)>& declare) {
  KeywordParameters parameters(keywords);
  declare(parameters);
  parameters.refuse_the_rest();
}

}  // namespace opscope
