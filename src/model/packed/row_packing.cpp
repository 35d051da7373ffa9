#include "model/packed/row_packing.hpp"

#include <protozero/varint.hpp>

#include "model/outline.hpp"

// A row is its count of numbers; for each 64 of them, a mask of those that changed and their differences; and
// its new texts. A text's number is its length, or -1 if the row before had it too.
namespace opscope {

template struct RowPage<StepRow>;

size_t rows_a_page() { return std::clamp<size_t>(piece_events() / 64, 4, 1024); }

void PageWriter::text(const std::string& given) {
  texts_.resize(std::max(texts_.size(), next_text_ + 1));
  std::string& before = texts_[next_text_++];
  number(given == before ? -1 : std::ssize(given));
  if (given != before) new_texts_ += before = given;
}

[[gnu::noinline]] void PageWriter::end_row() {
  before_.resize(std::max(before_.size(), numbers_.size()));
  protozero::write_varint(std::back_inserter(bytes_), numbers_.size());
  for (size_t first = 0; first < numbers_.size(); first += 64) {
    uint64_t changed = 0;
    for (size_t at = first; at < std::min(first + 64, numbers_.size()); ++at)
      changed |= uint64_t{numbers_[at] != before_[at]} << (at - first);
    protozero::write_varint(std::back_inserter(bytes_), changed);
    for (; changed != 0; changed &= changed - 1) {
      const size_t at = first + static_cast<size_t>(std::countr_zero(changed));
      const uint64_t change = static_cast<uint64_t>(numbers_[at]) -
                              static_cast<uint64_t>(std::exchange(before_[at], numbers_[at]));
      protozero::write_varint(std::back_inserter(bytes_),
                              protozero::encode_zigzag64(static_cast<int64_t>(change)));
    }
  }
  if (!new_texts_.empty()) bytes_ += std::exchange(new_texts_, {});
  numbers_.clear();
  next_text_ = 0;
}

[[gnu::noinline]] bool PageReader::begin_row() {
  if (offset_ == bytes_.size()) return false;
  const char* next = bytes_.data() + offset_;
  const auto take = [&] { return protozero::decode_varint(&next, bytes_.data() + bytes_.size()); };
  const size_t count = take();
  numbers_.resize(std::max(numbers_.size(), count));
  for (size_t first = 0; first < count; first += 64) {
    for (uint64_t changed = take(); changed != 0; changed &= changed - 1) {
      int64_t& number = numbers_[first + static_cast<size_t>(std::countr_zero(changed))];
      number = static_cast<int64_t>(static_cast<uint64_t>(number) +
                                    static_cast<uint64_t>(protozero::decode_zigzag64(take())));
    }
  }
  offset_ = static_cast<size_t>(next - bytes_.data());
  next_ = next_text_ = 0;
  return true;
}

void PageReader::text(std::string& into) {
  texts_.resize(std::max(texts_.size(), next_text_ + 1));
  std::string& known = texts_[next_text_++];
  if (const int64_t size = numbers_[next_++]; size >= 0) {
    known.assign(bytes_, offset_, static_cast<size_t>(size));
    offset_ += known.size();
  }
  into = known;
}

}  // namespace opscope
