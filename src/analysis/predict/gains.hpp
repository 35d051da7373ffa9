#pragma once

#include "analysis/findings/findings.hpp"
#include "analysis/predict/excerpt.hpp"

namespace opscope {

// Gives each finding whose cure can be replayed its `gain_ns`. The spans have an entry for each rank.
void add_gains(std::span<Finding> findings, std::span<const RankFacts> ranks,
               std::span<const Symptoms> symptoms, const TakeExcerpts& take_excerpts);

}  // namespace opscope
