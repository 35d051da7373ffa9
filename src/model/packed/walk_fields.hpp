#pragma once

#include <bit>
#include <boost/pfr/core.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "model/kinds.hpp"

namespace opscope {

// Writing and reading are one walk. An aggregate's members are found by the compiler, so a member that is
// added needs nothing here. `Stream` has number(), text() and length(); a reader's set their argument.
template <typename Stream, typename Value>
void walk_fields(Stream& stream, Value& value) {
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
    walk_fields(stream, names);
    for (const std::string& name : names) value.intern(name);
  } else if constexpr (requires { value.has_value(); }) {
    bool is_there = value.has_value();
    walk_fields(stream, is_there);
    if (is_there && !value) value = typename Value::value_type{};
    if (is_there) walk_fields(stream, *value);
  } else if constexpr (requires { typename Value::mapped_type; }) {
    std::vector<std::pair<typename Value::key_type, typename Value::mapped_type>> entries(
        std::move_iterator(value.begin()), std::move_iterator(value.end()));
    walk_fields(stream, entries);
    value = Value(std::move_iterator(entries.begin()), std::move_iterator(entries.end()));
  } else if constexpr (requires { typename Value::key_type; }) {
    std::vector<typename Value::key_type> keys(value.begin(), value.end());
    walk_fields(stream, keys);
    value = Value(keys.begin(), keys.end());
  } else if constexpr (requires { value.view(); }) {
    auto rows = value.view().to_vector();
    walk_fields(stream, rows);
    value = Value(rows);
  } else if constexpr (requires { value.resize(0); }) {
    value.resize(stream.length(value.size()));
    for (auto& item : value) walk_fields(stream, item);
  } else if constexpr (requires { std::tuple_size<Value>::value; }) {
    std::apply([&](auto&... members) { (walk_fields(stream, members), ...); }, value);
  } else {
    boost::pfr::for_each_field(value, [&](auto& member) { walk_fields(stream, member); });
  }
}

}  // namespace opscope
