#include "import/chrome/chrome_reader.hpp"

#include "base/error.hpp"
#include "import/ascend/ascend_reader.hpp"
#include "import/chrome/producers.hpp"
#include "import/input_ranks.hpp"
#include "import/text_match.hpp"

namespace opscope {

std::unique_ptr<chrome::Timeline> chrome::timeline_for(std::string_view head) {
  if (std::unique_ptr<Timeline> timeline = own_export_timeline(head)) return timeline;
  // A PyTorch program may give its ranges any name, another producer's marks included.
  if (contains(head, "\"cpu_op\"")) return kineto_or_plain_timeline(head);
  for (const auto make :
       {paddle_timeline, onnx_runtime_timeline, tensorflow1_timeline, xprof_timeline, horovod_timeline}) {
    if (std::unique_ptr<Timeline> timeline = make(head)) return timeline;
  }
  return kineto_or_plain_timeline(head);
}

std::vector<ReadJob> claim_chrome_files(std::vector<InputFile>& files) {
  std::vector<ReadJob> jobs;
  std::vector<InputFile> others;
  for (InputFile& file : files) {
    if (!(file.named ? chrome::may_be_trace(file.head) : chrome::looks_like_trace(file.head))) {
      others.push_back(std::move(file));
      continue;
    }
    ReadJob& job = jobs.emplace_back(ReadJob{.path = file.path, .stored_bytes = file.stored_bytes});
    job.read = [path = file.path, bytes = file.stored_bytes,
                head = std::move(file.head)](Progress& progress) {
      std::unique_ptr<chrome::Timeline> timeline = chrome::timeline_for(head);
      timeline->read(path, progress);
      if (std::unique_ptr<chrome::Timeline> again = timeline->for_second_reading()) {
        timeline = std::move(again);
        progress.total_bytes += bytes;
        timeline->read(path, progress);
      }
      std::vector<Tables> tables;
      // An Ascend timeline may begin with any amount of flows or counters, which show no producer.
      if (timeline->has_process_named("Ascend Hardware") && timeline->builder().tables().tasks.size() == 0) {
        timeline.reset();
        progress.total_bytes += bytes;
        tables.push_back(read_ascend_timeline(path, progress));
        return tables;
      }
      tables = timeline->finish_ranks();
      for (Tables& rank : tables) identify_worker(rank, path);
      if (tables.size() == 1 && tables[0].quality.events == 0 && tables[0].quality.skipped() == 0) {
        throw Error(path.string() + ": it holds no timed events; profile while the program is at work");
      }
      return tables;
    };
  }
  files = std::move(others);
  return jobs;
}

}  // namespace opscope
