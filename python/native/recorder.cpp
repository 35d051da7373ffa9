// opscope._recorder: the C interface, for the package's own use.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <opscope/backend.h>

#include <stdexcept>

#include "scope_type.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Commands may wait for devices and for the disk.
template <typename Command>
void command(Command give) {
  opscope_status status = OPSCOPE_OK;
  {
    const nb::gil_scoped_release unlocked;
    status = give();
  }
  if (status == OPSCOPE_OK) return;
  const nb::bytes message(opscope_last_error());
  throw Refusal(nb::cast<std::string>(message.attr("decode")("utf-8", "replace")));
}

// A name may hold a lone surrogate.
class Name {
 public:
  explicit Name(const nb::str& text)
      : bytes_(nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "replace"))) {
    if (!bytes_.is_valid()) throw nb::python_error();
  }
  const char* data() const { return bytes_.c_str(); }
  size_t size() const { return bytes_.size(); }

 private:
  nb::bytes bytes_;
};

template <auto function, typename... Rest>
void with_name(const nb::str& text, Rest... rest) {
  const Name name(text);
  function(name.data(), name.size(), rest...);
}

uint64_t init_client(const nb::bytes& output, const std::string& json) {
  opscope_client client{};
  command([&] {
    const opscope_options options{
        .struct_size = sizeof options, .output = output.c_str(), .json = json.c_str()};
    return opscope_init(&options, &client);
  });
  return client.id;
}

void define_control(nb::module_& module) {
  module.def("init", init_client);
  module.def("start", [](uint64_t client) { command([&] { return opscope_start({client}, nullptr); }); });
  module.def("finalize", [](uint64_t id) {
    opscope_client client{id};
    command([&] { return opscope_finalize(&client); });
  });
  module.def(
      "synchronize", [] { command(opscope_synchronize); },
      "Waits until the recorded devices have finished their work.");
  module.def("option", [](const std::string& key) {
    char value[4096] = {};
    command([&] { return opscope_get_option(key.c_str(), value, sizeof value, nullptr); });
    return nb::bytes(value);
  });
  module.def("is_recording", [] { return opscope_is_recording() != 0; });
  module.def("set_rank", opscope_set_rank, "rank"_a,
             "This process's rank, where neither torch.distributed nor a launcher tells it.");
  module.def("version", opscope_version);
}

void define_events(nb::module_& module) {
  module.def("step_begin", [](int64_t index, const nb::str& label, bool warmup) {
    const Name name(label);
    return opscope_step_begin(index, name.data(), name.size(), warmup ? uint32_t{OPSCOPE_STEP_WARMUP} : 0).id;
  });
  module.def("step_reach", [](uint64_t step, uint32_t point) { opscope_step_reach({step}, point); });
  module.def("step_end", [](uint64_t step) { opscope_step_end({step}); });
  module.def("step_mark", opscope_step_mark);
  module.def("step_extend", opscope_step_extend);
  module.def("counter", with_name<opscope_counter, double>, "name"_a, "value"_a, "A named value's size now.");
  module.def("instant", with_name<opscope_instant>, "name"_a, "Marks this moment.");
  module.def("keep", with_name<opscope_keep>, "reason"_a = "kept",
             "Keeps this moment from being rotated away, as if a step had been slow.");
  module.def("set_thread_name", with_name<opscope_set_thread_name>, "name"_a,
             "The calling thread's name in the trace.");
  module.def("now_ns", opscope_now_ns, "The clock of launch_time: CLOCK_MONOTONIC.");
  module.def(
      "stage_point",
      [](const nb::str& stage, const nb::str& flag) {
        const Name first(stage);
        const Name second(flag);
        return opscope_stage_point(first.data(), first.size(), second.data(), second.size());
      },
      "stage"_a, "flag"_a = "", "A moment in a stage. Gives the time.");
  module.def("stage_cost", with_name<opscope_stage_cost, int64_t>, "stage"_a, "cost_ns"_a,
             "What the caller measured for a stage.");
  module.def("launch_time", with_name<opscope_launch_time, int64_t, int64_t>, "op"_a, "start_ns"_a,
             "end_ns"_a, "When an operator's launch began and ended.");
  module.def("launch_cost", with_name<opscope_launch_cost, int64_t>, "op"_a, "cost_ns"_a,
             "What an operator's launch cost.");
  module.def("stage_reset", opscope_stage_reset, "The tables of stages start afresh from here.");
}

void define_requests(nb::module_& module) {
  module.def("request_begin", [](const nb::str& text, int64_t prompt_tokens, int64_t arrival_ns) {
    const Name name(text);
    return opscope_request_begin(name.data(), name.size(), prompt_tokens, arrival_ns).id;
  });
  module.def("request_join", [](uint64_t id) { opscope_request_join({id}); });
  module.def("request_token", [](uint64_t id, uint32_t count) { opscope_request_token({id}, count); });
  module.def("request_end", [](uint64_t id, uint32_t outcome) { opscope_request_end({id}, outcome); });
}

}  // namespace

NB_MODULE(_recorder, module) {
  nb::set_leak_warnings(false);
  const nb::exception<Refusal> error(module, "Error");
  error.attr("__module__") = "opscope";
  error.attr("__doc__") =
      "A fault that the user can mend. The message is the one that the command would give.";
  PyObject* const scope = opscope::python::make_scope_type();
  if (scope == nullptr) throw nb::python_error();
  module.attr("scope") = nb::steal(scope);
  define_control(module);
  define_events(module);
  define_requests(module);
}
