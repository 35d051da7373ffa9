#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "import/chrome/event.hpp"
#include "import/chrome/parser.hpp"
#include "import/chrome/range_pairing.hpp"
#include "import/reader.hpp"
#include "model/builder.hpp"

namespace opscope::chrome {

// Makes tables from a Chrome trace of no particular producer. A producer's handler derives from it and
// overrides what that producer does in its own way.
//
// Event has no field for the time base: "baseTimeNanoseconds" may come last, and is added in finish().
class Timeline : public EventHandler {
 public:
  explicit Timeline(std::string producer) : builder_(std::move(producer)) {}
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  // Parses a file, or several in turn. Damage goes into the quality. Throws Error if the file has no list of
  // events.
  void read(const std::filesystem::path& path, Progress& progress);
  // `damage` is looked at after the last byte, as InputStream::damage.
  void read(const std::string& name, const ReadBytes& bytes, const std::string& damage = {});
  Tables finish();
  // The same, for a file that may hold several.
  virtual std::vector<Tables> finish_ranks();

  // After read(): a handler that is to read the file again, with what this one has learnt. As a rule, null.
  virtual std::unique_ptr<Timeline> for_second_reading() { return nullptr; }

  TablesBuilder& builder() { return builder_; }
  bool has_process_named(std::string_view name) const;

  // Sends each event to one of the functions below, by its phase.
  void on_event(const Event& event) override;
  void on_metadata(std::string_view key, JsonValue value) override;

 protected:
  // An X event, or a begin joined with its end (B/E, b/e, S/F), with the arguments of both. The joined ones
  // come late, in batches. By default it becomes a user scope with its arguments.
  virtual void on_range(const Event& event);
  // The phases s, t and f. Flows between host ranges have no table, so by default they are passed over.
  virtual void on_flow(const Event& /*event*/) {}
  virtual void on_instant(const Event& event);
  // After the last event and before the builder finishes.
  virtual void on_end() {}
  // For what needs parents and launches. The time base has been added.
  virtual void on_finished(Tables& /*tables*/) {}

  // A pid or tid as a number. One that is a word gets a negative number of its own.
  int64_t number_of(JsonValue id);
  // The event's host thread, which is added to the tables. Do not call it for a device's events.
  ThreadId thread_of(const Event& event);

  // What M events have said so far; they may come last. Empty if nothing.
  std::string_view process_name(int64_t pid) const;
  std::string_view process_labels(int64_t pid) const;
  std::string_view thread_name(int64_t pid, int64_t tid) const;

  // The range as a row, with its thread, name and flags set.
  ScopeRow scope_row(const Event& event, ScopeKind kind);
  // Keeps the arguments that are numbers or strings.
  void add_arguments(const Event& event, ScopeId scope);
  // Does nothing if `text` is empty.
  void add_text_argument(ScopeId scope, std::string_view key, std::string_view text);
  StringId intern(JsonValue value) { return builder_.intern(value.text(scratch_)); }

 private:
  void on_counter(const Event& event);
  void on_description(const Event& event);
  void name_processes_and_threads();

  TablesBuilder builder_;
  RangePairing pairing_{builder_.quality(), [this](const Event& range) { on_range(range); }};
  std::map<std::string, int64_t, std::less<>> word_ids_;
  std::unordered_map<int64_t, std::string> words_, process_names_, process_labels_;
  std::map<std::pair<int64_t, int64_t>, std::string> thread_names_;
  std::string last_pid_, last_tid_;
  ThreadId last_thread_ = ThreadId::none;
  std::string scratch_;
};

// Of a number or a string.
Argument argument_of(ScopeId scope, std::string_view key, JsonValue value, TablesBuilder& builder);

}  // namespace opscope::chrome
