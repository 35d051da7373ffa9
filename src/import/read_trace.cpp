#include "import/read_trace.hpp"
