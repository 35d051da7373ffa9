#pragma once

#include "analysis/findings/findings.hpp"
#include "analysis/predict/excerpt.hpp"

namespace opscope {

// Those that take nothing from their finding, and so can be prepared before there is one.
std::span<const Scenario> usual_cures();

// Gives each finding whose cure can be replayed its `gain_ns`. The spans have an entry for each rank.
// `prepared` has an excerpt of each with the usual cures, or is empty.
void add_gains(std::span<Finding> findings, std::span<const RankFacts> ranks,
               std::span<const Symptoms> symptoms, std::vector<Excerpt> prepared,
               const TakeExcerpts& take_excerpts);

}  // namespace opscope
