// A trace that an executor's workers read, a share of its ranks each. What passes between them is bytes.

#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "import/read_trace.hpp"
#include "questions.hpp"
#include "wire.hpp"

namespace nb = nanobind;

namespace opscope {
namespace {

using Words = std::vector<std::string>;
using Blobs = std::vector<nb::bytes>;

nb::bytes blob_of(const std::string& bytes) { return nb::bytes(bytes.data(), bytes.size()); }

template <typename Value>
std::vector<Value> decode_all(const Blobs& blobs) {
  std::vector<Value> values;
  values.reserve(blobs.size());
  for (const nb::bytes& blob : blobs) values.push_back(wire::decode<Value>({blob.c_str(), blob.size()}));
  return values;
}

template <typename Work>
auto unlocked(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

// The texts of --rank, --steps, --time and --step-scope.
Selection selection_of(const Words& filters) {
  return parse_selection({filters.at(0), filters.at(1), filters.at(2), filters.at(3)});
}

struct Overview {
  Choices choices;
  Quality quality;
  RollCall roll;
};

// Gives an overview of what no portion tells, and the portions.
std::pair<nb::bytes, Blobs> plan(const Blobs& given) {
  std::vector<std::filesystem::path> paths;
  for (const nb::bytes& path : given) paths.emplace_back(text_of(path));
  const TracePlan made = unlocked([&] { return plan_portions(paths); });
  Blobs portions;
  for (const Portion& portion : made.portions) portions.push_back(blob_of(wire::encode(portion)));
  return {blob_of(wire::encode(Overview{{}, made.of_files, made.roll})), portions};
}

// Some portions, read on a worker.
class Share {
 public:
  Share(const Blobs& blobs, const Words& filters, const std::optional<nb::bytes>& job) {
    const auto of_job = job ? std::optional(wire::decode<Choices>(text_of(*job))) : std::nullopt;
    const std::vector<Portion> portions = decode_all<Portion>(blobs);
    const nb::gil_scoped_release release;
    const Selection selection = selection_of(filters);
    Progress progress;
    trace_ = read_portions(portions, progress, steps_to_read(selection));
    choices_ = apply_selection(trace_, selection, of_job);
  }

  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  std::pair<std::vector<int32_t>, nb::bytes> overview() const {
    return {choices_.ranks, blob_of(wire::encode(Overview{choices_, trace_.quality}))};
  }

  nb::bytes facts(const Asking& asking) const {
    const auto gather = [&](const auto& question) { return wire::encode(question.gather(trace_)); };
    return blob_of(unlocked([&] { return with_question<std::string>(asking.first, asking.second, gather); }));
  }

  nb::bytes profile(const nb::bytes& blob) const {
    const auto steps = wire::decode<std::pair<StepSplit, StepSplit>>(text_of(blob));
    return blob_of(unlocked([&] { return wire::encode(look_at_steps(trace_, steps.first, steps.second)); }));
  }

  nb::bytes excerpts(const nb::bytes& blob) const {
    const auto scenarios = wire::decode<std::vector<Scenario>>(text_of(blob));
    return blob_of(unlocked([&] { return wire::encode(excerpts_of(trace_, scenarios, Explain::no)); }));
  }

 private:
  Trace trace_;
  Choices choices_;
};

// Makes answers of what the shares say.
class Gatherer {
 public:
  Gatherer(const Blobs& paths, const Words& filters, const Blobs& overviews) {
    Words texts;
    for (const nb::bytes& path : paths) texts.push_back(text_of(path));
    name_ = name_trace(texts, filters.at(3));
    for (const Overview& overview : decode_all<Overview>(overviews)) {
      all_.choices.merge(overview.choices);
      all_.quality.merge(overview.quality);
      all_.roll.merge(overview.roll);
    }
    all_.roll.note_missing(all_.quality);
    join_notes_of_missing_ranks(all_.choices.ranks, all_.quality);
    if (all_.choices.ranks.empty()) throw Error(all_.quality.notes.at(0));
    try {
      check_selection(all_.choices, selection_of(filters));
    } catch (const Error& error) {
      throw Error(name_.title + ": " + error.what());
    }
  }

  nb::bytes job() const { return blob_of(wire::encode(all_.choices)); }

  // `profile` has the share with a rank look at two of its steps, and `excerpts` has all shares give theirs.
  KeptAnswer answer(const Asking& asking, const Blobs& facts,
                    const std::function<nb::bytes(int32_t, nb::bytes)>& profile,
                    const std::function<Blobs(nb::bytes)>& excerpts) const {
    const auto look = [&](const StepSplit& slow, const StepSplit& typical) {
      return wire::decode<StepProfile>(
          text_of(profile(slow.rank, blob_of(wire::encode(std::pair(slow, typical))))));
    };
    const auto take_excerpts = [&](const std::vector<Scenario>& scenarios) {
      std::vector<Excerpt> all;
      for (auto& some : decode_all<std::vector<Excerpt>>(excerpts(blob_of(wire::encode(scenarios)))))
        std::ranges::move(some, std::back_inserter(all));
      std::ranges::sort(all, {}, &Excerpt::rank);
      return all;
    };
    return with_question<KeptAnswer>(asking.first, asking.second, [&]<Question Asked>(const Asked& question) {
      return KeptAnswer{question.conclude(Asked::merge(decode_all<typename Asked::Facts>(facts)),
                                          {all_.quality, name_, {look, take_excerpts}}),
                        Asked::kAbout.top, all_.quality};
    });
  }

 private:
  TraceName name_;
  Overview all_;
};

}  // namespace

void bind_shares(nb::module_& module) {
  module.def("plan", plan);
  nb::class_<Share>(module, "Share")
      .def(nb::init<const Blobs&, const Words&, const std::optional<nb::bytes>&>(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("overview", &Share::overview)
      .def("facts", &Share::facts)
      .def("profile", &Share::profile)
      .def("excerpts", &Share::excerpts);
  nb::class_<Gatherer>(module, "Gatherer")
      .def(nb::init<const Blobs&, const Words&, const Blobs&>())
      .def("job", &Gatherer::job)
      .def("answer", &Gatherer::answer);
}

}  // namespace opscope
