#pragma once

#include "analysis/pieces.hpp"
#include "analysis/scopes/name_families.hpp"
#include "analysis/steps/steps.hpp"

// What is said of all steps, however many they are.
namespace opscope {

// The steps of one label. Warm-up steps are counted apart, unless there are no others.
struct StepStatistics {
  // One of the three phases, or the collectives of one name.
  struct Phase {
    std::string name;
    bool is_collective = false;
    int64_t total_ns = 0;
    Durations durations;
  };

  std::string label;
  uint64_t steps = 0;
  int64_t total_ns = 0;
  PartTimes parts_ns{};
  uint64_t bare_steps = 0;  // they are in `steps` and `total_ns`, and not in the parts
  int64_t bare_ns = 0;
  uint64_t gap_steps = 0;  // those of the bare ones that are in a gap
  int64_t gap_ns = 0;
  Percentiles percentiles;
  int32_t slowest_rank = 0;
  int64_t slowest_index = 0;
  uint64_t warmup_steps = 0;
  int64_t warmup_ns = 0;
  std::vector<Phase> phases;  // the phases, and then the collectives with the most time
};

// Light mode's detailed steps are slower than the rest, and have their own figures, unless there are no
// others.
enum class WhichSteps : bool { usual, detailed };

struct StepTotals {
  struct Tally {
    StepStatistics sums;  // with no percentiles, and its phases in no order
    Durations durations;
    int64_t slowest_ns = -1;
    uint64_t slow_steps = 0;

    void add(const StepSplit& step);
    void merge(const Tally& other);
  };
  struct Kind {
    std::string label;
    bool detailed = false, warmup = false;

    auto operator<=>(const Kind&) const = default;  // NOLINT(modernize-use-nullptr): a false report
  };

  std::map<Kind, Tally> tallies;
  LargeFamilies families;  // of labels
  uint64_t steps = 0;
  int32_t least_rank = INT32_MAX, most_rank = INT32_MIN;
  // Of the steps that follow another: the time since that, and the same with their own.
  int64_t between_ns = 0, turns_ns = 0;
  std::vector<StepsResult::Unfinished> unfinished;      // by rank
  bool has_device = false, splits_light_steps = false;  // as StepsResult's

  bool spans_ranks() const { return least_rank < most_rank; }
  // The others need operators or tasks to be told apart.
  bool knows_when_light(Part part) const { return splits_light_steps || part == Part::data; }
  // The label with the most time comes first.
  std::vector<StepStatistics> statistics(WhichSteps which = WhichSteps::usual) const;
  void fold_labels(const LargeFamilies& others);
  // It is of other ranks.
  void merge(const StepTotals& other);
};

struct AllSteps {
  StepTotals totals;
  PackedRows<StepSplit> rows;  // by rank
};

// Takes the steps of a trace's pieces in their order, and holds only those that a later piece may add to.
class StepCollector {
 public:
  enum class Rows : bool { dropped, kept };

  explicit StepCollector(Rows rows) : keeps_rows_(rows == Rows::kept) {}

  // Gives the totals of a rank with its last piece.
  std::optional<StepTotals> add(const Piece& piece, StepsResult steps);
  AllSteps finish() && { return std::move(all_); }

 private:
  void take_first(size_t count);

  bool keeps_rows_;
  StepsResult open_;
  std::optional<StepSplit> last_;  // that was taken of this rank
  StepTotals of_rank_;
  AllSteps all_;
};

AllSteps split_all_steps(const Trace& trace);

}  // namespace opscope
