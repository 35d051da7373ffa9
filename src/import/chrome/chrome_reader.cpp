#include "import/chrome/chrome_reader.hpp"

#include "import/chrome/timeline.hpp"

namespace opscope {

std::vector<ReadJob> claim_chrome_files(std::vector<InputFile>& files) {
  std::vector<ReadJob> jobs;
  std::erase_if(files, [&](const InputFile& file) {
    if (!chrome::looks_like_trace(file.head)) return false;
    jobs.push_back({file.path, file.stored_bytes, [path = file.path](Progress& progress) {
                      chrome::Timeline timeline("Chrome trace");
                      timeline.read(path, progress);
                      std::vector<Tables> tables;
                      tables.push_back(timeline.finish());
                      return tables;
                    }});
    return true;
  });
  return jobs;
}

}  // namespace opscope
