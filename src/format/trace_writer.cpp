#include "format/trace_writer.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include <cerrno>

#include "base/file.hpp"
#include "format/bytes.hpp"

namespace opscope::format {

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t header_checksum(std::string_view header) { return checksum(header.substr(0, header.size() - 8)); }

BlockMaker::BlockMaker() : compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, 1);
}

bool BlockMaker::compress(std::span<const std::string_view> pieces, size_t raw_bytes, size_t& stored_bytes) {
  const size_t capacity = sizeof(BlockHeader) + ZSTD_compressBound(raw_bytes) + 32 * pieces.size();
  if (capacity > block_capacity_) {
    block_.reset(new char[capacity]);
    block_capacity_ = capacity;
  }
  ZSTD_CCtx_reset(compressor_.get(), ZSTD_reset_session_only);
  ZSTD_CCtx_setPledgedSrcSize(compressor_.get(), raw_bytes);
  ZSTD_outBuffer out{block_.get() + sizeof(BlockHeader), capacity - sizeof(BlockHeader), 0};
  for (const std::string_view& piece : pieces) {
    // A flush after a long piece gives each column entropy tables of its own.
    const ZSTD_EndDirective then = &piece == &pieces.back() ? ZSTD_e_end
                                   : piece.size() > 256     ? ZSTD_e_flush
                                                            : ZSTD_e_continue;
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    size_t left = 0;
    do {
      left = ZSTD_compressStream2(compressor_.get(), &out, &in, then);
      if (ZSTD_isError(left) != 0 || out.pos == out.size) return false;
    } while (in.pos < in.size || (then != ZSTD_e_continue && left > 0));
  }
  stored_bytes = out.pos;
  return true;
}

std::string_view BlockMaker::make(const BlockContents& contents, std::span<const std::string_view> pieces,
                                  uint64_t events_before, uint32_t serial) {
  size_t raw_bytes = 0;
  for (const std::string_view piece : pieces) raw_bytes += piece.size();
  size_t stored_bytes = 0;
  if (!compress(pieces, raw_bytes, stored_bytes)) throw std::bad_alloc();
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
