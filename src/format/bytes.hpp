#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

// The encodings that records are made of: LEB128 numbers, counted text, and fixed little-endian values.
namespace opscope::format {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kMostNumberBytes = 10;

inline char* put_number(char* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

inline size_t number_bytes(uint64_t value) { return value < 0x80 ? 1 : (std::bit_width(value) + 6) / 7; }

inline uint64_t zigzag(int64_t value) {
  return static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
}

inline int64_t unzigzag(uint64_t value) { return static_cast<int64_t>(value >> 1 ^ (0 - (value & 1))); }

template <typename Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// `Sink` is anything with append(const char*, size_t).
template <typename Sink>
class ByteWriter {
 public:
  explicit ByteWriter(Sink& sink) : sink_(sink) {}

  ByteWriter& raw(std::string_view bytes) {
    sink_.append(bytes.data(), bytes.size());
    return *this;
  }
  ByteWriter& number(uint64_t value) {
    char buffer[kMostNumberBytes];
    return raw({buffer, put_number(buffer, value)});
  }
  ByteWriter& signed_number(int64_t value) { return number(zigzag(value)); }
  ByteWriter& text(std::string_view bytes) { return number(bytes.size()).raw(bytes); }
  ByteWriter& real(double value) { return raw(bytes_of(value)); }

 private:
  Sink& sink_;
};

// Past the end it gives zeros and empty text, so a field that a later version appends reads as absent in an
// older record. overran() tells whether that happened.
class ByteReader {
 public:
  ByteReader() = default;
  explicit ByteReader(std::string_view bytes) : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool empty() const { return next_ == end_; }
  bool overran() const { return overran_; }
  std::string_view rest() const { return {next_, static_cast<size_t>(end_ - next_)}; }

  uint8_t byte() {
    if (empty()) [[unlikely]] {
      overran_ = true;
      return 0;
    }
    return static_cast<uint8_t>(*next_++);
  }
  uint64_t number() {
    uint64_t value = byte();
    if (value < 0x80) [[likely]]
      return value;
    value &= 0x7FU;
    for (unsigned shift = 7; shift < 64; shift += 7) {
      const uint8_t next = byte();
      value |= uint64_t{next & 0x7FU} << shift;
      if (next < 0x80) break;
    }
    return value;
  }
  int64_t signed_number() { return unzigzag(number()); }
  std::string_view raw(uint64_t count) {
    if (count > rest().size()) [[unlikely]] {
      overran_ = true;
      count = rest().size();
    }
    next_ += count;
    return {next_ - count, count};
  }
  std::string_view text() { return raw(number()); }
  double real() { return std::bit_cast<double>(fixed()); }
  uint64_t fixed() {
    uint64_t value = 0;
    // A copy of a fixed size is one load.
    if (const std::string_view bytes = raw(sizeof value); bytes.size() == sizeof value)
      std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

 private:
  const char *next_ = nullptr, *end_ = nullptr;
  bool overran_ = false;
};

}  // namespace opscope::format
