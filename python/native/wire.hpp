#pragma once

#include <array>
#include <boost/pfr/core.hpp>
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
    boost::pfr::for_each_field(value, [&](auto& member) { walk(stream, member); });
  }
}

template <typename Value>
std::string encode(Value value) {
  struct Writer {
    std::string bytes;

    void number(int64_t given) { format::ByteWriter(bytes).signed_number(given); }
    void text(const std::string& given) { format::ByteWriter(bytes).text(given); }
    size_t length(size_t given) {
      format::ByteWriter(bytes).number(given);
      return given;
    }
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
