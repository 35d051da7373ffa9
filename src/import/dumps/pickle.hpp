#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Python's pickles, of protocols 2 to 5, as plain data. Nothing here can import, call or build an object.
namespace opscope::pickle {

inline bool begins_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

class Document;

// A view into a Document. Its functions are those of chrome::JsonValue, and a default one is missing.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return item_.type != Type::none; }
  bool is_array() const { return item_.type == Type::list; }
  bool is_object() const { return item_.type == Type::dict; }

  // Empty for what is no text.
  std::string_view bare() const;
  std::string_view text(std::string& /*scratch*/) const { return bare(); }
  // A bool is 0 or 1, and a fraction is cut off.
  std::optional<int64_t> integer() const;
  // The same for two views of one list or dict. Pickles name a repeated object again by its number.
  size_t identity() const { return static_cast<size_t>(item_.number); }

  Value operator[](std::string_view key) const;
  template <typename Visit>
  void for_each_member(Visit visit) const;
  template <typename Visit>
  void for_each_element(Visit visit) const;

 private:
  friend class Document;

  // Tuples and sets are lists, and bytes are text.
  enum class Type : uint8_t { none, integer, real, text, list, dict };

  struct Item {
    Type type = Type::none;
    uint32_t size = 0;   // of a text
    int64_t number = 0;  // the value, a real's bits, a text's place, or a container's first run
  };

  Value(const Document* document, Item item) : document_(document), item_(item) {}

  const Document* document_ = nullptr;
  Item item_;
};

// Which records a reader can do without: the dicts in the root's list `key`, up to the first that `is_dull`
// denies. Of those that differ only in their numbers, it is asked of the first, and the first and the last
// are kept.
struct Abridging {
  std::string_view key;
  bool (*is_dull)(Value record);
};

class Document {
 public:
  // `bytes` must outlive it. Throws Error, which names `path`, for a pickle that is cut, is damaged or names
  // code.
  Document(std::string path, std::string_view bytes, std::optional<Abridging> abridging = std::nullopt);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  Value root() const { return {this, root_}; }
  size_t left_out() const { return left_out_; }

 private:
  friend class Value;
  class Machine;
  class Abridger;

  // A container's items, as far as they were added at once.
  struct Run {
    uint32_t first = 0, count = 0;
    uint32_t next = 0, last = 0;  // 0 for none; only a first run knows the last
  };

  // A small pickle can name one large object very often, so that a walk would never end. That throws Error.
  void spend(uint64_t work) const {
    if (work > work_left_) refuse_repeats();
    work_left_ -= work;
  }
  [[noreturn]] void refuse_repeats() const;

  std::string path_;
  std::string_view bytes_;
  std::vector<Value::Item> items_;
  std::vector<Run> runs_{1};
  Value::Item root_;
  size_t left_out_ = 0;
  mutable uint64_t work_left_;
};

inline std::string_view Value::bare() const {
  if (item_.type != Type::text) return {};
  document_->spend(item_.size / 64);
  return {document_->bytes_.data() + item_.number, item_.size};
}

template <typename Visit>
void Value::for_each_member(Visit visit) const {
  if (!is_object()) return;
  for (size_t at = identity(); at != 0; at = document_->runs_[at].next) {
    const Document::Run run = document_->runs_[at];
    document_->spend(run.count + 1);
    const Item* const items = document_->items_.data() + run.first;
    for (size_t place = 0; place + 1 < run.count; place += 2)
      visit(Value(document_, items[place]).bare(), Value(document_, items[place + 1]));
  }
}

template <typename Visit>
void Value::for_each_element(Visit visit) const {
  if (!is_array()) return;
  for (size_t at = identity(); at != 0; at = document_->runs_[at].next) {
    const Document::Run run = document_->runs_[at];
    document_->spend(run.count + 1);
    for (size_t place = 0; place < run.count; ++place)
      visit(Value(document_, document_->items_[run.first + place]));
  }
}

}  // namespace opscope::pickle
