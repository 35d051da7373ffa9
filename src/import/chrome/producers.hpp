#pragma once

#include <memory>
#include <string_view>

#include "import/chrome/timeline.hpp"

namespace opscope::chrome {

// The handler for a trace that begins with `head`.
std::unique_ptr<Timeline> timeline_for(std::string_view head);

// Each gives nothing unless `head` is its producer's.
std::unique_ptr<Timeline> horovod_timeline(std::string_view head);
std::unique_ptr<Timeline> onnx_runtime_timeline(std::string_view head);
std::unique_ptr<Timeline> own_export_timeline(std::string_view head);
std::unique_ptr<Timeline> paddle_timeline(std::string_view head);
std::unique_ptr<Timeline> tensorflow1_timeline(std::string_view head);
std::unique_ptr<Timeline> xprof_timeline(std::string_view head);

// Takes any trace. Tools that merge or cut Kineto's traces move its marks out of the head, so this handler
// reads a trace as a plain one until an event shows it to be Kineto's.
std::unique_ptr<Timeline> kineto_or_plain_timeline(std::string_view head);

}  // namespace opscope::chrome
