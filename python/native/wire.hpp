#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.hpp"
#include "format/bytes.hpp"
#include "model/kinds.hpp"

// Plain results as bytes, from one process of this build to another. An aggregate's members are found by the
// compiler, so a member that is added to a result needs nothing here.
namespace opscope::wire {

struct AnyMember {
  template <typename Member>
  operator Member() const;  // NOLINT(google-explicit-constructor)
};

template <typename Aggregate, typename... Known>
constexpr size_t count_members() {
  if constexpr (requires { Aggregate{Known{}..., AnyMember{}}; }) {
    return count_members<Aggregate, Known..., AnyMember>();
  } else {
    return sizeof...(Known);
  }
}

template <typename Aggregate>
auto tie_members(Aggregate& whole) {
  constexpr size_t kCount = count_members<Aggregate>();
  static_assert(kCount >= 1 && kCount <= 22);
#define OPSCOPE_TIE(count, ...)      \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = whole;     \
    return std::tie(__VA_ARGS__);    \
  }
  OPSCOPE_TIE(1, a)
  OPSCOPE_TIE(2, a, b)
  OPSCOPE_TIE(3, a, b, c)
  OPSCOPE_TIE(4, a, b, c, d)
  OPSCOPE_TIE(5, a, b, c, d, e)
  OPSCOPE_TIE(6, a, b, c, d, e, f)
  OPSCOPE_TIE(7, a, b, c, d, e, f, g)
  OPSCOPE_TIE(8, a, b, c, d, e, f, g, h)
  OPSCOPE_TIE(9, a, b, c, d, e, f, g, h, i)
  OPSCOPE_TIE(10, a, b, c, d, e, f, g, h, i, j)
  OPSCOPE_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  OPSCOPE_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  OPSCOPE_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  OPSCOPE_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  OPSCOPE_TIE(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  OPSCOPE_TIE(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  OPSCOPE_TIE(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  OPSCOPE_TIE(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  OPSCOPE_TIE(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  OPSCOPE_TIE(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  OPSCOPE_TIE(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  OPSCOPE_TIE(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
#undef OPSCOPE_TIE
}

// Writing and reading are one walk. `Stream` has number(), text() and length(); a reader's set their
// argument.
template <typename Stream, typename Value>
void walk(Stream& stream, Value& value) {
  if constexpr (std::is_same_v<Value, double>) {
    auto bits = std::bit_cast<int64_t>(value);
    stream.number(bits);
    value = std::bit_cast<double>(bits);
  } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    auto number = static_cast<int64_t>(value);
    stream.number(number);
    value = static_cast<Value>(number);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    stream.text(value);
  } else if constexpr (std::is_same_v<Value, KindNames>) {
    std::vector<std::string> names = value.registered();
    walk(stream, names);
    for (const std::string& name : names) value.intern(name);
  } else if constexpr (requires { value.has_value(); }) {
    bool is_there = value.has_value();
    walk(stream, is_there);
    if (is_there && !value) value = typename Value::value_type{};
    if (is_there) walk(stream, *value);
  } else if constexpr (requires { typename Value::mapped_type; }) {
    std::vector<std::pair<typename Value::key_type, typename Value::mapped_type>> entries(
        std::move_iterator(value.begin()), std::move_iterator(value.end()));
    walk(stream, entries);
    value = Value(std::move_iterator(entries.begin()), std::move_iterator(entries.end()));
  } else if constexpr (requires { value.resize(0); }) {
    value.resize(stream.length(value.size()));
    for (auto& item : value) walk(stream, item);
  } else if constexpr (requires { std::tuple_size<Value>::value; }) {
    std::apply([&](auto&... members) { (walk(stream, members), ...); }, value);
  } else {
    auto members = tie_members(value);
    walk(stream, members);
  }
}

template <typename Value>
std::string encode(Value value) {
  struct Writer {
    std::string bytes;

    void number(int64_t given) { format::ByteWriter(bytes).signed_number(given); }
    void text(const std::string& given) { format::ByteWriter(bytes).text(given); }
    size_t length(size_t given) { return format::ByteWriter(bytes).number(given), given; }
  } writer;
  walk(writer, value);
  return std::move(writer.bytes);
}

template <typename Value>
Value decode(std::string_view bytes) {
  struct Reader {
    format::ByteReader in;

    void number(int64_t& into) { into = in.signed_number(); }
    void text(std::string& into) { into = in.text(); }
    size_t length(size_t /*known*/) { return std::min<uint64_t>(in.number(), in.rest().size()); }
  } reader{format::ByteReader(bytes)};
  Value value{};
  walk(reader, value);
  if (reader.in.overran() || !reader.in.empty())
    throw Error("a worker's answer makes no sense; install the same opscope on all workers");
  return value;
}

}  // namespace opscope::wire
