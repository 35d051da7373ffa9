#pragma once

#include "import/ascend/ascend_reader.hpp"
#include "import/ascend_db/ascend_db_reader.hpp"
#include "import/chrome/chrome_reader.hpp"
#include "import/dumps/dump_reader.hpp"
#include "import/native/native_reader.hpp"
#include "import/nsight/nsight_reader.hpp"
#include "import/rocprof/rocprof_reader.hpp"
#include "import/stored/stored_reader.hpp"
#include "import/xplane/xplane_reader.hpp"

namespace opscope {

// The readers, in the order in which they claim files. The most general comes last.
inline constexpr ClaimFiles kReaders[] = {claim_stored_files, claim_native_files,  claim_nsight_files,
                                          claim_dump_files,   claim_rocprof_files, claim_ascend_databases,
                                          claim_ascend_files, claim_xplane_files,  claim_chrome_files};

}  // namespace opscope
