#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

using Json = nlohmann::json;

Json parse_object(std::string_view source) {
  const bool is_text = trim(source).starts_with('{');
  const std::string place = is_text ? "" : concat(source, ": ");
  const std::optional<std::string> text =
      is_text ? std::string(source) : read_small_file(std::string(source));
  if (!text) throw Error(place + "cannot read it; give a JSON object, or the path of a file that holds one");
  try {
    Json object = Json::parse(*text);
    if (!object.is_object()) throw Error(place + "the options must be one JSON object");
    return object;
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw Error(concat(place, what.substr(what.find("] ") + 2)));
  }
}

// As it would be written in a variable.
std::string scalar_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>() ? "on" : "off";
  if (value.is_structured()) throw Error("give text, a number, true, false, or a list of those");
  return value.is_null() ? "" : value.dump();
}

std::string text_of(const Option& option, const Json& value) {
  if (!value.is_array()) return scalar_text(value);
  if (value.empty()) return std::string(option.type.when_empty);
  std::string list;
  for (const Json& item : value) list.append(scalar_text(item)).push_back(option.type.separator);
  list.pop_back();
  return list;
}

}  // namespace

void Settings::set_json(std::string_view source) {
  const Json object = parse_object(source);
  std::map<std::string_view, std::string> names;
  for (const auto& [name, value] : object.items()) {
    const auto [known, added] = names.emplace(option_named(name).name, name);
    if (!added)
      throw Error(concat("'", name, "' and '", known->second, "' are one option; give one of them"));
  }
  Settings changed = *this;
  for (const Option& option : all_options()) {
    const std::string_view key = option.name;
    if (!names.contains(key)) continue;
    try {
      changed.set(key, text_of(option, object.at(names[key])));
    } catch (const Error& error) {
      throw Error(concat(names[key], ": ", error.what()));
    }
  }
  *this = std::move(changed);
}

}  // namespace opscope
