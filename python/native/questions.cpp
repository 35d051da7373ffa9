#include "questions.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/text.hpp"

namespace opscope {

void bind_questions(nanobind::module_& module) {
  const auto unlocks = nanobind::call_guard<nanobind::gil_scoped_release>();
  const auto json = [](const KeptAnswer& kept) { return to_valid_utf8(kept.write({Format::json})); };
  const auto text = [](const KeptAnswer& kept, std::optional<size_t> top) {
    return to_valid_utf8(kept.write({.top = top.value_or(kept.top)}) + quality_text(kept.quality, {}));
  };
  nanobind::class_<KeptAnswer>(module, "KeptAnswer")
      .def("json", json, unlocks)
      .def("text", text, nanobind::arg().none(), unlocks);
  module.def("questions", [] {
    std::vector<std::string> names;
    for_each_question([&](const auto& question) { names.emplace_back(question.kAbout.name); });
    return names;
  });
}

}  // namespace opscope
