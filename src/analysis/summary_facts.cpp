// Gathers what a summary needs of some ranks.

#include "analysis/predict/gains.hpp"
#include "analysis/steps/step_sample.hpp"
#include "analysis/summary.hpp"

namespace opscope {
namespace {

struct PieceFacts {
  OpsResult ops;
  TasksResult tasks;
  RankFacts rank;
  Symptoms symptoms;
  LinesResult lines;
  RequestsResult requests;
  std::function<void()> add_more;
  Excerpt excerpt;
};

PieceFacts count_work(const Tables& tables, const Tables& rank) {
  return {analyse_ops(tables, GroupBy::name, end_of_warmup_ns(rank).value_or(INT64_MIN)),
          analyse_tasks(tables, GroupBy::name)};
}

PieceFacts facts_to_judge(const Tables& tables, const Tables& rank) {
  PieceFacts facts = count_work(tables, rank);
  const std::vector<Interval> bounds = step_bounds(tables);
  facts.rank =
      rank.quality.detail.is_partial()
          ? rank_facts(tables, rank)
          : rank_facts_from(tables, rank, analyse_steps_within(tables, bounds), facts.ops, facts.tasks);
  facts.symptoms = symptoms_of(tables, rank, bounds, facts.tasks);
  return facts;
}

// What covers the whole run, though only a sample of it is judged.
PieceFacts facts_to_sum(const Tables& tables, const Tables& rank) {
  PieceFacts facts = count_work(tables, rank);
  IdleTimes idle(tables);
  facts.rank.steps = analyse_steps(tables);
  facts.symptoms.devices = analyse_devices(tables, idle);
  facts.symptoms.memory = analyse_memory(tables);
  facts.symptoms.stacks = usage_symptoms_of(tables);
  return facts;
}

RankSummary summary_of_rank(const Tables& rank, const StepTotals& steps, const Symptoms& symptoms) {
  RankSummary summary{rank.rank.value_or(0),
                      steps.steps,
                      steps.statistics(),
                      symptoms.devices.uses(),
                      steps.statistics(WhichSteps::detailed),
                      steps.splits_light_steps};
  for (auto* labels : {&summary.labels, &summary.detailed_labels}) {
    for (StepStatistics& label : *labels) label.phases = {};
  }
  return summary;
}

void keep_slow_time(const StepSample& sample, PieceFacts& facts) {
  const auto is_outside = [&](int64_t time_ns) {
    return sample.slow_time.touching({time_ns, time_ns + 1}).empty();
  };
  std::erase_if(facts.rank.steps.rows, [&](const StepSplit& step) { return is_outside(step.host_start_ns); });
  std::erase_if(facts.symptoms.stacks.moments,
                [&](const StackMoment& moment) { return is_outside(moment.time_ns); });
  facts.rank.collectives.parts.clear();
  facts.symptoms.memory = {};
}

// Of a rank that is judged by a sample of its steps.
struct Sampled {
  StepSample sample;
  RankFacts even, slowest;
  Symptoms of_even, of_slowest;

  void add_even(PieceFacts facts) {
    facts.symptoms.stacks.usage.clear();
    even.merge(std::move(facts.rank));
    of_even.merge(std::move(facts.symptoms));
  }

  void add_slow(PieceFacts facts) {
    keep_slow_time(sample, facts);
    slowest.merge(std::move(facts.rank));
    of_slowest.merge(std::move(facts.symptoms));
  }

  // The rank's symptoms so far are those of facts_to_sum().
  void take_the_place(const Tables& rank, size_t place, SummaryFacts& all) && {
    of_even.stacks.merge(std::move(all.judged.symptoms[place].stacks));
    even.trim_sample(rank);
    of_even.choice.stands_for = std::max(static_cast<double>(census_of(rank)->whole) /
                                             static_cast<double>(std::max<size_t>(even.steps.rows.size(), 1)),
                                         1.0);
    all.judged.ranks[place] = std::move(even);
    all.judged.symptoms[place] = std::move(of_even);
    if (sample.slow.empty()) return;
    slowest.trim_sample(rank);
    of_slowest.choice.run_steps = sample.run_steps;
    of_slowest.choice.run_ns = sample.run_ns;
    all.slowest.ranks.push_back(std::move(slowest));
    all.slowest.symptoms.push_back(std::move(of_slowest));
    all.has_all_slow = all.has_all_slow && sample.has_all_slow;
  }
};

// For ranks that were let go and are read whole, as another reading would cost more than an excerpt that may
// not be needed. Otherwise there are none.
std::vector<Piece> pieces_to_replay(const Trace& trace) {
  const auto is_long = [](const Tables& rank) { return rank.stretches.size() > 1; };
  if (std::ranges::none_of(trace.ranks, &Tables::is_outline) || std::ranges::any_of(trace.ranks, is_long))
    return {};
  std::vector<Piece> pieces(trace.ranks.size());
  parallel_for(pieces.size(),
               [&](size_t place) { pieces[place] = piece_to_replay(trace, place).value_or(Piece()); });
  return std::ranges::all_of(pieces, &Piece::rank) ? pieces : std::vector<Piece>();
}

// A rank's sample and excerpt come straight after its other pieces, so that a short rank is read once for
// all.
struct SummaryPieces {
  enum class For : uint8_t { judging, sums, even_sample, slow_sample, replay };

  explicit SummaryPieces(const Trace& trace) : samples(trace.ranks.size()) {
    parallel_for(trace.ranks.size(), [&](size_t place) {
      if (!is_judged_by_sample(trace, trace.ranks[place])) return;
      samples[place] = std::make_unique<Sampled>(
          Sampled{.sample = sample_steps(trace, place), .of_even = {choose_steps(trace.ranks[place])}});
    });
    const std::vector<Piece> to_replay = pieces_to_replay(trace);
    for (const Piece& piece : pieces_of(trace)) {
      const Sampled* const sampled = samples[piece.place].get();
      add({&piece, 1}, sampled != nullptr ? For::sums : For::judging);
      if (!to_replay.empty()) add({&to_replay[piece.place], 1}, For::replay);
      if (sampled == nullptr || !piece.ends_its_rank) continue;
      add(sampled->sample.even, For::even_sample);
      add(sampled->sample.slow, For::slow_sample);
    }
  }

  void add(std::span<const Piece> more, For purpose) {
    pieces.insert(pieces.end(), more.begin(), more.end());
    purposes.resize(pieces.size(), purpose);
  }
  For purpose_of(const Piece& piece) const { return purposes[static_cast<size_t>(&piece - pieces.data())]; }
  bool ends_rank(const Piece& piece) const {
    return &piece == &pieces.back() || (&piece)[1].place != piece.place;
  }

  std::vector<std::unique_ptr<Sampled>> samples;  // by place
  std::vector<Piece> pieces;
  std::vector<For> purposes;
};

JudgedFacts join_judged(std::span<SummaryFacts> others, JudgedFacts SummaryFacts::*which) {
  std::map<int32_t, std::pair<JudgedFacts*, size_t>> by_rank;
  for (SummaryFacts& other : others) {
    for (size_t place = 0; place < (other.*which).ranks.size(); ++place)
      by_rank[(other.*which).ranks[place].collectives.rank] = {&(other.*which), place};
  }
  JudgedFacts all;
  for (const auto& entry : by_rank) {
    const auto [other, place] = entry.second;
    all.ranks.push_back(std::move(other->ranks[place]));
    all.symptoms.push_back(std::move(other->symptoms[place]));
  }
  return all;
}

}  // namespace

SummaryFacts SummaryFacts::of_all(std::vector<SummaryFacts> others) {
  SummaryFacts all{.judged = join_judged(others, &SummaryFacts::judged),
                   .slowest = join_judged(others, &SummaryFacts::slowest)};
  for (SummaryFacts& other : others) {
    if (all.producer.empty()) all.producer = other.producer;
    if (all.extent.end_ns == 0) all.extent = other.extent;
    if (other.extent.end_ns != 0)
      all.extent = {std::min(all.extent.start_ns, other.extent.start_ns),
                    std::max(all.extent.end_ns, other.extent.end_ns)};
    all.was_cut_off = all.was_cut_off || other.was_cut_off;
    all.ops_follow_warmup = all.ops_follow_warmup || other.ops_follow_warmup;
    all.has_all_slow = all.has_all_slow && other.has_all_slow;
    std::ranges::move(other.rank_summaries, std::back_inserter(all.rank_summaries));
    std::ranges::move(other.excerpts, std::back_inserter(all.excerpts));
    all.steps.merge(other.steps);
    all.memory.merge(std::move(other.memory));
    all.ops.merge(std::move(other.ops));
    all.tasks.merge(std::move(other.tasks));
    all.lines.merge(std::move(other.lines));
    all.requests.merge(std::move(other.requests));
  }
  std::ranges::sort(all.rank_summaries, {}, &RankSummary::rank);
  if (all.excerpts.size() != all.judged.ranks.size()) all.excerpts.clear();
  std::ranges::sort(all.excerpts, {}, &Excerpt::rank);
  std::ranges::stable_sort(all.memory.uses, {}, &MemoryUse::rank);
  return all;
}

SummaryFacts summary_facts(const Trace& trace, const AskAlso& ask_also) {
  SummaryFacts all{.extent = extent_of(trace)};
  all.judged.ranks.resize(trace.ranks.size());
  all.judged.symptoms.resize(trace.ranks.size());
  StepCollector steps(StepCollector::Rows::dropped);
  using For = SummaryPieces::For;
  SummaryPieces plan(trace);
  const auto ask = [&](const Tables& tables, const Piece& piece) {
    const Tables& rank = *piece.rank;
    const For purpose = plan.purpose_of(piece);
    if (purpose == For::replay) return PieceFacts{.excerpt = excerpt_in(trace, tables, rank, usual_cures())};
    PieceFacts facts = purpose == For::sums ? facts_to_sum(tables, rank) : facts_to_judge(tables, rank);
    if (purpose > For::sums) return facts;
    if (!tables.samples.empty()) facts.lines = analyse_lines(tables, rank);
    facts.requests = analyse_requests(tables, rank);
    if (ask_also) facts.add_more = ask_also(tables, piece, facts.rank.steps);
    return facts;
  };
  const auto add_up = [&](const Piece& piece, PieceFacts facts) {
    if (facts.add_more) facts.add_more();
    all.ops.merge(std::move(facts.ops));
    all.tasks.merge(std::move(facts.tasks));
    all.lines.merge(std::move(facts.lines));
    all.requests.merge(std::move(facts.requests));
    Symptoms& symptoms = all.judged.symptoms[piece.place];
    symptoms.merge(std::move(facts.symptoms));
    if (plan.purpose_of(piece) == For::judging) all.judged.ranks[piece.place].merge(facts.rank);
    const std::optional<StepTotals> of_rank = steps.add(piece, std::move(facts.rank.steps));
    if (!of_rank) return;
    all.rank_summaries.push_back(summary_of_rank(*piece.rank, *of_rank, symptoms));
    all.memory.merge(symptoms.memory);
  };
  fold_pieces(plan.pieces, ask, [&](const Piece& piece, PieceFacts facts) {
    std::unique_ptr<Sampled>& sampled = plan.samples[piece.place];
    if (plan.purpose_of(piece) == For::even_sample) {
      sampled->add_even(std::move(facts));
    } else if (plan.purpose_of(piece) == For::slow_sample) {
      sampled->add_slow(std::move(facts));
    } else if (plan.purpose_of(piece) == For::replay) {
      all.excerpts.push_back(std::move(facts.excerpt));
    } else {
      add_up(piece, std::move(facts));
    }
    if (sampled && plan.ends_rank(piece))
      std::move(*std::exchange(sampled, nullptr)).take_the_place(*piece.rank, piece.place, all);
  });
  all.steps = std::move(steps).finish().totals;
  for (JudgedFacts* judged : {&all.judged, &all.slowest}) {
    for (Symptoms& symptoms : judged->symptoms) symptoms.stacks.settle();
  }
  for (const Tables& rank : trace.ranks) {
    if (all.producer.empty()) all.producer = rank.producer;
    all.ops_follow_warmup = all.ops_follow_warmup || end_of_warmup_ns(rank);
    for (const Process& process : rank.processes) {
      all.was_cut_off = all.was_cut_off || (process.state != Process::State::unknown &&
                                            process.state != Process::State::finished &&
                                            process.state != Process::State::silent);
    }
  }
  return all;
}

}  // namespace opscope
