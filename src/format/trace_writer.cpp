#include "format/trace_writer.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/file.hpp"
#include "format/bytes.hpp"

namespace opscope::format {

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t header_checksum(std::string_view header) { return checksum(header.substr(0, header.size() - 8)); }

TraceWriter::TraceWriter(std::string path, uint64_t bytes, uint64_t events)
    : path_(std::move(path)), bytes_(bytes), events_(events), compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, 1);
}

TraceWriter TraceWriter::create(const std::string& path, uint64_t recording_id) {
  FileHeader header{.version = kVersion, .recording_id = recording_id};
  kFileMagic.copy(header.magic, sizeof header.magic);
  header.checksum = header_checksum(bytes_of(header));
  if (const int code = File::open(path, O_WRONLY | O_CREAT | O_EXCL).write_at(0, bytes_of(header))) {
    unlink(path.c_str());
    throw Error(path + ": cannot write: " + describe_errno(code));
  }
  return {path, sizeof header, 0};
}

bool TraceWriter::compress(std::span<const std::string_view> pieces, size_t raw_bytes, size_t& stored_bytes) {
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

int TraceWriter::append(const BlockContents& contents, std::span<const std::string_view> pieces) {
  size_t raw_bytes = 0;
  for (const std::string_view piece : pieces) raw_bytes += piece.size();
  size_t stored_bytes = 0;
  if (!compress(pieces, raw_bytes, stored_bytes)) return ENOMEM;
  BlockHeader header{.stored_bytes = static_cast<uint32_t>(stored_bytes),
                     .raw_bytes = static_cast<uint32_t>(raw_bytes),
                     .events_before = events_,
                     .contents = contents,
                     .payload_checksum = checksum({block_.get() + sizeof header, stored_bytes})};
  kBlockMagic.copy(header.magic, sizeof header.magic);
  header.checksum = header_checksum(bytes_of(header));
  bytes_of(header).copy(block_.get(), sizeof header);

  const File file = File::try_open(path_, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file) return errno;
  if (const int code = file.write_at(bytes_, {block_.get(), sizeof header + stored_bytes})) {
    // If this fails too, the next block overwrites the part that was written.
    [[maybe_unused]] const int ignored = ftruncate(file.fd(), static_cast<off_t>(bytes_));
    return code;
  }
  bytes_ += sizeof header + stored_bytes;
  events_ += contents.events;
  return 0;
}

int TraceWriter::append_definitions(const ClockPair& clock, std::string_view payload) {
  return append({.type = BlockType::definitions, .clock = clock}, {&payload, 1});
}

}  // namespace opscope::format
