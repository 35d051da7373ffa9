#include "format/pool_file.hpp"

#include <fcntl.h>

#include <algorithm>

namespace opscope::format {
namespace {

// Reads bytes `from` to `to` of the struct that lies at `offset`.
template <typename Struct>
bool read_part(const PoolBytes& pool, uint64_t offset, Struct& into, size_t from, size_t to) {
  return pool.file.read_at(pool.offset + offset + from, {reinterpret_cast<char*>(&into) + from, to - from}) ==
         to - from;
}

// The owner may be writing, and the packer may recycle the chunk, so the order of these reads matters: the
// identity, the flags, the length, what they vouch for, and the identity again.
std::unique_ptr<Chunk> copy_chunk(const PoolBytes& file, uint64_t offset) {
  uint64_t identity = 0;
  if (!read_part(file, offset, identity, 0, sizeof identity) || identity == 0) return nullptr;
  auto chunk = std::make_unique<Chunk>();
  const bool whole = read_part(file, offset, *chunk, offsetof(Chunk, flags), offsetof(Chunk, words)) &&
                     read_part(file, offset, *chunk, offsetof(Chunk, length), offsetof(Chunk, flags)) &&
                     read_part(file, offset, *chunk, offsetof(Chunk, words),
                               offsetof(Chunk, words) + 8 * std::min<size_t>(chunk->length, Chunk::kWords)) &&
                     read_part(file, offset, *chunk, 0, sizeof identity);
  return whole && chunk->identity == identity ? std::move(chunk) : nullptr;
}

}  // namespace

std::optional<PoolCopy> PoolCopy::take(const PoolBytes& pool) {
  PoolCopy copy;
  copy.header_ = std::make_unique<PoolHeader>();
  PoolHeader& header = *copy.header_;
  constexpr size_t kRing = offsetof(PoolHeader, site_ring);
  if (!read_part(pool, 0, header, 0, kRing) || header.magic != kPoolMagic) return std::nullopt;
  const uint64_t bytes = pool.count.value_or(pool.file.size());
  // The file grows before the header says so. Earlier releases left the count at 0.
  const bool is_cut = !pool.count && (header.chunks != 0 ? bytes < chunk_offset(header.chunks)
                                                         : (bytes - sizeof header) % kChunkBytes != 0);
  for (size_t index = 0; chunk_offset(index) < bytes; ++index) {
    if (auto chunk = copy_chunk(pool, chunk_offset(index))) copy.chunks_.push_back(std::move(chunk));
  }
  std::sort(copy.chunks_.begin(), copy.chunks_.end(),
            [](auto& a, auto& b) { return a->identity < b->identity; });

  // Sites come after the events that name them, and the ring is good only past what is stored once it is
  // read.
  constexpr size_t kStored = offsetof(PoolHeader, sites_stored);
  if (!read_part(pool, 0, header, 0, kRing) || !read_part(pool, 0, header, kRing, sizeof header) ||
      !read_part(pool, 0, header, kStored, kStored + sizeof(SitePosition))) {
    return std::nullopt;
  }
  if (is_cut) header.dropped[static_cast<size_t>(DropCause::lost_pool)] = 1;
  const SitePosition first = header.sites_stored;
  const SitePosition end = header.sites_end;
  if (first.offset < end.offset && end.offset - first.offset <= kSiteRingBytes) {
    std::string sites;
    for (uint32_t at = first.offset; at < end.offset; ++at) sites += header.site_ring[at % kSiteRingBytes];
    append_sites(copy.definitions_, first.next_site, sites);
  }
  return copy;
}

bool PoolCopy::encode(const std::optional<EndRecord>& end,
                      const std::function<bool(BlockEncoder&)>& emit) const {
  BlockEncoder encoder(BlockEncoder::Repeats::perhaps);
  for (const std::unique_ptr<Chunk>& chunk : chunks_) {
    if (encoder.full()) {
      if (!emit(encoder)) return false;
      encoder.clear();
    }
    encoder.add_chunk(*chunk, chunk->length, (chunk->flags & RunRecord::kSealed) != 0, 0);
  }
  for (const StackSlot& slot : header_->stacks) {
    if (RunRecord run; read_snapshot(slot, run)) encoder.add_snapshot(run);
  }
  encoder.add_state(read_state(*header_));
  if (end) encoder.add_end(*end);
  return emit(encoder);
}

uint64_t PoolCopy::new_events() const {
  uint64_t events = 0;
  BlockEncoder encoder(BlockEncoder::Repeats::perhaps);
  for (const std::unique_ptr<Chunk>& chunk : chunks_) {
    encoder.clear();
    encoder.add_chunk(*chunk, chunk->length, false, chunk->packed);
    events += encoder.contents().events;
  }
  return events;
}

}  // namespace opscope::format
