#pragma once

#include "analysis/kernels/roofline.hpp"
#include "report/output.hpp"

namespace opscope {

// The table's, or this machine's if the trace has no device and was recorded here; and over them the given.
Peaks peaks_for(const RooflineFacts& facts, const Peaks& given);

Table roofline_table(const RooflineFacts& facts, const Peaks& peaks);
// The MFU, what it leaves out, and where the peaks come from.
std::string roofline_remarks(const RooflineFacts& facts, const Peaks& peaks);

std::string report_roofline(const RooflineFacts& facts, const Peaks& peaks, const Quality& quality,
                            const Output& output);

}  // namespace opscope
