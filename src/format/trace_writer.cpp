#include "format/trace_writer.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>
#define ZSTD_STATIC_LINKING_ONLY  // for the literals' mode
#include <zstd.h>

#include <cerrno>

#include "base/file.hpp"
#include "format/bytes.hpp"

namespace opscope::format {
namespace {

// Less gains nothing by a frame of its own.
constexpr size_t kLeastNoiseBytes = 4096;

size_t bytes_in(std::span<const std::string_view> pieces) {
  size_t bytes = 0;
  for (const std::string_view piece : pieces) bytes += piece.size();
  return bytes;
}

}  // namespace

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t header_checksum(std::string_view header) { return checksum(header.substr(0, header.size() - 8)); }

BlockMaker::BlockMaker() : compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_literalCompressionMode, ZSTD_lcm_huffman);
}

void BlockMaker::add_frame(std::span<const std::string_view> pieces, Matches matches) {
  ZSTD_CCtx_reset(compressor_.get(), ZSTD_reset_session_only);
  ZSTD_CCtx_setPledgedSrcSize(compressor_.get(), bytes_in(pieces));
  // At this level, it is how far the search leaps.
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_targetLength,
                         matches == Matches::sought ? 0 : ZSTD_TARGETLENGTH_MAX);
  ZSTD_outBuffer out{block_.get(), block_capacity_, block_bytes_};
  for (const std::string_view& piece : pieces) {
    // A flush after a long piece gives each column entropy tables of its own.
    const ZSTD_EndDirective then = &piece == &pieces.back() ? ZSTD_e_end
                                   : piece.size() > 256     ? ZSTD_e_flush
                                                            : ZSTD_e_continue;
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    size_t left = 0;
    do {
      left = ZSTD_compressStream2(compressor_.get(), &out, &in, then);
      if (ZSTD_isError(left) != 0 || out.pos == out.size) throw std::bad_alloc();
    } while (in.pos < in.size || (then != ZSTD_e_continue && left > 0));
  }
  block_bytes_ = out.pos;
}

std::string_view BlockMaker::make(const BlockContents& contents, Payload payload, uint64_t events_before,
                                  uint32_t serial) {
  const auto [pieces, noise] = payload;
  const size_t raw_bytes = bytes_in(pieces);
  const size_t capacity = sizeof(BlockHeader) + ZSTD_compressBound(raw_bytes) + 64 * pieces.size();
  if (capacity > block_capacity_) {
    block_.reset(new char[capacity]);
    block_capacity_ = capacity;
  }
  block_bytes_ = sizeof(BlockHeader);
  if (noise != nullptr && noise->size() >= kLeastNoiseBytes) {
    const auto place = static_cast<size_t>(noise - pieces.data());
    add_frame(pieces.first(place), Matches::sought);
    add_frame({noise, 1}, Matches::passed_over);
    add_frame(pieces.subspan(place + 1), Matches::sought);
  } else {
    add_frame(pieces, Matches::sought);
  }
  const size_t stored_bytes = block_bytes_ - sizeof(BlockHeader);
  BlockHeader header{.stored_bytes = static_cast<uint32_t>(stored_bytes),
                     .raw_bytes = static_cast<uint32_t>(raw_bytes),
                     .serial = serial,
                     .events_before = events_before,
                     .contents = contents,
                     .payload_checksum = checksum({block_.get() + sizeof header, stored_bytes})};
  kBlockMagic.copy(header.magic, sizeof header.magic);
  header.checksum = header_checksum(bytes_of(header));
  bytes_of(header).copy(block_.get(), sizeof header);
  return {block_.get(), sizeof header + stored_bytes};
}

FileHeader make_file_header(uint64_t recording_id, uint32_t part) {
  FileHeader header{.version = kVersion, .part = part, .recording_id = recording_id};
  kFileMagic.copy(header.magic, sizeof header.magic);
  header.checksum = header_checksum(bytes_of(header));
  return header;
}

BlockFile BlockFile::planned(std::string path, uint64_t recording_id, uint32_t part) {
  BlockFile file(std::move(path), 0);
  file.header_ = make_file_header(recording_id, part);
  return file;
}

int BlockFile::append(std::string_view block) {
  const bool is_new = bytes_ == 0;
  const File file =
      File::try_open(path_, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | (is_new ? O_CREAT | O_EXCL : 0));
  if (!file) return errno;
  const uint64_t offset = is_new ? sizeof header_ : bytes_;
  int code = is_new ? file.write_at(0, bytes_of(header_)) : 0;
  if (code == 0) code = file.write_at(offset, block);
  if (code == 0) {
    bytes_ = offset + block.size();
  } else if (is_new) {
    unlink(path_.c_str());
  } else {
    // If this fails too, the next block overwrites the part that was written.
    [[maybe_unused]] const int ignored = ftruncate(file.fd(), static_cast<off_t>(bytes_));
  }
  return code;
}

}  // namespace opscope::format
