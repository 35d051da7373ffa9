// The findings that rest on stacks and usage, in runs that are made sample by sample.

#include <random>

#include "analysis/sampled_run.hpp"

namespace opscope::test {
namespace {

using Named = std::vector<std::pair<std::string, std::string>>;

Named named(const std::vector<Finding>& findings) {
  Named names;
  for (const Finding& finding : findings)
    names.emplace_back(finding.id(), finding.blame ? finding.blame->source.function : "");
  return names;
}

template <typename Body>
Named names_in(int64_t steps, Body body) {
  SampledRun run;
  return named(run.findings(steps, [&](int64_t step) { body(run, step); }));
}

TEST(Causes, HostCodeCostsWhatItsFunctionTakes) {
  SampledRun run;
  const std::vector<Finding> found = run.findings(21, [&](int64_t) {
    run.train(20);
    run.spend("score;dumps@json/__init__.py", 30);
  });
  ASSERT_EQ(named(found), (Named{{"host-code", "score"}}));
  EXPECT_EQ(found[0].cost_ns, 20 * 30 * kMilli);
  EXPECT_EQ(found[0].whole_ns, 20 * 50 * kMilli);
}

TEST(Causes, ARecompiledFunctionKeepsItsFilesHashThoughNoStepHasASample) {
  SampledRun run;
  Tables& tables = run.made().builder().tables();
  const StringId file = tables.strings.intern("/job/loss.py");
  tables.frames.add({FrameId::none, tables.strings.intern("<module>"), file, 1, 2, 77});
  for (int64_t step = 0; step < 8; ++step) {
    const int64_t start_ns = (step + 1) * 100 * kMilli;
    run.made().step(start_ns, start_ns + 100 * kMilli, {.warmup = step == 0});
    if (step != 5) continue;
    const ScopeId scope = run.made().scope(ScopeKind::compile, "torch.compile: recompile frame 0",
                                           start_ns + 1, start_ns + 90 * kMilli);
    tables.arguments.push_back({scope, tables.strings.intern("file"), Argument::Type::text, file});
    tables.arguments.push_back(
        {scope, tables.strings.intern("function"), Argument::Type::text, tables.strings.intern("loss")});
  }
  const std::vector<Finding> found = summarise(run.made().trace()).findings;
  ASSERT_EQ(named(found), (Named{{"recompilation", "loss"}}));
  EXPECT_EQ(found[0].blame->source.file_hash, 77U);
}

TEST(Causes, AFunctionThatRunsAndWaitsIsOneFault) {
  SampledRun run;
  const std::vector<Finding> found = run.findings(21, [&](int64_t) {
    run.train(78);
    run.spend("log", 13);
    run.spend("log", 9, file);
  });
  ASSERT_EQ(named(found), (Named{{"host-code", "log"}}));
  EXPECT_EQ(found[0].cost_ns, 20 * 22 * kMilli);
}

TEST(Causes, ALoopThatWaitsOnAQueueBlamesWhatFillsIt) {
  EXPECT_EQ(names_in(21,
                     [](SampledRun& run, int64_t) {
                       run.train(20);
                       run.sample("produce;fetch", kOtherThread, run.spend("get@/queue.py", 20, lock),
                                  socket);
                     }),
            (Named{{"host-wait", "fetch"}}));
}

TEST(Causes, AThreadThatOnlyRunsBesideAWaitIsNotItsSource) {
  const auto with = [](std::string_view wait, bool has_producer) {
    return names_in(21, [&](SampledRun& run, int64_t) {
      run.train(20);
      const Interval time = run.spend(wait, 20, lock);
      run.sample("checksum", kOtherThread, time, native);
      if (has_producer) run.sample("fetch", kOtherThread + 1, time, ThreadState::sleep);
    });
  };
  EXPECT_EQ(with("get@/queue.py", true), (Named{{"host-wait", "main"}}));
  EXPECT_EQ(with("wait@/threading.py", false), (Named{{"host-wait", "main"}}));
}

TEST(Causes, OperatorsAreAFaultOnlyWhereTheyAreNoPartOfTraining) {
  const auto with = [](std::string_view stack, int64_t backward_ms, std::string_view op = "aten::sort") {
    return names_in(21, [&](SampledRun& run, int64_t) {
      run.train(20);
      const Interval work = run.spend(stack, 30, native);
      run.made().op(op, work.start_ns, work.end_ns);
      run.spend("backward@torch/autograd/__init__.py", backward_ms, native);
    });
  };
  EXPECT_EQ(with("statistics", 25), (Named{{"host-code", "statistics"}}));
  EXPECT_EQ(with("loss", 60), Named());
  EXPECT_EQ(with("Backbone.encode", 25, "aten::addmm"), Named());
  EXPECT_EQ(with("normalize", 25, "aten::mm"), (Named{{"host-code", "normalize"}}));
  EXPECT_EQ(with("generate", 0), Named());
  EXPECT_EQ(with("Module._call_impl@torch/nn/modules/module.py;Frozen.forward", 25), Named());
  EXPECT_EQ(with("wrapper@torch/optim/optimizer.py;Muon.step", 25), Named());
}

TEST(Causes, ALoopOfTinyOperatorsIsChargedWithItsBackwardPass) {
  SampledRun run;
  const auto in_tiny_operators = [&](std::string_view stack, int64_t milliseconds) {
    const Interval time = run.spend(stack, milliseconds, native);
    for (int64_t at_ns = time.start_ns + kMilli; at_ns <= time.end_ns; at_ns += kMilli)
      run.made().op("aten::mul", at_ns - 5000, at_ns);
    return time;
  };
  run.step_row = [&] {
    return StepRow{.forward_start_ns = run.now_ns() - 100 * kMilli, .backward_end_ns = run.now_ns()};
  };
  const std::vector<Finding> found = run.findings(21, [&](int64_t) {
    run.train(60);
    in_tiny_operators("loss_by_sample", 10);
    in_tiny_operators("backward@torch/autograd/__init__.py", 30);
  });
  ASSERT_EQ(named(found), (Named{{"host-code", "loss_by_sample"}}));
  EXPECT_EQ(found[0].cost_ns, 20 * 40 * kMilli);
}

TEST(Causes, AnUpdateAfterAccumulationIsNoSlowStep) {
  EXPECT_EQ(names_in(81, [](SampledRun& run, int64_t step) { run.train(step % 4 == 3 ? 40 : 20); }), Named());
}

TEST(Causes, MildlySlowStepsCountWhereTheyKeepToAPeriod) {
  const auto findings = [](const std::function<bool(int64_t)>& saves) {
    SampledRun run;
    return run.findings(81, [&](int64_t step) {
      run.train(20);
      if (saves(step)) run.spend("save", 20);
    });
  };
  const std::vector<Finding> found = findings([](int64_t step) { return step % 4 == 3; });
  ASSERT_EQ(named(found), (Named{{"slow-step", "save"}}));
  EXPECT_EQ(found[0].every_steps, 4);
  EXPECT_EQ(found[0].cost_ns, 20 * 20 * kMilli);
  EXPECT_EQ(named(findings([](int64_t step) { return step * step % 23 < 5; })),
            (Named{{"host-code", "save"}}));
}

TEST(Causes, ASmallShareOrTheModelsOwnPythonIsNoFault) {
  EXPECT_EQ(names_in(21,
                     [](SampledRun& run, int64_t) {
                       run.train(20);
                       run.spend("score", 4);
                       run.spend("train;Adam.step@torch/optim/adam.py", 30);
                     }),
            Named());
}

TEST(Causes, TheFunctionIsTheInnermostThatHasNearlyAllOfTheTime) {
  const auto with_split = [](int64_t first, int64_t second) {
    return names_in(21, [=](SampledRun& run, int64_t) {
      run.train(40);
      run.spend("report;count;count.<locals>.<genexpr>", first);
      run.spend("report;format", second);
    });
  };
  EXPECT_EQ(with_split(18, 2), (Named{{"host-code", "count"}}));
  EXPECT_EQ(with_split(6, 6), (Named{{"host-code", "report"}}));
}

TEST(Causes, ATrainersManySmallCostsAreNotTheLineThatStartsIt) {
  const auto with_callback = [](int64_t milliseconds) {
    return names_in(21, [=](SampledRun& run, int64_t) {
      const Interval time =
          run.spend("fit@trainer/loop.py;Module._call_impl@torch/nn/modules/module.py", 20, native);
      run.made().op("aten::mm", time.start_ns, time.end_ns);
      for (const char* part : {"log", "hooks", "progress", "move"})
        run.spend(concat("fit@trainer/loop.py;", part, "@trainer/parts.py"), 3);
      run.spend("fit@trainer/loop.py;on_step_end", milliseconds);
    });
  };
  EXPECT_EQ(with_callback(0), Named());
  EXPECT_EQ(with_callback(20), (Named{{"host-code", "on_step_end"}}));
}

TEST(Causes, PythonThatADeviceHidesCostsNothing) {
  const auto with_kernel = [](int64_t milliseconds) {
    SampledRun run;
    return run.findings(21, [&](int64_t) {
      const Interval time = run.train(1);
      run.made().task(time.start_ns, time.end_ns + milliseconds * kMilli,
                      run.made().launch(time.start_ns, time.start_ns + 1));
      run.spend("score", 30);
    });
  };
  EXPECT_EQ(named(with_kernel(30)), Named());
  const std::vector<Finding> found = with_kernel(10);
  ASSERT_EQ(named(found), (Named{{"host-code", "score"}}));
  EXPECT_EQ(found[0].cost_ns, 19 * 20 * kMilli + 20 * kMilli);
}

TEST(Causes, APauseBetweenStepsIsNotWhatTheirLaunchesWaitFor) {
  const Named names = names_in(21, [](SampledRun& run, int64_t step) {
    if (step == 10) run.spend("await_request", 3000, socket);
    run.begin_step();
    const Interval time = run.spend("decode;Module._call_impl@torch/nn/modules/module.py", 20, native);
    run.made().op("aten::mm", time.start_ns, time.end_ns);
    for (int64_t at_ns = time.start_ns; at_ns < time.end_ns; at_ns += kMilli / 2)
      run.made().task(at_ns + 2000, at_ns + 9000, run.made().launch(at_ns, at_ns + 1000));
  });
  EXPECT_EQ(names, (Named{{"launch-bound", "decode"}}));
}

TEST(Causes, LongEvaluationsNeitherHideHostCodeNorThinItsShare) {
  for (const int64_t pause : {600, 6000}) {
    SampledRun run;
    const std::vector<Finding> found = run.findings(41, [&](int64_t step) {
      if (step == 9 || step == 27) run.train(pause);
      run.begin_step();
      run.train(5);
      run.spend("metric", 20);
    });
    ASSERT_EQ(named(found), (Named{{"host-code", "metric"}}));
    EXPECT_NEAR(found[0].cost_ns, 0.8 * static_cast<double>(found[0].whole_ns), 20 * kMilli);
  }
}

TEST(Causes, AFunctionThatBeginsLateIsJudgedFromThenOn) {
  SampledRun run;
  const std::vector<Finding> found = run.findings(400, [&](int64_t step) {
    run.train(2);
    if (step >= 370) run.spend("reweigh", 4);
  });
  ASSERT_EQ(named(found), (Named{{"host-code", "reweigh"}}));
  EXPECT_EQ(std::tuple(found[0].since.value().step, found[0].steps, found[0].cost_ns),
            std::tuple(370, 30, 120 * kMilli));
  EXPECT_NEAR(found[0].gain_ns.value(), 4 * kMilli, 100'000);
  const auto slower_model = [](SampledRun& twin, int64_t step) { twin.train(step >= 370 ? 6 : 2); };
  EXPECT_EQ(names_in(400, slower_model), Named());
}

TEST(Causes, PausesHideNoDrift) {
  const Named names = names_in(61, [](SampledRun& run, int64_t step) {
    if (step % 3 == 0) run.train(step % 2 == 0 ? 900 : 700);
    run.begin_step();
    run.train(10 + step / 2);
  });
  EXPECT_NE(std::ranges::find(names, "step-drift", &Named::value_type::first), names.end());
}

TEST(Causes, ASynchronisationNamesItsLine) {
  const Named names = names_in(21, [](SampledRun& run, int64_t) {
    const Interval launching = run.train(10), waiting = run.spend("read_loss", 20, native);
    run.made().task(launching.end_ns, waiting.end_ns,
                    run.made().launch(launching.end_ns - 1, launching.end_ns));
    run.made().scope(ScopeKind::runtime, "synchronize", waiting.start_ns, waiting.end_ns,
                     {.synchronizes = true});
  });
  EXPECT_EQ(names, (Named{{"host-sync", "read_loss"}}));
}

TEST(Causes, BusyBackgroundWorkThatDelaysNothingIsNoFault) {
  const auto with_gil_wait = [](int64_t milliseconds) {
    return names_in(21, [=](SampledRun& run, int64_t) {
      const int64_t start_ns = run.train(20).start_ns;
      run.sample("index_files", kOtherThread, {start_ns, run.spend("train", milliseconds, gil).end_ns},
                 running);
    });
  };
  EXPECT_EQ(with_gil_wait(1), Named());
  EXPECT_EQ(with_gil_wait(15), (Named{{"cpu-starved", "index_files"}}));
}

TEST(Causes, AWaitForACollectiveIsNoHostWait) {
  const Named names = names_in(21, [](SampledRun& run, int64_t) {
    run.train(20);
    const Interval wait = run.spend("average", 20, lock);
    run.made().scope(ScopeKind::communication, "gloo:all_reduce", wait.start_ns, wait.end_ns,
                     {.asynchronous = true});
  });
  EXPECT_EQ(names, (Named{{"exposed-communication", "average"}}));
}

TEST(Causes, ASlowStepHasItsPeriodAndWhatOnlyItRuns) {
  SampledRun run;
  const std::vector<Finding> found = run.findings(60, [&](int64_t step) {
    const Interval usual = run.spend("Net.forward", 10, native);
    run.made().op("aten::mm", usual.start_ns, usual.end_ns);
    if (step == 17) run.train(25);
    if (step % 12 != 11) return;
    const Interval more = run.spend("evaluate;Net.forward", 200, native);
    run.made().op("aten::mm", more.start_ns, more.end_ns);
  });
  ASSERT_EQ(named(found), (Named{{"slow-step", "evaluate"}}));
  EXPECT_EQ(found[0].every_steps, 12);
}

TEST(Causes, PeriodicWorkBetweenStepsIsASlowStepUnlessItIsAModestEvaluation) {
  const auto between_steps = [](std::string_view stack, int64_t milliseconds) {
    SampledRun run;
    return run.findings(61, [&](int64_t step) {
      if (step > 0 && step % 10 == 0) run.spend(stack, milliseconds);
      run.begin_step();
      run.train(20);
    });
  };
  const std::string_view evaluation = "evaluate;Module._call_impl@torch/nn/modules/module.py";
  const std::vector<Finding> found = between_steps(evaluation, 300);
  ASSERT_EQ(named(found), (Named{{"slow-step", "evaluate"}}));
  EXPECT_EQ(found[0].every_steps, 10);
  EXPECT_EQ(found[0].cost_ns, kMilli * 6 * 300);
  EXPECT_EQ(named(between_steps(evaluation, 40)), Named());
  EXPECT_EQ(named(between_steps("checkpoint;save@torch/serialization.py", 40)),
            (Named{{"slow-step", "checkpoint"}}));
}

TEST(Causes, CopyingOrSavingAModelIsNoWorkOnIt) {
  const auto with_operator_under = [](std::string_view stack) {
    return names_in(21, [=](SampledRun& run, int64_t) {
      run.train(20);
      const Interval time = run.spend(concat("keep_best;", stack), 10, native);
      run.made().op("aten::copy_", time.start_ns, time.end_ns);
    });
  };
  for (const char* stack : {"deepcopy@/copy.py;Parameter.__deepcopy__@torch/nn/parameter.py",
                            "save@torch/distributed/checkpoint/state_dict_saver.py",
                            "Module.load_state_dict@torch/nn/modules/module.py"})
    EXPECT_EQ(with_operator_under(stack), (Named{{"host-code", "keep_best"}})) << stack;
  EXPECT_EQ(with_operator_under("Adam.step@torch/optim/adam.py;deepcopy@/copy.py"), Named());
}

TEST(Causes, HoweverSubprocessWaitsItIsForAChild) {
  SampledRun run;
  const std::vector<Finding> found = run.findings(21, [&](int64_t) {
    run.train(20);
    run.spend("read_temperature;run@/subprocess.py;select@/selectors.py", 10, socket);
  });
  ASSERT_EQ(named(found), (Named{{"host-wait", "read_temperature"}}));
  EXPECT_EQ(std::get<HostWait>(found[0].evidence).state, child);
}

TEST(Causes, UsualWorkThatTookLongerOnceBlamesNoLine) {
  SampledRun run;
  const std::vector<Finding> found = run.findings(30, [&](int64_t step) { run.train(step == 9 ? 300 : 10); });
  ASSERT_EQ(named(found), (Named{{"slow-step", ""}}));
  EXPECT_EQ(found[0].every_steps, std::nullopt);
}

TEST(Causes, AMomentOfLoadOnTheMachineIsNoSlowStepUnlessItIsAStall) {
  const auto with_step_of = [](int64_t milliseconds) {
    return names_in(30, [=](SampledRun& run, int64_t step) {
      run.cpu_share = step == 9 ? 10.0 / static_cast<double>(milliseconds) : 1;
      run.train(step == 9 ? milliseconds : 10);
    });
  };
  EXPECT_EQ(with_step_of(300), Named());
  EXPECT_EQ(with_step_of(3000), (Named{{"slow-step", ""}}));
}

TEST(Causes, ALoopOfTinyOperatorsIsHostCodeEvenInsideALayer) {
  const auto with_function = [](std::string_view name) {
    return names_in(21, [=](SampledRun& run, int64_t) {
      run.train(30);
      const Interval time =
          run.spend(concat("Module._call_impl@torch/nn/modules/module.py;", name), 10, native);
      for (int64_t at_ns = time.start_ns; at_ns < time.end_ns; at_ns += 10'000)
        run.made().op("aten::item", at_ns, at_ns + 10'000);
    });
  };
  EXPECT_EQ(with_function("count_dead_units"), (Named{{"host-code", "count_dead_units"}}));
  EXPECT_EQ(with_function("Cell.forward"), Named());
}

TEST(Causes, DriftIsARiseAllThroughTheRun) {
  EXPECT_EQ(names_in(41,
                     [](SampledRun& run, int64_t step) {
                       run.train(20);
                       run.spend("scan_history", step);
                     }),
            (Named{{"step-drift", "scan_history"}}));
  EXPECT_EQ(names_in(41, [](SampledRun& run, int64_t step) { run.train(step < 20 ? 20 : 32); }), Named());
}

TEST(Causes, AnEverLongerWaitForOtherRanksIsNoDriftOfTheOneThatWaits) {
  const Named names = names_in(41, [](SampledRun& run, int64_t step) {
    run.train(20);
    const Interval wait = run.spend("reduce", step, lock);
    run.made().scope(ScopeKind::communication, "all_reduce", wait.start_ns, wait.end_ns);
  });
  ASSERT_EQ(names.size(), 1);
  EXPECT_EQ(names[0].first, "exposed-communication");
}

TEST(Causes, LoadOnTheMachineNeitherMakesDriftNorHidesIt) {
  // In each quarter of the run, all work takes so many times as long as on a core of its own.
  const auto under_load = [](std::array<int64_t, 4> slowdowns, int64_t growth) {
    Named names = names_in(41, [=](SampledRun& run, int64_t step) {
      const int64_t slowdown = slowdowns[std::max<int64_t>(step - 1, 0) / 10];
      run.cpu_share = 1.0 / static_cast<double>(slowdown);
      run.train(20 * slowdown);
      run.spend("scan_history", growth * step * slowdown);
    });
    std::erase_if(names, [](const auto& name) { return name.first != "step-drift"; });
    return names;
  };
  const Named drift{{"step-drift", "scan_history"}};
  EXPECT_EQ(under_load({1, 2, 3, 4}, 0), Named());
  EXPECT_EQ(under_load({1, 2, 3, 4}, 2), drift);
  EXPECT_EQ(under_load({2, 3, 1, 2}, 2), drift);
  EXPECT_EQ(under_load({1, 3, 1, 3}, 0), Named());
}

TEST(Causes, CountersAloneShowALeakAndACrowd) {
  SampledRun run;
  for (int64_t step = 0; step <= 40; ++step) {
    const int64_t start_ns = step * 40 * kMilli, end_ns = start_ns + 40 * kMilli;
    run.made().op("gemm", start_ns, end_ns);
    run.made().step(start_ns, end_ns, {.warmup = step == 0});
    Usage row{end_ns, run.made().builder().process(1)};
    row.figures.fill(-1);
    row.figures[Usage::private_bytes] = (200 + 5 * step) << 20;
    row.figures[Usage::cores] = 2;
    row.figures[Usage::cpu_ns] = 2 * end_ns;
    row.figures[Usage::core_wait_ns] = 6 * end_ns;
    run.made().builder().tables().usage.push_back(row);
  }
  const std::vector<Finding> found = summarise(run.made().trace()).findings;
  ASSERT_EQ(named(found), (Named{{"cpu-starved", ""}, {"memory-growth", ""}}));
  EXPECT_EQ(found[0].cost_ns, kMilli * 40 * 30);
  EXPECT_EQ(std::get<MemoryGrowth>(found[1].evidence).bytes_per_step, 5 << 20);
}

TEST(Causes, OnlyTheJobsOwnCrowdOrItsQuotaStarvesIt) {
  const auto with_usage = [](int64_t cores, int64_t throttled_percent) {
    return names_in(21, [=](SampledRun& run, int64_t) {
      run.cpu_share = 0.5;
      run.train(40);
      run.use(Usage::cores, cores);
      run.use(Usage::cpu_ns, 2 * run.now_ns());
      run.use(Usage::core_wait_ns, 2 * run.now_ns());
      run.use(Usage::throttled_ns, run.now_ns() / 100 * throttled_percent);
    });
  };
  EXPECT_EQ(with_usage(2, 0), (Named{{"cpu-starved", ""}}));
  EXPECT_EQ(with_usage(16, 50), (Named{{"cpu-starved", ""}}));
  EXPECT_EQ(with_usage(16, 0), Named());
}

TEST(Causes, ResidentMemoryMustGrowToTheEnd) {
  const auto growing_until = [](int64_t last_step) {
    return names_in(41, [=](SampledRun& run, int64_t step) {
      run.train(10);
      run.use(Usage::private_bytes, (200 + 5 * std::min(step, last_step)) << 20);
    });
  };
  EXPECT_EQ(growing_until(40), (Named{{"memory-growth", ""}}));
  EXPECT_EQ(growing_until(18), Named());
}

TEST(Causes, ALeakShowsThoughTheFirstStepsHaveNoReading) {
  const Named names = names_in(41, [](SampledRun& run, int64_t step) {
    run.train(5);
    if (step == 0 || step >= 20) run.use(Usage::private_bytes, (200 + 10 * step) << 20);
  });
  EXPECT_EQ(names, (Named{{"memory-growth", ""}}));
}

TEST(Causes, ALongRunIsThinnedWithoutBias) {
  SampledRun run;
  std::mt19937 random(1);
  int64_t scoring_ns = 0;
  const std::vector<Finding> found = run.findings(3001, [&](int64_t step) {
    run.train(30);
    scoring_ns +=
        run.spend("score", 15 + static_cast<int64_t>(random() % 10)).length_ns() * (step > 0 ? 1 : 0);
  });
  ASSERT_EQ(named(found), (Named{{"host-code", "score"}}));
  EXPECT_NE(found[0].cost_ns, scoring_ns);
  EXPECT_NEAR(static_cast<double>(found[0].cost_ns) / static_cast<double>(scoring_ns), 1, 0.03);
}

}  // namespace
}  // namespace opscope::test
