#include "import/dumps/pickle.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.hpp"

namespace opscope::pickle {
namespace {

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

}  // namespace

class Document::Machine {
 public:
  explicit Machine(Document& document)
      : document_(document), at_(document.bytes_.data()), end_(at_ + document.bytes_.size()) {}

  Value::Item run() {
    for (uint8_t opcode = take<uint8_t>(); opcode != kStop; opcode = take<uint8_t>()) step(opcode);
    return top();
  }

 private:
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

  void push(Item item) { stack_.push_back(item); }
  void push_integer(int64_t value) { push({Type::integer, 0, value}); }
  void push_text(uint64_t bytes) {
    push({Type::text, static_cast<uint32_t>(bytes), skip(bytes) - document_.bytes_.data()});
  }

  // Up to 2^64 it wraps, so that an address keeps its bits. A larger one is missing.
  void push_long(uint64_t bytes) {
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

  void put(size_t place) {
    if (place == memo_.size()) return memo_.push_back(top());
    // Picklers count up, so a number is never far beyond the bytes read.
    if (place > static_cast<size_t>(at_ - document_.bytes_.data()) + 256) fail("is damaged");
    if (place > memo_.size()) memo_.resize(place + 1);
    memo_[place] = top();
  }

  void get(size_t place) {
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
        return push_integer(take<int32_t>());
      case kBinInt1:
        return push_integer(take<uint8_t>());
      case kBinInt2:
        return push_integer(take<uint16_t>());
      case kLong1:
        return push_long(take<uint8_t>());
      case kLong4:
        return push_long(take<uint32_t>());
      case kBinFloat:
        return push({Type::real, 0, static_cast<int64_t>(__builtin_bswap64(take<uint64_t>()))});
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
        return put(memo_.size());
      case kBinPut:
        return put(take<uint8_t>());
      case kLongBinPut:
        return put(take<uint32_t>());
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
};

Document::Document(std::string path, std::string_view bytes)
    : path_(std::move(path)), bytes_(bytes), work_left_(64 * bytes.size() + (1 << 22)) {
  if (bytes.size() >= UINT32_MAX) throw Error(path_ + ": the pickle is over 4 GB; record fewer entries");
  items_.reserve(bytes.size() / 3);
  runs_.reserve(bytes.size() / 16);
  root_ = Machine(*this).run();
}

void Document::refuse_repeats() const {
  throw Error(path_ +
              ": the pickle repeats its objects far more than any dump does; give one as PyTorch wrote it");
}

std::optional<int64_t> Value::integer() const {
  if (item_.type == Type::integer) return item_.number;
  const auto real = std::bit_cast<double>(item_.number);
  return item_.type == Type::real && std::abs(real) < 9e18 ? std::optional(static_cast<int64_t>(real))
                                                           : std::nullopt;
}

Value Value::operator[](std::string_view key) const {
  Value found;
  for_each_member([&](std::string_view name, Value value) {
    if (name == key) found = value;
  });
  return found;
}

}  // namespace opscope::pickle
