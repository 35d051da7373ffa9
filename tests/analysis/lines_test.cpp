#include "analysis/sampled_run.hpp"

namespace opscope::test {
namespace {

TEST(Lines, AnOperatorsTasksGoToTheLinesThatWereSeenInIt) {
  SampledRun run;
  const auto launch = [&](std::string_view op, Interval time, int64_t task_ns) {
    run.made().op(op, time.start_ns, time.end_ns);
    run.made().task(time.end_ns, time.end_ns + task_ns, run.made().launch(time.start_ns, time.start_ns + 1));
  };
  launch("aten::mm", run.spend("attend", 3, native), 400);
  launch("aten::mm", run.spend("project", 1, native), 400);
  launch("aten::relu", {run.now_ns() + 5, run.now_ns() + 10}, 70);
  const Tables tables = run.made().tables();
  LinesResult lines = analyse_lines(tables, tables);
  EXPECT_EQ(settle_device_time(lines), 70);
  std::map<std::string, int64_t> device_ns;
  for (const LineTable::Row& row : line_table(lines, true, false).rows)
    device_ns[row.source.function] = row.total.device_ns;
  EXPECT_EQ(device_ns, (std::map<std::string, int64_t>{
                           {"<module>", 800}, {"main", 800}, {"attend", 600}, {"project", 200}}));
}

TEST(CodeOwner, IsToldByThePath) {
  for (const auto& [file, owner] : std::initializer_list<std::pair<const char*, CodeOwner>>{
           {"/home/me/torch/train.py", CodeOwner::own},
           {"/home/me/bin/train.py", CodeOwner::own},
           {"<string>", CodeOwner::own},
           {"models/gpt.py", CodeOwner::own},
           {"/usr/lib/python3.11/json/encoder.py", CodeOwner::python},
           {"<frozen importlib._bootstrap>", CodeOwner::python},
           {"threading.py", CodeOwner::python},
           {"/usr/lib/python3/dist-packages/yaml/main.py", CodeOwner::package},
           {"/venv/bin/torchrun", CodeOwner::package},
           {"transformers/trainer.py", CodeOwner::package},
           {"/venv/lib64/python3.12/site-packages/torch/_tensor.py", CodeOwner::pytorch},
           {"/tmp/torchinductor_me/ab/cabc.py", CodeOwner::pytorch},
           {"/opt/lib/opscope/python/_opscope_hooks/layers.py", CodeOwner::opscope}})
    EXPECT_EQ(owner_of(file, "function"), owner) << file;
}

}  // namespace
}  // namespace opscope::test
