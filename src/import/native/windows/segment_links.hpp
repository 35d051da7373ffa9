#pragma once

#include "import/native/windows/survey.hpp"

namespace opscope {

// Finds for each run of tasks the segments that may have its launches, and the reverse. The segments have
// their times already.
void link_segments(std::vector<SurveyMap::Segment>& segments);

}  // namespace opscope
