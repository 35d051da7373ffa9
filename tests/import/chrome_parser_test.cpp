#include <random>

#include "base/error.hpp"
#include "import/chrome/event_decoder.hpp"
#include "import/chrome/parser.hpp"
#include "import/decimal.hpp"
#include "support/chrome_checks.hpp"

namespace opscope::test {
namespace {

TEST(Decimal, DigitsOfAnyNumberReadAsWithAnExponent) {
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (size_t left = random() % 22 + 1; left > 0; --left) text += static_cast<char>('0' + random() % 10);
    if (round % 2 == 0) text[random() % text.size()] = "../:\xff"[random() % 5];
    for (const int decimals : {0, 3})
      ASSERT_EQ(parse_scaled(text, decimals), parse_scaled(text + "e0", decimals)) << text;
  }
}

TEST(Decimal, ScalesFromTheDigits) {
  EXPECT_EQ(parse_scaled("1736405443863674.401", 3), 1736405443863674401);
  EXPECT_EQ(parse_scaled("1.7364054438636744e+15", 3), 1736405443863674400);
  EXPECT_EQ(parse_scaled("56635864652.490005", 3), 56635864652490);
  EXPECT_EQ(parse_scaled("0.0009999", 3), 1);
  EXPECT_EQ(parse_scaled("-12E-1", 3), -1200);
  EXPECT_EQ(parse_scaled("1e-400", 3), 0);
  EXPECT_EQ(parse_scaled("9223372036854775.807", 3), INT64_MAX);
  for (const char* text : {"9223372036854775.808", "1e400", "", "-", ".", "1e", "1,5", "NaN", "inf"}) {
    EXPECT_EQ(parse_scaled(text, 3), std::nullopt) << text;
  }
}

TEST(ChromeParser, EpochMicrosecondsInStringsAreExactAndDoNotNest) {
  const Tables tables = read_chrome(R"([
    {"ph":"X","name":"a","ts":"1736405443863674.401","dur":0.002},
    {"ph":"X","name":"b","ts":"1736405443863674.403","dur":"0.001"},
    {"ph":"X","name":"c","ts":1736405443863674.405,"dur":0.001}])");
  EXPECT_EQ(scope_named(tables, "a").start_ns, 1736405443863674401);
  EXPECT_EQ(scope_named(tables, "b").end_ns, 1736405443863674404);
  EXPECT_EQ(scope_named(tables, "c").start_ns, 1736405443863674405);
  for (const ScopeId parent : tables.scopes.parent) EXPECT_EQ(parent, ScopeId::none);
}

TEST(ChromeParser, TheTimeBaseMayComeBeforeOrAfterTheEvents) {
  const std::string events = R"("traceEvents":[{"ph":"X","name":"a","ts":1.001,"dur":1},{"ph":"i","ts":3}])";
  const std::string base = R"("baseTimeNanoseconds":1700000000000000001)";
  for (const std::string& text :
       {fmt::format("{{{},{}}}", base, events), fmt::format("{{{},{}}}", events, base)}) {
    const Tables tables = read_chrome(text);
    EXPECT_EQ(scope_named(tables, "a").start_ns, 1700000000000001002);
    EXPECT_EQ(tables.instants.at(0).time_ns, 1700000000000003001);
    EXPECT_EQ(tables.end_ns, 1700000000000003001);
  }
}

struct EventTexts : chrome::EventHandler {
  void on_event(const chrome::Event& event) override {
    if (texts.size() == fails_at) throw Error("the handler fails");
    std::string& text =
        texts.emplace_back(fmt::format("{} {} {} {} {} {} {}", event.phase, event.name, event.category,
                                       event.end_ns, event.pid.json(), event.tid.json(), event.id.json()));
    for (const auto list : {event.args, event.others}) {
      for (const auto& [key, value] : list) text += fmt::format(" {}={}", key, value.json());
    }
  }
  void on_metadata(std::string_view key, chrome::JsonValue value) override {
    texts.push_back(fmt::format("{}: {}", key, value.json()));
  }

  std::vector<std::string> texts;
  size_t fails_at = SIZE_MAX;
};

TEST(ChromeParser, ParsingAheadGivesTheSameEventsAndPassesFailuresOn) {
  std::string text = R"({"first":[1],"traceEvents":[)";
  for (int at = 0; at < 30'000; ++at) {
    const std::string name = at % 7 == 0 ? "es\\u0063aped" : at % 1001 == 0 ? "a \"dirty\" one" : "plain";
    text += fmt::format(
        R"({{"ph":"X","name":"{}","cat":"c\n","pid":{},"ts":{},"dur":1,"bp":"e","args":{{"":"{}","k":[{}]}}}},)",
        name, at % 3, at, std::string(at == 9'000 ? 1 << 20 : at % 50, 'x'), at);
  }
  text += R"({}],"last":"z"})";
  const auto parse = [&](size_t helpers, size_t handler_fails_at = SIZE_MAX,
                         size_t reading_fails_at = SIZE_MAX) {
    EventTexts handler;
    handler.fails_at = handler_fails_at;
    Quality quality;
    size_t done = 0;
    const auto read = [&](std::span<char> into) {
      if (done > reading_fails_at) throw Error("reading fails");
      const size_t count = text.copy(into.data(), into.size(), done);
      done += count;
      return count;
    };
    chrome::parse_trace(read, handler, quality, helpers);
    return handler.texts;
  };
  const std::vector<std::string> expected = parse(0);
  EXPECT_EQ(expected.size(), 30'002);
  EXPECT_TRUE(parse(1) == expected);
  EXPECT_THROW(parse(1, 100), Error);
  EXPECT_THROW(parse(1, SIZE_MAX, 2 << 20), Error);
}

TEST(ChromeParser, DamagedTextGivesTheSameEventsAndLossesWithAnyNumberOfHelpers) {
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    std::string text = R"({"traceEvents":[)";
    for (int at = 0; text.size() < 1'000'000; ++at) {
      // Objects in a list look like events, so some cuts are wrong.
      const char* const nested = random() % 12 < 1U * round ? R"({"ph":"X","ts":1},{"ph":"i","ts":2})" : "";
      text += fmt::format(R"({{"{}":"X","name":"n{}","ts":{},"args":{{"a":"{}","k":[{}]}}}},{})",
                          random() % 500 == 0 ? "no" : "ph", at, at,
                          std::string(random() % 20'000 == 0 ? random() % 400'000 : 9, 'x'), nested,
                          round % 2 == 0 ? "" : "\n  ");
    }
    text += R"({}],"last":"z"})";
    for (int left = round; left > 0; --left) text[random() % text.size()] = "\"{}[],:\\"[random() % 8];
    if (round % 3 == 0) text.resize(text.size() - random() % 100'000);
    const auto parse = [&](size_t helpers) {
      EventTexts handler;
      Quality quality;
      const chrome::ParseResult result = chrome::parse_trace(bytes_from(text), handler, quality, helpers);
      handler.texts.push_back(fmt::format("{} {}", result.events, result.cut_short));
      for (const auto& loss : quality.losses)
        handler.texts.push_back(fmt::format("{} {}", loss.cause, loss.count));
      return handler.texts;
    };
    EXPECT_TRUE(parse(1 + round % 3) == parse(0)) << round;
  }
}

TEST(ChromeParser, TakesEveryFraming) {
  for (const char* frame : {"[@,#]",
                            "[@,#",
                            "[@,#,",
                            "[@,#,]",
                            "[@,#,{}]",
                            "```json\n[@,#]\n```\n",
                            "[INFO] saved\n{\"traceEvents\":[@,#]}",
                            "\xEF\xBB\xBF[@,\r\n#]",
                            "@\n#\n",
                            "[@#]",
                            "[@],\n[#]",
                            "[@,\n[#",
                            "{\"traceEvents\":[@,#],\"traceName\":\"t\"}\nsaved\n",
                            "[,@,,#]",
                            R"({"traceEvents":[@,#],})",
                            R"({"name":"run","traceEvents":[@,#]})",
                            R"({"traceEvents":[@]}{"traceEvents":[#]})",
                            R"({"note":"a "b" c","n":NaN,"traceEvents":[@,#]})",
                            R"({"a":[1,{"b"]],"traceEvents":[@,#]})",
                            R"({"a":{"traceEvents":[]},"traceEvents":[@,#]})"}) {
    std::string text = frame;
    text.replace(text.find('@'), 1, range("", "a", 1, 1));
    text.replace(text.find('#'), 1, range("", "b", 3, 1));
    const Tables tables = read_chrome(text);
    EXPECT_EQ(scope_names(tables), (Names{"a", "b"})) << frame;
    EXPECT_TRUE(tables.quality.complete) << frame;
    EXPECT_EQ(tables.quality.skipped(), 0) << frame;
  }
}

// Between many good events, so that the fast path meets it, and alone at the end, so that it does not.
std::vector<Tables> read_among_good_events(const std::string& event) {
  Names events(2000, range("", "good", 1, 1));
  std::vector<Tables> results;
  for (const size_t at : {size_t{700}, events.size()}) {
    Names all = events;
    all.insert(all.begin() + static_cast<ptrdiff_t>(at), event);
    results.push_back(read_chrome(trace_of(all)));
    EXPECT_EQ(std::ranges::count(scope_names(results.back()), "good"), 2000) << event.substr(0, 80);
  }
  return results;
}

TEST(ChromeParser, RepairsDirtyNames) {
  const std::pair<std::string, std::string> cases[] = {
      {R"(say "hi" twice)", R"(say "hi" twice)"},
      {R"(one " quote)", R"(one " quote)"},
      {R"("whole")", R"("whole")"},
      {R"(f("a", "b"))", R"(f("a", "b"))"},
      {R"(map{"k"} x)", R"(map{"k"} x)"},
      {R"(f({"a": "b"}))", R"(f({"a": "b"}))"},
      {R"({"k": "v", "j": 2})", R"({"k": "v", "j": 2})"},
      {R"(f({"a":"b","c":{"d":"}"}}, 1) {"e":"f","g":1})",
       R"(f({"a":"b","c":{"d":"}"}}, 1) {"e":"f","g":1})"},
      {R"([{"name": "x", "ts": 3}, {"ph": "X"}])", R"([{"name": "x", "ts": 3}, {"ph": "X"}])"},
      {R"(left open {"k": "v)", R"(left open {"k": "v)"},
      {R"(left open {"k)", R"(left open {"k)"},
      {R"(C:\data\x.py)", R"(C:\data\x.py)"},
      {R"(ends in \)", R"(ends in \)"},
      {std::string("line\nbreak\t\x1b[31m\0", 17), std::string("line\nbreak\t\x1b[31m\0", 17)},
      {"bad \xff\xc3", "bad \xEF\xBF\xBD\xEF\xBF\xBD"},
      {R"(\u00e9\ud83d\ude00\ud83d \"q\" \\)", "é😀\xEF\xBF\xBD \"q\" \\"},
      {R"(\"},{\"ph\":\"X\")", R"("},{"ph":"X")"},
      {"</script>", "</script>"},
  };
  for (const auto& [written, meant] : cases) {
    for (const Tables& tables : read_among_good_events(range("", written, 5, 2))) {
      EXPECT_EQ(scope_named(tables, meant).end_ns, 7000);
      EXPECT_EQ(losses(tables.quality), Names{}) << written;
    }
  }
}

TEST(ChromeParser, KeepsAnEventWithDirtyArguments) {
  for (const char* args :
       {R"("a":NaN,"b":inf,"c":-Infinity,"n":4)", R"("a":,"n":4,)", R"("a":[1,"x"y",],"n":4)",
        R"("a":[{"ph":"X"},{"ph":"X"}],"n":4)", R"("a":"C:\","n":4)", R"("a":"{"k":"v","n":5}","n":4)",
        R"("a":"{"k":"v","n":4)", R"("a":["c10::x = "v", y"],"n":4)"}) {
    for (const Tables& tables : read_among_good_events(range("", "dirty", 5, 2, args))) {
      EXPECT_EQ(tables.scopes.size(), 2001) << args;
      ASSERT_FALSE(tables.arguments.empty()) << args;
      EXPECT_EQ(tables.arguments.back().integer, 4) << args;
    }
  }
}

// On one line, nothing but the grammar shows that a second stray quote does not close the first.
TEST(ChromeParser, StrayQuotesInArraysDoNotJoinEvents) {
  for (const char* args : {R"("a":["x"y"])", R"("a":["x\"],"n":1)"}) {
    const std::string dirty = range("", "dirty", 1, 1, args);
    const std::string good = range("", "good", 1, 1, R"("a":["x"])");
    EXPECT_EQ(read_chrome(fmt::format("[{0},{1},{0},{1},{1}]", dirty, good)).scopes.size(), 5) << args;
  }
}

TEST(ChromeParser, ABadEventCostsOnlyItself) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"ph":"X","name":"a","dur":1})", "bad-time 1"},
      {R"({"ph":"X","name":"a","ts":1})", "bad-time 1"},
      {R"({"ph":"X","name":"a","ts":NaN,"dur":1})", "bad-time 1"},
      {R"({"ph":"X","name":"a","ts":1,"dur":-5})", "bad-time 1"},
      {R"({"ph":"X","name":"a","ts":1e300,"dur":inf})", "bad-time 1"},
      {R"({"name":"a","ts":1})", "no-phase 1"},
      {R"({"ph":"?","name":"a","ts":1})", "unknown-phase 1"},
      {R"({"ph":"E","ts":1})", "end-without-begin 1"},
      {R"({"ph":"C","name":"c","ts":1,"args":{"v":NaN}})", "bad-value 1"},
      {R"({"ph":"X","name":"a","ts":1)", "malformed-event 1"},
      {R"({"ph":"X","name":"a","ts":1,"args":{"x":[1,2)", "malformed-event 1"},
      {R"({"ph":"X","name":"broke of)", "malformed-event 1"},
      {R"({"ph":"X","na)", "malformed-event 1"},
      {R"({"ph" "X"})", "malformed-event 1"},
      {R"("ts":1,"args":{"name":"x"}})", "malformed-event 1"},
      {"null", "malformed-event 1"},
      {"W0101 a log line [rank 0]", "malformed-event 1"},
      {std::string(5000, '\0'), "malformed-event 1"},
      {range("", "a", 1, 1, "\"a\":" + std::string(5000, '[') + std::string(5000, ']')), "too-deep 1"},
      {range("", std::string(chrome::kMaxNameBytes + 1, 'n'), 1, 1), "name-too-long 1"},
  };
  for (const auto& [event, loss] : cases) {
    for (const Tables& tables : read_among_good_events(event)) {
      EXPECT_EQ(tables.scopes.size(), 2000) << event.substr(0, 80);
      EXPECT_EQ(tables.quality.skipped(), 1) << event.substr(0, 80);
    }
    EXPECT_EQ(losses(read_among_good_events(event)[0].quality), Names{loss}) << event.substr(0, 80);
  }
}

TEST(ChromeParser, ABadLastEventDoesNotCostTheMembersAfterIt) {
  const Tables tables = read_chrome(fmt::format(
      R"({{"traceEvents":[{},{{"ph" "X"}}],"distributedInfo":{{"rank":5}},"baseTimeNanoseconds":7}})",
      range("", "a", 1, 1)));
  EXPECT_EQ(tables.rank, 5);
  EXPECT_EQ(tables.start_ns, 1007);
  EXPECT_EQ(losses(tables.quality), Names{"malformed-event 1"});
}

TEST(ChromeParser, ReadsLargeEventsUpToTheLimit) {
  const auto with_text = [](size_t bytes) {
    return range("", "big", 5, 1, "\"a\":\"" + std::string(bytes, 'x') + '"');
  };
  const Tables tables = read_chrome(
      trace_of({with_text(1 << 20), with_text(chrome::kMaxEventBytes + (1 << 20)), range("", "last", 9, 1)}));
  EXPECT_EQ(scope_names(tables), (Names{"big", "last"}));
  EXPECT_EQ(losses(tables.quality), Names{"event-too-large 1"});
}

TEST(ChromeParser, PassesOverAHugeMemberBeforeTheEvents) {
  const std::string member =
      "\"systemTraceEvents\":\"" + std::string(chrome::kMaxEventBytes + (1 << 20), 'x') + "\",";
  EXPECT_EQ(scope_names(read_chrome(trace_of({range("", "a", 1, 1)}, member))), Names{"a"});
}

TEST(ChromeParser, ACutAtAnyByteKeepsTheWholeEventsBeforeIt) {
  const std::string event = range("c", R"(a \"b\")", 1, 1, R"("x":[1,{"y":"z"}])");
  const std::string text = trace_of({event, event, event});
  const size_t first = text.find(event);
  for (size_t size = first + event.size(); size < text.size(); ++size) {
    const Tables tables = read_chrome(text.substr(0, size));
    EXPECT_EQ(tables.scopes.size(), (size - first + 2) / (event.size() + 2)) << size;
    EXPECT_FALSE(tables.quality.complete) << size;
    EXPECT_LE(tables.quality.skipped(), 1) << size;
  }
}

TEST(ChromeParser, PiecesMayEndAnywhereInAnEvent) {
  Names events;
  for (int at = 0; at < 30000; ++at) {
    const std::string padding(at % 23, ' ');
    events.push_back(range("", "a},{b", at, 1, padding + R"("list":[{"name":1},{"name":2}],"n":1)"));
  }
  const Tables tables = read_chrome(trace_of(events));
  EXPECT_EQ(tables.scopes.size(), 30000);
  EXPECT_EQ(tables.arguments.size(), 30000);
  EXPECT_EQ(tables.quality.skipped(), 0);
}

TEST(ChromeParser, RefusesJsonThatHoldsNoEvents) {
  for (const char* text : {R"({"nodes":[{"name":"a","id":1}]})", "[1,2,3]", R"([{"a":1}])",
                           R"({"schemaVersion":1,"tra)", R"({"traceEvents":5})"}) {
    EXPECT_THROW(read_chrome(text), Error) << text;
  }
  EXPECT_THROW(read_chrome(std::string(1 << 20, '[')), Error);
}

TEST(ChromeTimeline, JoinsBeginsAndEndsInTimeOrderOnEachThread) {
  const Tables tables = read_chrome(R"([
    {"ph":"E","tid":1,"ts":9,"args":{"n":2}},
    {"ph":"B","tid":1,"ts":1,"name":"outer","args":{"n":1}},
    {"ph":"B","tid":2,"ts":2,"name":"open"},
    {"ph":"B","tid":1,"ts":1,"name":"inner"},
    {"ph":"E","tid":1,"ts":4}])");
  EXPECT_EQ(scope_named(tables, "outer").end_ns, 9000);
  EXPECT_EQ(scope_named(tables, "inner").end_ns, 4000);
  EXPECT_EQ(name_of(tables, scope_named(tables, "inner").parent), "outer");
  EXPECT_TRUE(scope_named(tables, "open").flags.unfinished);
  ASSERT_EQ(tables.arguments.size(), 1);
  EXPECT_EQ(tables.arguments[0].integer, 2);
}

TEST(ChromeTimeline, ARangeMayOutlastSeveralBatches) {
  Quality quality;
  Names ranges;
  const auto keep = [&](const chrome::Event& event) {
    ranges.push_back(fmt::format("{} {}-{}", event.name, event.start_ns, event.end_ns));
  };
  chrome::RangePairing pairing(quality, keep, 3);
  pairing.add({.phase = 'B', .name = "outer", .start_ns = 0});
  for (int64_t start_ns = 1; start_ns < 7; start_ns += 2) {
    pairing.add({.phase = 'B', .name = "inner", .start_ns = start_ns});
    pairing.add({.phase = 'E', .start_ns = start_ns + 1});
  }
  EXPECT_EQ(ranges.size(), 3);
  pairing.add({.phase = 'E', .start_ns = 9});
  pairing.finish();
  EXPECT_EQ(ranges, (Names{"inner 1-2", "inner 3-4", "inner 5-6", "outer 0-9"}));
  EXPECT_EQ(quality.skipped(), 0);
}

TEST(ChromeTimeline, JoinsAsynchronousEventsByCategoryAndId) {
  const Tables tables = read_chrome(R"([
    {"ph":"b","cat":"x","id":"0x1","name":"a","tid":1,"ts":1}, {"ph":"b","cat":"y","id":"0x1","name":"b","tid":1,"ts":2},
    {"ph":"n","cat":"x","id":"0x1","name":"mark","tid":1,"ts":2},
    {"ph":"e","cat":"x","id":"0x1","tid":2,"ts":3}, {"ph":"e","cat":"y","id":"0x1","tid":2,"ts":4},
    {"ph":"S","id":7,"name":"old","ts":1}, {"ph":"T","id":7,"name":"old","ts":2}, {"ph":"F","id":7,"name":"old","ts":5},
    {"ph":"b","id2":{"local":1},"pid":1,"name":"p1","ts":1}, {"ph":"b","id2":{"local":1},"pid":2,"name":"p2","ts":2},
    {"ph":"e","id2":{"local":1},"pid":1,"ts":6}, {"ph":"e","id2":{"local":1},"pid":2,"ts":7}])");
  int64_t end_ns = 2000;
  for (const char* name : {"a", "b", "old", "p1", "p2"}) {
    EXPECT_EQ(scope_named(tables, name).end_ns, end_ns += 1000) << name;
    EXPECT_TRUE(scope_named(tables, name).flags.asynchronous) << name;
  }
  EXPECT_EQ(tables.instants.size(), 2);
}

TEST(ChromeTimeline, ReadsCountersAndNames) {
  const Tables tables = read_chrome(R"([
    {"ph":"C","name":"heap","ts":1,"args":{"used":1.5,"free":"2"}}, {"ph":"C","name":"queue","ts":1,"args":{"value":3}},
    {"ph":"X","name":"a","pid":"server","tid":4,"ts":1,"dur":1}, {"ph":"s","id":1,"ts":1}, {"ph":"O","id":1,"ts":1},
    {"ph":"M","name":"thread_name","pid":"server","tid":"4","args":{"name":"main"}}])");
  Names counters;
  for (const CounterSample& row : tables.counters)
    counters.push_back(fmt::format("{}={}", tables.strings[row.name], row.value));
  EXPECT_EQ(counters, (Names{"heap used=1.5", "heap free=2", "queue=3"}));
  ASSERT_EQ(tables.threads.size(), 1);
  EXPECT_EQ(tables.strings[tables.threads.front().name], "main");
  EXPECT_EQ(tables.strings[tables.processes.front().name], "server");
  EXPECT_EQ(tables.quality.skipped(), 0);
}

}  // namespace
}  // namespace opscope::test
