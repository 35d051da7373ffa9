#pragma once

#include "export/piece_output.hpp"
#include "export/tracks.hpp"

namespace opscope {

// Writes a piece's samples as PerfSample packets, of which Perfetto draws a flame graph for any selection.
// The packets are a sequence of their own, whose number is `sequence`.
void write_perfetto_samples(const Tables& tables, const Tables& rank, const Placement& placement,
                            int64_t origin_ns, uint32_t sequence, PieceOutput& out);

}  // namespace opscope
