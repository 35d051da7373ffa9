// Scopes, steps, instants and counters. Include <opscope/opscope.hpp>.
#ifndef OPSCOPE_CPP_EVENTS_HPP
#define OPSCOPE_CPP_EVENTS_HPP

#include <initializer_list>
#include <iterator>
#include <opscope/cpp/status.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace opscope {
inline namespace OPSCOPE_DETAIL_BUILD {

enum class Kind : opscope_kind {
  user = OPSCOPE_KIND_USER,
  op = OPSCOPE_KIND_OP,
  module = OPSCOPE_KIND_MODULE,
  runtime = OPSCOPE_KIND_RUNTIME,
  data = OPSCOPE_KIND_DATA,
  communication = OPSCOPE_KIND_COMMUNICATION,
  stage = OPSCOPE_KIND_STAGE,
  compile = OPSCOPE_KIND_COMPILE,
  python = OPSCOPE_KIND_PYTHON,
};

// A kind of the runtime's own, such as "fusion_pass". If the name is refused, it is Kind::user.
inline Kind register_kind(const char* name) noexcept {
  opscope_kind kind = OPSCOPE_KIND_USER;
  opscope_register_kind(name, &kind);
  return static_cast<Kind>(kind);
}

inline bool is_recording() noexcept { return __builtin_expect(opscope_is_recording(), 0) != 0; }
inline bool is_recording(Kind kind) noexcept {
  return __builtin_expect(opscope_is_recording_kind(static_cast<opscope_kind>(kind)), 0) != 0;
}

// A typed argument, such as {"batch", 32} or Arg::tensor("float32", sizes). It points at what it was given,
// so make it in the call that takes it.
struct Arg : opscope_arg {
  template <typename Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Arg(const char* name, Number number) noexcept : opscope_arg{name, OPSCOPE_ARG_INTEGER, {}} {
    if constexpr (std::is_floating_point_v<Number>) {
      type = OPSCOPE_ARG_REAL;
      value.real = static_cast<double>(number);
    } else {
      value.integer = static_cast<int64_t>(number);
    }
  }

  Arg(const char* name, std::string_view text) noexcept : opscope_arg{name, OPSCOPE_ARG_TEXT, {}} {
    value.text = {text.data(), text.size()};
  }

  // `dimensions` is any contiguous range of int64_t, or a braced list.
  template <typename Dimensions = std::initializer_list<int64_t>>
  static Arg tensor(const char* element_type, const Dimensions& dimensions) noexcept {
    Arg arg(nullptr, 0);
    arg.type = OPSCOPE_ARG_TENSOR;
    arg.value.tensor = {element_type, std::data(dimensions), std::size(dimensions)};
    return arg;
  }
};
static_assert(sizeof(Arg) == sizeof(opscope_arg));

using Args = std::initializer_list<Arg>;

// A timed range that nests. It cannot be moved, so it ends on the thread on which it began.
class [[nodiscard]] Scope {
 public:
  Scope() noexcept = default;
  explicit Scope(std::string_view name) noexcept : Scope(Kind::user, name) {}
  Scope(Kind kind, std::string_view name, Args args = {}) noexcept {
    if (is_recording(kind)) {
      handle_ =
          opscope_begin(static_cast<opscope_kind>(kind), name.data(), name.size(), args.begin(), args.size());
    }
  }
  // For the macros. A site is given only with a name that never changes.
  Scope(opscope_site* site, Kind kind, std::string_view name) noexcept
      : handle_(opscope_begin_site(site, static_cast<opscope_kind>(kind), name.data(), name.size())) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { end(); }

  void end() noexcept {
    if (handle_.id != 0) opscope_end(std::exchange(handle_, opscope_scope{0}));
  }

 private:
  opscope_scope handle_{0};
};

// A timed range that can be moved, and may end on any thread.
class [[nodiscard]] AsyncScope {
 public:
  AsyncScope() noexcept = default;
  explicit AsyncScope(std::string_view name) noexcept : AsyncScope(Kind::user, name) {}
  AsyncScope(Kind kind, std::string_view name, Args args = {}) noexcept {
    if (is_recording(kind)) {
      handle_ = opscope_async_begin(static_cast<opscope_kind>(kind), name.data(), name.size(), args.begin(),
                                    args.size());
    }
  }
  AsyncScope(AsyncScope&& other) noexcept : handle_(std::exchange(other.handle_, opscope_async{0})) {}
  AsyncScope& operator=(AsyncScope&& other) noexcept {
    const opscope_async taken = std::exchange(other.handle_, opscope_async{0});
    end();
    handle_ = taken;
    return *this;
  }
  ~AsyncScope() { end(); }

  void end() noexcept {
    if (handle_.id != 0) opscope_async_end(std::exchange(handle_, opscope_async{0}));
  }

 private:
  opscope_async handle_{0};
};

enum class Warmup : bool { no, yes };

// One iteration. Steps are compared only within a label.
class [[nodiscard]] Step {
 public:
  template <typename Index, std::enable_if_t<std::is_integral_v<Index>, int> = 0>
  explicit Step(Index index, std::string_view label = {}, Warmup warmup = Warmup::no) noexcept {
    if (is_recording()) {
      handle_ = opscope_step_begin(static_cast<int64_t>(index), label.data(), label.size(),
                                   warmup == Warmup::yes ? uint32_t{OPSCOPE_STEP_WARMUP} : 0);
    }
  }
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { end(); }

  void forward_start() const noexcept { opscope_step_reach(handle_, OPSCOPE_STEP_FORWARD_START); }
  void backward_end() const noexcept { opscope_step_reach(handle_, OPSCOPE_STEP_BACKWARD_END); }
  void end() noexcept {
    if (handle_.id != 0) opscope_step_end(std::exchange(handle_, opscope_step{0}));
  }

 private:
  opscope_step handle_{0};
};

// For code that has nowhere to keep a Scope.
inline void push(Kind kind, std::string_view name) noexcept {
  opscope_push(static_cast<opscope_kind>(kind), name.data(), name.size());
}
inline void push(std::string_view name) noexcept { push(Kind::user, name); }
inline Status pop() noexcept { return opscope_pop(); }

inline void step_mark() noexcept {
  if (is_recording()) opscope_step_mark();
}

inline void instant(std::string_view name) noexcept {
  if (is_recording()) opscope_instant(name.data(), name.size());
}

inline void counter(std::string_view name, double value) noexcept {
  if (is_recording()) opscope_counter(name.data(), name.size(), value);
}

inline void keep(std::string_view reason) noexcept {
  if (is_recording()) opscope_keep(reason.data(), reason.size());
}

inline void set_thread_name(std::string_view name) noexcept {
  opscope_set_thread_name(name.data(), name.size());
}

}  // namespace OPSCOPE_DETAIL_BUILD
}  // namespace opscope

// Scopes that last to the end of the block. While their kind is off, the name and arguments are not
// evaluated. A string literal is the cheapest name, and anything that makes a std::string_view will do.
//
//   OPSCOPE_SCOPE("attention");
//   OPSCOPE_SCOPE_KIND(opscope::Kind::data, "next batch");
//   OPSCOPE_SCOPE_ARGS(opscope::Kind::op, "matmul", opscope::Arg::tensor("float32", sizes), {"split", 4});
#define OPSCOPE_SCOPE(name) OPSCOPE_SCOPE_KIND(::opscope::Kind::user, name)
#define OPSCOPE_SCOPE_KIND(kind, name) OPSCOPE_DETAIL_SCOPE(kind, name, __COUNTER__)
#define OPSCOPE_SCOPE_ARGS(kind, name, ...)                                 \
  const ::opscope::Scope OPSCOPE_DETAIL_JOIN(opscope_scope_, __COUNTER__) = \
      ::opscope::is_recording(kind) ? ::opscope::Scope(kind, name, {__VA_ARGS__}) : ::opscope::Scope()

#define OPSCOPE_DETAIL_PASTE(a, b) a##b
#define OPSCOPE_DETAIL_JOIN(a, b) OPSCOPE_DETAIL_PASTE(a, b)
#define OPSCOPE_DETAIL_IS_LITERAL(name)                                                \
  (#name[0] == '"' && #name[sizeof(#name) - 2] == '"' && __builtin_constant_p(name) && \
   ::std::is_array_v<::std::remove_reference_t<decltype(name)>>)
#define OPSCOPE_DETAIL_SCOPE(kind, name, number)                                                         \
  static opscope_site OPSCOPE_DETAIL_JOIN(opscope_site_, number);                                        \
  const ::opscope::Scope OPSCOPE_DETAIL_JOIN(opscope_scope_, number) =                                   \
      ::opscope::is_recording(kind)                                                                      \
          ? ::opscope::Scope(                                                                            \
                OPSCOPE_DETAIL_IS_LITERAL(name) ? &OPSCOPE_DETAIL_JOIN(opscope_site_, number) : nullptr, \
                kind, name)                                                                              \
          : ::opscope::Scope()

#endif  // OPSCOPE_CPP_EVENTS_HPP
