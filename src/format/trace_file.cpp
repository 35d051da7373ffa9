#include "format/trace_file.hpp"

#include <fcntl.h>
#include <zstd.h>

#include "base/error.hpp"
#include "format/sketch.hpp"
#include "format/trace_writer.hpp"

namespace opscope::format {
namespace {

template <typename Header>
bool read_header(const File& file, uint64_t offset, std::string_view magic, Header& header) {
  return file.read_at(offset, {reinterpret_cast<char*>(&header), sizeof header}) == sizeof header &&
         bytes_of(header).starts_with(magic) && header.checksum == header_checksum(bytes_of(header));
}

// Making one asks the processor for its features, which is slow in a virtual machine.
ZSTD_DCtx* decompressor() {
  thread_local std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> own(nullptr, ZSTD_freeDCtx);
  if (!own) own.reset(ZSTD_createDCtx());
  if (!own) throw std::bad_alloc();
  return own.get();
}

}  // namespace

TraceFile::TraceFile(const std::string& path) : file_(File::open(path, O_RDONLY | O_NONBLOCK)) {
  FileHeader header{};
  if (!read_header(file_, 0, kFileMagic, header)) return;
  if (header.version > kVersion) {
    throw Error(path + ": it has format version " + std::to_string(header.version) +
                ", and this opscope reads up to " + std::to_string(kVersion) + "; use a newer opscope");
  }
  recording_id_ = header.recording_id;
}

std::optional<TraceFile::Block> TraceFile::block_at(uint64_t offset) const {
  Block block{.offset = offset};
  if (!read_header(file_, offset, kBlockMagic, block.header)) return std::nullopt;
  if (block.header.stored_bytes > kMostBlockBytes || block.header.raw_bytes > kMostBlockBytes)
    return std::nullopt;
  return block;
}

std::optional<TraceFile::Block> TraceFile::find_block(uint64_t offset) const {
  if (auto block = block_at(offset)) return block;
  std::string window(64 << 10, '\0');
  for (;; offset += window.size() - kBlockMagic.size() + 1) {
    const std::string_view read(window.data(), file_.read_at(offset, window));
    for (size_t at = read.find(kBlockMagic); at != std::string_view::npos;
         at = read.find(kBlockMagic, at + 1)) {
      if (auto block = block_at(offset + at)) return block;
    }
    if (read.size() < window.size()) return std::nullopt;
  }
}

std::vector<TraceFile::Block> TraceFile::find_blocks() const {
  std::vector<Block> blocks;
  // What a live process appends from now on is left for a later read.
  const uint64_t bytes = size();
  for (auto block = find_block(recording_id_ ? sizeof(FileHeader) : 0); block && block->offset < bytes;) {
    blocks.push_back(*block);
    // Where no block follows, bytes may be missing from this one, and the next may start inside it.
    const std::optional<Block> next = block_at(block->end());
    block = next ? next : find_block(block->offset + sizeof(BlockHeader));
  }
  return blocks;
}

bool TraceFile::read_block(const Block& block, std::string& bytes) const {
  bytes.resize(block.end() - block.offset);
  return file_.read_at(block.offset, bytes) == bytes.size() &&
         checksum(std::string_view(bytes).substr(sizeof(BlockHeader))) == block.header.payload_checksum;
}

bool TraceFile::read_payload(const Block& block, std::string& payload, const SketchSuffices& suffices) {
  return unpacker_.read(file_, block.offset, block.header, payload, suffices);
}

bool BlockReader::read(const BlockSource& source, const TraceFile::Block& block, std::string& payload) {
  if (!source.file && last_.path != source.path) last_ = {source.path, File::try_open(source.path, O_RDONLY)};
  const File& file = source.file ? source.file : last_.file;
  return file && unpacker_.read(file, block.offset, block.header, payload);
}

bool Unpacker::unpack_sketch(size_t raw_bytes, std::string& payload) {
  ZSTD_DCtx_reset(decompressor(), ZSTD_reset_session_only);
  ZSTD_inBuffer in{stored_.data(), stored_.size(), 0};
  size_t unpacked = 0;
  const auto unpack_until = [&](uint64_t bytes) {
    if (bytes < unpacked || bytes >= raw_bytes) return false;
    payload.resize(bytes);
    ZSTD_outBuffer out{payload.data(), payload.size(), unpacked};
    const bool failed = ZSTD_isError(ZSTD_decompressStream(decompressor(), &out, &in)) != 0;
    unpacked = out.pos;
    return !failed && unpacked == bytes;
  };
  return unpack_until(kSketchHeadBytes) && unpack_until(sketched_bytes(payload));
}

bool Unpacker::read(const File& file, uint64_t offset, const BlockHeader& header, std::string& payload,
                    const SketchSuffices& suffices) {
  stored_.resize(header.stored_bytes);
  if (file.read_at(offset + sizeof(BlockHeader), stored_) != stored_.size()) return false;
  if (checksum(stored_) != header.payload_checksum) return false;
  if (suffices && unpack_sketch(header.raw_bytes, payload) && suffices(payload)) return true;
  payload.resize(header.raw_bytes);
  return ZSTD_decompressDCtx(decompressor(), payload.data(), payload.size(), stored_.data(),
                             stored_.size()) == payload.size();
}

}  // namespace opscope::format
