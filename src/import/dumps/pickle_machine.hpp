#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "import/dumps/pickle.hpp"
#include "import/dumps/record_forms.hpp"

// Runs the instructions of a pickle that make plain data, and refuses the others.
namespace opscope::pickle {

// The names are those of Python's pickletools.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kPersId = 'P',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kDict = 'd',
  kAppends = 'e',
  kBinGet = 'h',
  kInst = 'i',
  kLongBinGet = 'j',
  kList = 'l',
  kObj = 'o',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj,
  kExt1,
  kExt2,
  kExt4,
  kTuple1,
  kTuple2,
  kTuple3,
  kNewTrue,
  kNewFalse,
  kLong1,
  kLong4,
  kShortBinUnicode,
  kBinUnicode8,
  kBinBytes8,
  kEmptySet,
  kAddItems,
  kFrozenSet,
  kNewObjEx,
  kStackGlobal,
  kMemoize,
  kFrame,
  kByteArray8
};

class Document::Machine {
 public:
  explicit Machine(Document& document)
      : document_(document), at_(document.bytes_.data()), end_(at_ + document.bytes_.size()) {}

  Value::Item run() {
    for (uint8_t opcode = take<uint8_t>(); opcode != kStop; opcode = take<uint8_t>()) step(opcode);
    return top();
  }

  // A memo's entry is asked for that lay in a record that was passed over.
  struct NeedsAll {};

 private:
  friend Abridger;

  using Item = Value::Item;
  using Type = Value::Type;

  [[noreturn]] void fail(std::string_view why) const {
    throw Error(fmt::format("{}: the pickle {} at byte {}; dump or copy it again", document_.path_, why,
                            at_ - document_.bytes_.data()));
  }

  const char* skip(uint64_t bytes) {
    if (bytes > static_cast<uint64_t>(end_ - at_)) fail("is cut short");
    at_ += bytes;
    return at_ - bytes;
  }

  template <typename Number>
  Number take() {
    static_assert(std::endian::native == std::endian::little);
    Number number;
    std::memcpy(&number, skip(sizeof number), sizeof number);
    return number;
  }

  // One that differs between records of a form.
  template <typename Number>
  Number take_varying() {
    note_varying(sizeof(Number));
    return take<Number>();
  }
  void note_varying(size_t bytes) {
    if (record_ != nullptr) varying_.push_back({static_cast<size_t>(at_ - record_), bytes});
  }

  void push(Item item) { stack_.push_back(item); }
  void push_integer(int64_t value) { push({Type::integer, 0, value}); }
  void push_text(uint64_t bytes) {
    push({Type::text, static_cast<uint32_t>(bytes), skip(bytes) - document_.bytes_.data()});
  }

  // Up to 2^64 it wraps, so that an address keeps its bits. A larger one is missing.
  void push_long(uint64_t bytes) {
    note_varying(bytes);
    const char* const digits = skip(bytes);
    if (bytes > 9 || (bytes == 9 && digits[8] != 0)) return push({});
    int64_t value = bytes > 0 && static_cast<int8_t>(digits[bytes - 1]) < 0 ? -1 : 0;
    std::memcpy(&value, digits, std::min<uint64_t>(bytes, sizeof value));
    push_integer(value);
  }

  // Where the last `count` items begin.
  size_t last(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) fail("is damaged");
    return stack_.size() - count;
  }
  Item top() const { return stack_[last(1)]; }

  size_t pop_mark() {
    if (marks_.empty()) fail("is damaged");
    const size_t first = marks_.back();
    marks_.pop_back();
    return first;
  }

  // Moves the items from `first` on into a new run.
  uint32_t make_run(size_t first) {
    std::vector<Item>& items = document_.items_;
    document_.runs_.push_back(
        {static_cast<uint32_t>(items.size()), static_cast<uint32_t>(stack_.size() - first)});
    for (size_t at = first; at < stack_.size(); ++at) items.push_back(stack_[at]);
    stack_.resize(first);
    return static_cast<uint32_t>(document_.runs_.size() - 1);
  }

  void push_container(Type type, size_t first) { push({type, 0, make_run(first)}); }

  // Adds the items from `first` on to the container below them.
  void extend(Type type, size_t first) {
    if (first == 0 || stack_[first - 1].type != type) fail("is damaged");
    std::vector<Run>& runs = document_.runs_;
    const auto head = static_cast<size_t>(stack_[first - 1].number);
    const uint32_t added = make_run(first);
    if (runs[head].count == 0 && runs[head].last == 0) {
      runs[head] = runs[added];
      runs.pop_back();
    } else {
      runs[runs[head].last != 0 ? runs[head].last : head].next = added;
      runs[head].last = added;
    }
  }

  size_t memo_size() const { return memo_.size() + (gaps_.empty() ? 0 : gaps_.back().all); }

  // Where an entry lies in `memo_`.
  size_t stored_place(size_t place) const {
    if (gaps_.empty() || place < gaps_.front().first) return place;
    const Gap& gap = std::ranges::upper_bound(gaps_, place, {}, &Gap::first)[-1];
    if (place < gap.end) throw NeedsAll();
    return place - gap.all;
  }

  void put(size_t number) {
    if (!keeps_puts_) return;
    const size_t place = stored_place(number);
    if (place == memo_.size()) return memo_.push_back(top());
    // Picklers count up, so a number is never far beyond the bytes read.
    if (place > static_cast<size_t>(at_ - document_.bytes_.data()) + 256) fail("is damaged");
    if (place > memo_.size()) memo_.resize(place + 1);
    memo_[place] = top();
  }

  void get(size_t number) {
    const size_t place = stored_place(number);
    if (place >= memo_.size()) fail("is damaged");
    push(memo_[place]);
  }

  [[gnu::always_inline]] void step(uint8_t opcode) {
    switch (opcode) {
      case kProto:
        return static_cast<void>(skip(1));
      case kFrame:
        return static_cast<void>(skip(8));
      case kMark:
        return marks_.push_back(stack_.size());
      case kPop:
        return stack_.resize(last(1));
      case kPopMark:
        return stack_.resize(pop_mark());
      case kDup:
        return push(top());
      case kNone:
        return push({});
      case kNewTrue:
        return push_integer(1);
      case kNewFalse:
        return push_integer(0);
      case kBinInt:
        return push_integer(take_varying<int32_t>());
      case kBinInt1:
        return push_integer(take_varying<uint8_t>());
      case kBinInt2:
        return push_integer(take_varying<uint16_t>());
      case kLong1:
        return push_long(take<uint8_t>());
      case kLong4:
        return push_long(take<uint32_t>());
      case kBinFloat:
        return push({Type::real, 0, static_cast<int64_t>(__builtin_bswap64(take_varying<uint64_t>()))});
      case kShortBinUnicode:
      case kShortBinString:
      case kShortBinBytes:
        return push_text(take<uint8_t>());
      case kBinUnicode:
      case kBinString:
      case kBinBytes:
        return push_text(take<uint32_t>());
      case kBinUnicode8:
      case kBinBytes8:
      case kByteArray8:
        return push_text(take<uint64_t>());
      case kEmptyList:
      case kEmptyTuple:
      case kEmptySet:
        return push_container(Type::list, stack_.size());
      case kEmptyDict:
        return push_container(Type::dict, stack_.size());
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return push_container(Type::list, last(opcode - kTuple1 + 1));
      case kTuple:
      case kList:
      case kFrozenSet:
        return push_container(Type::list, pop_mark());
      case kDict:
        return push_container(Type::dict, pop_mark());
      case kAppend:
        return extend(Type::list, last(1));
      case kAppends:
      case kAddItems:
        return extend(Type::list, pop_mark());
      case kSetItem:
        return extend(Type::dict, last(2));
      case kSetItems:
        return extend(Type::dict, pop_mark());
      case kMemoize:
        return put(memo_size());
      case kBinPut:
        return put(take<uint8_t>());
      case kLongBinPut:
        if (record_ != nullptr) put_numbers_.push_back(static_cast<size_t>(at_ - record_));
        return put(take_varying<uint32_t>());
      case kBinGet:
        return get(take<uint8_t>());
      case kLongBinGet:
        return get(take<uint32_t>());
      case kGlobal:
      case kStackGlobal:
      case kInst:
      case kObj:
      case kNewObj:
      case kNewObjEx:
      case kReduce:
      case kBuild:
      case kExt1:
      case kExt2:
      case kExt4:
      case kPersId:
      case kBinPersId:
        throw Error(document_.path_ +
                    ": the pickle names code, and opscope reads only plain data, so nothing was run; "
                    "give a flight-recorder dump or a memory snapshot as PyTorch wrote it");
      default:
        fail("is damaged");
    }
  }

  Document& document_;
  const char *at_, *end_;
  std::vector<Item> stack_, memo_;
  std::vector<size_t> marks_;

  // The abridger's:
  struct Gap {
    size_t first, end;  // numbers that the memo lacks
    size_t all;         // how many it lacks, up to `end`
  };
  std::vector<Gap> gaps_;
  const char* record_ = nullptr;  // that is being decoded
  std::vector<RecordForms::Bytes> varying_;
  std::vector<size_t> put_numbers_;  // where they stand in it
  bool keeps_puts_ = true;
};

}  // namespace opscope::pickle
