#include "export/export_file.hpp"

#include <isa-l/igzip_lib.h>

#include <memory>
#include <vector>

#include "base/error.hpp"

namespace opscope {

// Each call makes a gzip member of its own.
std::string ExportFile::compressed(std::string_view bytes) {
  const auto stream = std::make_unique<isal_zstream>();
  std::vector<uint8_t> work(ISAL_DEF_LVL1_DEFAULT);
  std::string packed(bytes.size() + bytes.size() / 16 + 1024, '\0');
  isal_deflate_stateless_init(stream.get());
  stream->gzip_flag = IGZIP_GZIP;
  stream->level = 1;
  stream->level_buf = work.data();
  stream->level_buf_size = static_cast<uint32_t>(work.size());
  stream->end_of_stream = 1;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
  stream->avail_in = static_cast<uint32_t>(bytes.size());
  stream->next_out = reinterpret_cast<uint8_t*>(packed.data());
  stream->avail_out = static_cast<uint32_t>(packed.size());
  if (isal_deflate_stateless(stream.get()) != COMP_OK) throw Error("the output could not be compressed");
  packed.resize(stream->total_out);
  return packed;
}

uint64_t ExportFile::commit() {
  file_.commit();
  return file_.size();
}

}  // namespace opscope
