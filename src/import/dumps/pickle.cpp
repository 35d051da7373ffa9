#include "import/dumps/pickle.hpp"

#include <cmath>

#include "import/dumps/pickle_machine.hpp"

namespace opscope::pickle {

// Runs the machine, and moves it past the dull records whose form it has met.
class Document::Abridger {
 public:
  Abridger(Document& document, Abridging abridging)
      : document_(document), abridging_(abridging), machine_(document) {}

  Value::Item run() {
    for (;;) {
      if (is_passing_ && machine_.marks_.size() == kListDepth) meet_records();
      const auto opcode = machine_.take<uint8_t>();
      if (opcode == kStop) break;
      machine_.step(opcode);
    }
    const Value::Item root = machine_.top();
    if (document_.left_out_ > 0) put_back_the_last();
    return root;
  }

 private:
  static constexpr size_t kListDepth = 2;  // the marks of the root's members, and of the list's

  std::string_view rest() const { return {machine_.at_, machine_.end_}; }

  bool is_in_the_list() const {
    const size_t mark = machine_.marks_.back();
    return mark >= 2 && machine_.stack_[mark - 1].type == Value::Type::list &&
           Value(&document_, machine_.stack_[mark - 2]).bare() == abridging_.key;
  }

  bool has_record_ended(size_t stack_size) const {
    return machine_.marks_.size() == kListDepth && machine_.stack_.size() == stack_size + 1 &&
           (rest().starts_with(kEmptyDict) || rest().starts_with(kAppends));
  }

  void meet_records() {
    if (machine_.record_ != nullptr) {
      if (!has_record_ended(stack_size_)) return;
      const std::string_view record(std::exchange(machine_.record_, nullptr), machine_.at_);
      starts_.push_back(record.data());
      is_passing_ = abridging_.is_dull({&document_, machine_.top()});
      if (!is_passing_) return;
      forms_.learn(record, machine_.varying_, {machine_.memo_size() - memo_size_, machine_.put_numbers_});
    }
    if (!rest().starts_with(kEmptyDict) || !is_in_the_list()) return;
    const Value::Item list = machine_.stack_[machine_.marks_.back() - 1];
    if (!starts_.empty() && list.number != list_.number) throw Machine::NeedsAll();
    list_ = list;
    pass_over();
    if (!rest().starts_with(kEmptyDict)) return;
    machine_.record_ = machine_.at_;
    machine_.varying_.clear();
    machine_.put_numbers_.clear();
    stack_size_ = machine_.stack_.size();
    memo_size_ = machine_.memo_size();
  }

  void pass_over() {
    const size_t first = machine_.memo_size();
    size_t puts = 0;
    while (RecordForms::Form* const form = forms_.match(rest())) {
      // An object that is put out of turn may replace one that is asked for later.
      for (size_t next = first + puts; const size_t place : form->puts.numbers) {
        uint32_t number = 0;
        std::memcpy(&number, machine_.at_ + place, sizeof number);
        if (number != next++) throw Machine::NeedsAll();
      }
      form->last = machine_.at_;
      machine_.at_ += form->bytes;
      puts += form->puts.count;
      ++document_.left_out_;
    }
    if (puts > 0) machine_.gaps_.push_back({first, first + puts, first - machine_.memo_.size() + puts});
  }

  // Decodes the last record of each form, and gives it its place among the others.
  void put_back_the_last() {
    std::vector<std::pair<const char*, Value::Item>> records;
    Value(&document_, list_).for_each_element([&](Value record) {
      records.emplace_back(records.size() < starts_.size() ? starts_[records.size()] : machine_.end_,
                           record.item_);
    });
    machine_.record_ = nullptr;
    machine_.keeps_puts_ = false;
    for (const RecordForms::Form& form : forms_.all()) {
      if (form.last == nullptr) continue;
      for (machine_.at_ = form.last; machine_.at_ < form.last + form.bytes;)
        machine_.step(machine_.take<uint8_t>());
      records.emplace_back(form.last, machine_.top());
      --document_.left_out_;
    }
    std::ranges::stable_sort(records, {}, [](const auto& record) { return record.first; });
    document_.runs_[static_cast<size_t>(list_.number)] = {static_cast<uint32_t>(document_.items_.size()),
                                                          static_cast<uint32_t>(records.size())};
    for (const auto& record : records) document_.items_.push_back(record.second);
  }

  Document& document_;
  Abridging abridging_;
  Machine machine_;
  RecordForms forms_;
  bool is_passing_ = true;
  Value::Item list_;
  std::vector<const char*> starts_;        // of the records that were decoded while it was passing
  size_t stack_size_ = 0, memo_size_ = 0;  // as the last of those began
};

Document::Document(std::string path, std::string_view bytes, std::optional<Abridging> abridging)
    : path_(std::move(path)), bytes_(bytes), work_left_(64 * bytes.size() + (1 << 22)) {
  if (bytes.size() >= UINT32_MAX) throw Error(path_ + ": the pickle is over 4 GB; record fewer entries");
  try {
    if (abridging) {
      root_ = Abridger(*this, *abridging).run();
      return;
    }
  } catch (const Machine::NeedsAll&) {
    items_.clear();
    runs_.resize(1);
    left_out_ = 0;
  }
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
