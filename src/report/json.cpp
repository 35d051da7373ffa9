#include "report/json.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "report/columns.hpp"

namespace opscope {

constexpr int kSchema = 1;

JsonAnswer::JsonAnswer(const Quality& quality, Layout layout) : layout_(layout), text_("{"), closers_{'}'} {
  put("schema", kSchema);
  begin_object("quality");
  put("complete", quality.complete);
  put("events", quality.events);
  put("dropped", quality.dropped());
  put("skipped", quality.skipped());
  put("clock_skew_ns", quality.clock_skew_ns);
  put("clock_error_ns", quality.clock_error_ns);
  put("detail_every", quality.detail_every > 0 ? Cell(quality.detail_every) : Cell());
  put("steps", quality.detail.steps);
  put("detailed_steps", quality.detail.detailed_steps);
  put("detail_cost_ns", quality.detail.cost_ns ? Cell(*quality.detail.cost_ns) : Cell());
  put("light_ns", quality.detail.light_ns);
  put("rotated", quality.rotated);
  put("steps_thinned_to", quality.steps_thinned_to);
  const Columns<Quality::Loss> losses{
      {"by", [](auto& row) { return row.by == Quality::LostBy::recorder ? "recorder" : "reader"; }},
      {"cause", &Quality::Loss::cause},
      {"count", &Quality::Loss::count}};
  put("losses", losses.table(quality.losses));
  put_list("notes", quality.notes);
  end();
}

std::string json_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : to_valid_utf8(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    // "</" would end the script element of a page that the answer is pasted into.
    if (c == '/' && quoted.back() == '<') quoted += '\\';
    if (static_cast<unsigned char>(c) < 0x20 || c == 0x7F) {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

void JsonAnswer::break_line(size_t depth) {
  if (layout_ == Layout::indented) text_.append("\n").append(depth * 2, ' ');
}

void JsonAnswer::begin_member(std::string_view key) {
  if (!empty_) text_ += ',';
  break_line(closers_.size());
  empty_ = false;
  if (closers_.back() == '}') {
    text_ += json_text(key) + ": ";
  }
}

void JsonAnswer::begin(std::string_view key, char opener, char closer) {
  begin_member(key);
  text_ += opener;
  closers_.push_back(closer);
  empty_ = true;
}

void JsonAnswer::end() {
  if (!empty_) break_line(closers_.size() - 1);
  text_ += closers_.back();
  closers_.pop_back();
  empty_ = false;
}

void JsonAnswer::put(std::string_view key, const Cell& value) {
  begin_member(key);
  if (const auto* text = std::get_if<std::string>(&value)) {
    text_ += json_text(*text);
  } else if (const auto* flag = std::get_if<bool>(&value)) {
    text_ += *flag ? "true" : "false";
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    text_ += fmt::to_string(*integer);
  } else {
    const auto* real = std::get_if<double>(&value);
    text_ += real != nullptr && std::isfinite(*real) ? fmt::to_string(*real) : "null";
  }
}

void JsonAnswer::put_fields(const Table& table, size_t row) {
  std::string_view group;
  for (size_t at = 0; at < table.fields.size(); ++at) {
    const Field& field = table.fields[at];
    const Cell& cell = table.rows[row][at];
    if (field.key.empty() || (!field.group.empty() && std::holds_alternative<std::monostate>(cell))) continue;
    if (field.group != group) {
      if (!group.empty()) end();
      group = field.group;
      if (!group.empty()) begin_object(group);
    }
    put(field.key, cell);
  }
  if (!group.empty()) end();
}

void JsonAnswer::put(std::string_view key, const Table& table) {
  begin_array(key);
  for (size_t row = 0; row < table.rows.size(); ++row) {
    begin_object();
    put_fields(table, row);
    end();
  }
  end();
}

std::string JsonAnswer::finish() && {
  end();
  return std::move(text_) + '\n';
}

}  // namespace opscope
