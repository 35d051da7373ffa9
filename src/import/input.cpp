#include "import/input.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/file.hpp"

namespace opscope {

class InputStream::Decoder {
 public:
  enum class State : uint8_t { inside, between_members, damaged, window_too_large };

  virtual ~Decoder() = default;
  virtual std::string_view name() const = 0;
  // Drops what it has used from the front of both.
  virtual State decode(std::span<char>& from, std::span<char>& into) = 0;
};

namespace {

using State = InputStream::Decoder::State;

constexpr size_t kStoredPieceBytes = 64 << 10;

class GzipDecoder final : public InputStream::Decoder {
 public:
  GzipDecoder() { begin_member(); }

  std::string_view name() const override { return "gzip"; }

  State decode(std::span<char>& from, std::span<char>& into) override {
    if (state_.block_state == ISAL_BLOCK_FINISH) {
      // Archivers and cut-short copies pad with zeros.
      while (!from.empty() && from.front() == 0) from = from.subspan(1);
      if (from.empty()) return State::between_members;
      if (from.front() != '\x1f') return State::damaged;
      begin_member();
    }
    const size_t room = std::min<size_t>(into.size(), 1 << 30);
    state_.next_in = reinterpret_cast<uint8_t*>(from.data());
    state_.avail_in = static_cast<uint32_t>(from.size());
    state_.next_out = reinterpret_cast<uint8_t*>(into.data());
    state_.avail_out = static_cast<uint32_t>(room);
    // ISA-L 2.30 loses its place in a header that spans two calls, unless the caller keeps the header.
    int code = in_header_ ? isal_read_gzip_header(&state_, &header_) : ISAL_DECOMP_OK;
    if (code == ISAL_DECOMP_OK) {
      in_header_ = false;
      code = isal_inflate(&state_);
    }
    // After an error the counts may have wrapped.
    from = from.last(std::min<size_t>(state_.avail_in, from.size()));
    into = into.subspan(room - std::min<size_t>(state_.avail_out, room));
    if (code < 0) return State::damaged;
    return state_.block_state == ISAL_BLOCK_FINISH ? State::between_members : State::inside;
  }

 private:
  void begin_member() {
    isal_inflate_init(&state_);
    isal_gzip_header_init(&header_);
    state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
    in_header_ = true;
  }

  inflate_state state_{};
  isal_gzip_header header_{};
  bool in_header_ = true;
};

class ZstdDecoder final : public InputStream::Decoder {
 public:
  ZstdDecoder() {
    if (!context_) throw std::bad_alloc();
  }

  std::string_view name() const override { return "zstd"; }

  State decode(std::span<char>& from, std::span<char>& into) override {
    if (between_frames_ && from.empty()) return State::between_members;
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{into.data(), into.size(), 0};
    const size_t code = ZSTD_decompressStream(context_.get(), &out, &in);
    from = from.subspan(in.pos);
    into = into.subspan(out.pos);
    if (ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge) return State::window_too_large;
    if (ZSTD_isError(code) != 0) return State::damaged;
    between_frames_ = code == 0;
    return between_frames_ ? State::between_members : State::inside;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool between_frames_ = false;
};

std::unique_ptr<InputStream::Decoder> decoder_for(std::string_view magic) {
  if (magic.starts_with("\x1f\x8b")) return std::make_unique<GzipDecoder>();
  // pzstd begins with a skippable frame.
  const bool skippable = magic.size() == 4 && (magic[0] & 0xF0) == 0x50 && magic.ends_with("\x2a\x4d\x18");
  if (magic == "\x28\xb5\x2f\xfd" || skippable) return std::make_unique<ZstdDecoder>();
  return nullptr;
}

}  // namespace

struct InputStream::Stored {
  File file;
  uint64_t offset = 0;
  std::span<char> unused;
  std::array<char, kStoredPieceBytes> piece;
};

InputStream::InputStream(const std::filesystem::path& path, Progress* progress)
    : path_(path), progress_(progress), stored_(new Stored) {
  // Without O_NONBLOCK, a file that has become a FIFO since it was listed would hang the open.
  stored_->file = File::open(path_, O_RDONLY | O_NONBLOCK);
  std::array<char, 4> magic{};
  const size_t count = read_stored(magic, false);
  decoder_ = decoder_for({magic.data(), count});
}

InputStream::~InputStream() = default;

size_t InputStream::read_stored(std::span<char> into, bool advance) {
  size_t count = 0;
  try {
    count = stored_->file.read_at(stored_->offset, into);
  } catch (const Error& error) {
    damage_ = fmt::format("{}: {}; check the disk, or copy the file again", path_, error.what());
  }
  if (advance) {
    stored_->offset += count;
    if (progress_ != nullptr) progress_->done_bytes += count;
  }
  return count;
}

size_t InputStream::read(std::span<char> into) {
  if (!decoder_) return read_stored(into, true);
  std::span<char> room = into;
  while (!room.empty() && !ended_) {
    std::span<char>& unused = stored_->unused;
    if (unused.empty()) unused = {stored_->piece.data(), read_stored(stored_->piece, true)};
    const size_t unused_before = unused.size();
    const size_t room_before = room.size();
    const State state = decoder_->decode(unused, room);
    given_bytes_ += room_before - room.size();
    ended_ = state == State::damaged || (unused.size() == unused_before && room.size() == room_before);
    if (state == State::window_too_large) {
      ended_ = true;
      damage_ = path_ + ": its zstd window is over 128 MiB; decompress it first with `zstd -d --long=31`";
    } else if (ended_ && state != State::between_members) {
      damage_ =
          fmt::format("{}: its {} stream is {} after {} bytes; copy the file again", path_, decoder_->name(),
                      state == State::damaged ? "damaged" : "cut short", given_bytes_);
    }
    if (given_bytes_ > kExpansionAllowanceBytes + kMaxExpansion * (stored_->offset - unused.size())) {
      throw Error(
          fmt::format("{}: it expands more than {} times, which no trace does; if you trust it, "
                      "decompress it first",
                      path_, kMaxExpansion));
    }
  }
  return into.size() - room.size();
}

std::string InputStream::read_rest(size_t limit_bytes) {
  std::string bytes;
  while (bytes.size() < limit_bytes) {
    const size_t held = bytes.size();
    bytes.resize(held + std::min(limit_bytes - held, std::clamp<size_t>(held, kStoredPieceBytes, 16 << 20)));
    const size_t count = read(std::span(bytes).subspan(held));
    if (held + count < bytes.size()) return bytes.erase(held + count);
  }
  return bytes;
}

}  // namespace opscope
