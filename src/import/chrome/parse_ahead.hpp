#pragma once

#include "import/chrome/parser.hpp"

namespace opscope::chrome {

// As parse_trace(), but another thread unpacks and parses the text while this one runs the handler. `read`
// and `quality` are that thread's meanwhile.
ParseResult parse_trace_ahead(const ReadBytes& read, EventHandler& handler, Quality& quality);

}  // namespace opscope::chrome
