#include "recorder/store/packer.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <iterator>

namespace opscope::recorder {

using format::BlockEncoder;

Packer::Packer(Pool& pool, const SiteTable& sites, TickClock clock, const ClockPair& start,
               Allowance& allowance, bool flies, std::optional<format::CapWatch> cap_watch,
               std::string_view first_definitions)
    : pool_(pool),
      sites_(sites),
      clock_(clock),
      start_(start),
      allowance_(allowance),
      file_(format::BlockFile::planned(concat(allowance.stem(), format::kTraceSuffix),
                                       allowance.recording_id())),
      cap_watch_(std::move(cap_watch)) {
  if (flies) begin_ring();
  // With a second pair, the times of a process that is killed at once can be converted too.
  constexpr int64_t kLeastCalibrationNs = 200'000;
  while (clock_ns(CLOCK_MONOTONIC) - start.monotonic_ns < kLeastCalibrationNs) {
  }
  if (const int code = append_definitions(first_definitions))
    throw Error(path() + ": cannot write: " + describe_errno(code));
  mind_default_cap(true);
}

void Packer::begin_ring() {
  ring_.emplace(allowance_, maker_, next_serial_);
  pool_.header().ring_events = events_;
  pool_.header().ring_serial = ring_->next_serial();
  pool_.header().flight_bytes = allowance_.limits().max_bytes;
}

// What the trace file has by then stays for good.
void Packer::mind_default_cap(bool asks_others) {
  const std::optional<uint64_t> cap_bytes =
      cap_watch_ ? cap_watch_->look(file_.bytes(), asks_others) : std::nullopt;
  if (!cap_bytes) return;
  std::string payload;
  append_filled(payload, format::RecordType::option, [&](auto& out) {
    out.text("max_size").text(concat(std::to_string(*cap_bytes >> 20), "MB"));
  });
  if (append_definitions(payload, next_serial_) != 0) return;
  cap_watch_.reset();
  allowance_.impose_cap(*cap_bytes);
  begin_ring();
  ring_->write_steps_at_once();
  if (last_step_) ring_->carry_over(*last_step_, clock_.pair());
  restates_ = true;
}

void Packer::restate() { restates_ = true; }

void Packer::keep(uint64_t from_ticks, uint64_t until_ticks) {
  if (ring_) ring_->keep(from_ticks, until_ticks);
}

std::vector<Packer::Filling> Packer::unsealed_fillings(bool all) const {
  std::vector<Filling> fillings;
  for (Pool::ChunkId id = 0, count = pool_.chunk_count(); id < count; ++id) {
    const format::Chunk& chunk = pool_.chunk(id);
    if (chunk.identity == 0) continue;
    const uint32_t length = chunk.length;
    const Packed packed = id < packed_.size() ? packed_[id] : Packed{};
    if (all || !packed.begun || length > packed.length) fillings.push_back({id, length, false});
  }
  return fillings;
}

std::vector<Packer::Snapshot> Packer::changed_snapshots(bool all) const {
  std::vector<Snapshot> snapshots;
  for (uint32_t at = 0; at < format::kStackSlots; ++at) {
    const format::StackSlot& slot = pool_.header().stacks[at];
    const bool abandoned = slot.abandoned != 0;
    Snapshot snapshot{at, slot.version, abandoned, {}};
    if ((all || abandoned || snapshot.version != stack_versions_[at]) && read_snapshot(slot, snapshot.run)) {
      snapshots.push_back(std::move(snapshot));
    }
  }
  return snapshots;
}

int Packer::append_definitions(std::string_view payload, uint32_t serial) {
  const format::BlockContents contents{.type = format::BlockType::definitions, .clock = clock_.pair()};
  const int code =
      allowance_.append(file_, maker_.make(contents, {{&payload, 1}}, ring_ ? 0 : events_, serial));
  if (code == 0) pool_.header().file_bytes = file_.bytes();
  return code;
}

int Packer::write_definitions() {
  for (; !definitions_.empty(); definitions_.pop_front()) {
    if (const int code = append_definitions(definitions_.front())) return code;
  }
  return 0;
}

int Packer::write_sites() {
  format::PoolHeader& header = pool_.header();
  const format::SitePosition from = header.sites_stored;
  const format::SitePosition to = header.sites_end;
  if (pool_.backing().was_cut()) return kPoolWasCut;
  if (from.offset == to.offset) return 0;
  std::string payload;
  format::append_sites(payload, from.next_site, sites_.definitions(from.offset, to.offset));
  if (const int code = append_definitions(payload)) return code;
  header.sites_stored = to;
  return 0;
}

// The encoder holds the fillings already.
int Packer::write_block(std::span<Filling> fillings, const format::StateRecord& state) {
  if (pool_.backing().was_cut()) return kPoolWasCut;
  encoder_.add_state(state);
  format::BlockContents contents = encoder_.contents();
  contents.clock = clock_.pair();
  const auto has_work = [&](const Filling& filling) {
    return filling.length > packed_[filling.chunk].length &&
           format::kSamplerThread != pool_.chunk(filling.chunk).thread_name;
  };
  if (ring_ && std::ranges::any_of(fillings, has_work)) ring_->note_work();
  if (const int code = ring_
                           ? ring_->append(contents, encoder_, events_, state.complete_ticks)
                           : file_.append(maker_.make(contents, encoder_.payload(), events_, next_serial_))) {
    return code;
  }
  events_ += contents.events;
  pool_.header().file_bytes = file_.bytes();
  if (ring_) {
    pool_.header().ring_events = events_;
    pool_.header().ring_serial = ring_->next_serial();
  } else {
    ++next_serial_;
    if (!encoder_.steps().empty()) last_step_ = encoder_.steps().back();
  }
  ptrdiff_t recycled = 0;
  for (const Filling& filling : fillings) {
    if (slow_scopes_) {
      slow_scopes_->scan(pool_.chunk(filling.chunk), filling.length, packed_[filling.chunk].events,
                         ns_per_tick(start_, contents.clock));
    }
    if (detail_) detail_->add(pool_.chunk(filling.chunk), packed_[filling.chunk].length, filling.length);
    packed_[filling.chunk] = filling.sealed ? Packed{} : Packed{filling.events, filling.length, true};
    pool_.chunk(filling.chunk).packed = filling.events;
    if (!filling.sealed) continue;
    pool_.recycle(filling.chunk);
    ++recycled;
  }
  sealed_.erase(sealed_.begin(), sealed_.begin() + recycled);
  pool_.announce_free_chunks();
  return 0;
}

std::string Packer::read_usage(Reach reach, bool has_events, uint64_t ticks) {
  using Occasion = UsageMeter::Occasion;
  const Occasion occasion = reach == Reach::end ? Occasion::end
                            : has_events        ? Occasion::work
                                                : Occasion::idle;
  std::string record;
  if (const std::optional<opscope_usage> usage = meter_.read_if_due(occasion))
    append_filled(record, format::RecordType::usage,
                  [&](auto& out) { write_usage(out.number(ticks), *usage); });
  return record;
}

int Packer::pack(Reach reach, bool meters) {
  if (pool_.backing().was_cut()) return kPoolWasCut;
  // A thread seals one chunk before it takes the next. So if the open chunks are looked at first, every chunk
  // before them is among the sealed, and each thread's events reach the file in order.
  const uint64_t now = clock_.now();
  // A job that hangs unsampled writes nothing, so its files do not turn, and what led up to the hang stays.
  const bool has_events =
      pool_.backlog() > 0 || (reach != Reach::sealed && !unsealed_fillings(false).empty());
  const std::string usage = meters && reach != Reach::sealed ? read_usage(reach, has_events, now) : "";
  const bool has_news = has_events || (!usage.empty() && reach != Reach::end);
  if (has_news) mind_default_cap(reach != Reach::sealed);
  if (const ClockPair pair = ring_ && has_news ? clock_.pair() : ClockPair{};
      pair.ticks != 0 && ring_->is_due(pair)) {
    if (const int code = ring_->turn(pair)) return code;
    // A stop must not wait for that.
    if (reach != Reach::end) ring_->thin_dead_steps();
    restates_ = true;
    reach = std::max(reach, Reach::everything);
  }
  const bool sweeps = reach != Reach::sealed;
  const bool restates = sweeps && restates_ && has_news;
  const std::vector<Filling> unsealed = sweeps ? unsealed_fillings(restates) : std::vector<Filling>();
  const std::vector<Snapshot> snapshots = sweeps ? changed_snapshots(restates) : std::vector<Snapshot>();
  pool_.collect_sealed(sealed_);
  std::vector<Filling> fillings;
  packed_.resize(pool_.chunk_count());
  std::vector<bool> is_sealed(packed_.size());
  for (const Pool::ChunkId id : sealed_) {
    fillings.push_back({id, pool_.chunk(id).length, true});
    is_sealed[id] = true;
  }
  std::copy_if(unsealed.begin(), unsealed.end(), std::back_inserter(fillings),
               [&](const Filling& filling) { return !is_sealed[filling.chunk]; });
  if (const int code = write_definitions()) return code;
  if (const int code = write_sites()) return code;

  format::StateRecord state = read_state(pool_.header());
  const uint64_t complete_ticks = std::exchange(state.complete_ticks, 0);
  std::string state_bytes;
  append_record(state_bytes, state);
  if (fillings.empty() && snapshots.empty() && usage.empty() && state_bytes == written_state_ &&
      reach != Reach::end) {
    // This is what tells how long a hang lasted before a kill.
    if (sweeps) pool_.header().complete_ticks = now;
    return 0;
  }

  std::span<Filling> left(fillings);
  do {
    const std::span<Filling> batch = left.first(std::min(left.size(), BlockEncoder::kMostChunks));
    left = left.subspan(batch.size());
    encoder_.clear();
    for (Filling& filling : batch) {
      filling.events = encoder_.add_chunk(pool_.chunk(filling.chunk), filling.length, filling.sealed,
                                          packed_[filling.chunk].events);
    }
    if (left.empty()) {
      for (const Snapshot& snapshot : snapshots) encoder_.add_snapshot(snapshot.run);
      encoder_.add_record(usage);
      if (reach == Reach::end) encoder_.add_end({});
    }
    state.complete_ticks = sweeps && left.empty() ? now : complete_ticks;
    if (const int code = write_block(batch, state)) return code;
  } while (!left.empty());

  pool_.header().complete_ticks = state.complete_ticks;
  written_state_ = std::move(state_bytes);
  for (const Snapshot& snapshot : snapshots) {
    stack_versions_[snapshot.slot] = snapshot.version;
    if (snapshot.abandoned) pool_.free_stack_slot(snapshot.slot);
  }
  restates_ = restates_ && !restates;
  // The last file has its steps too, so nothing is lost if this fails.
  if (ring_ && reach == Reach::end) {
    ring_->turn(clock_.pair());
    std::string end;
    append_record(end, format::EndRecord{});
    format::append_event_total(end, events_);
    append_record(end, state);
    define(end);
    write_definitions();
  }
  return 0;
}

}  // namespace opscope::recorder
