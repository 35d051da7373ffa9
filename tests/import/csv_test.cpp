#include "base/text.hpp"
#include "import/ascend_support.hpp"
#include "import/csv/table.hpp"

namespace opscope::test {
namespace {

constexpr int64_t kOriginNs = 1736408883700000000;
const std::string kHeader = "Name,Accelerator Core,Start Time(us),Duration(us)\n";
const Names kTwoTasks{"Add compute 1001+53741", "Mul compute 100000+1234500"};

std::string plain_table() {
  return kHeader + "Add,AI_CORE,1736408883700001.001\t,53.741\nMul,N/A,1736408883700100,1234.5\n";
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t place = text.find(from); place != std::string::npos;
       place = text.find(from, place + to.size())) {
    text.replace(place, from.size(), to);
  }
  return text;
}

std::string utf16(std::string_view ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST(TaskTable, GivesTasksShapesCountersCollectivesAndSteps) {
  const Tables tables = read_one(
      "Device_id,Step Id,Stream ID,Name,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Input "
      "Shapes,Input Data Types,aiv_vec_ratio\n"
      "4,7,2,\"Cat, \"\"big\"\"\",MIX_AIC,10,5,0,\"\"\"8,64;;;3\"\"\",DT_BF16;FLOAT;UNDEFINED;ODD,0.25\n"
      "4,7,5,allreduceAicpuKernel,AI_CPU,19,12,0,N/A,N/A,N/A\n"
      "4,7,N/A,hcom_allReduce__586_3_1,COMMUNICATION,20,10,0,N/A,N/A,N/A\n"
      "4,8,2,Add,AI_VECTOR_CORE,40,1,0,N/A,N/A,inf\n");
  EXPECT_EQ(task_lines(tables),
            (Names{"Cat, \"big\" compute 10000+5000", "hcom_allReduce communication 20000+10000",
                   "Add compute 40000+1000"}));
  EXPECT_EQ(task_shape(tables, 0), "bfloat16[8,64], float32[], [3]");
  EXPECT_EQ(counter_lines(tables), Names{"Cat, \"big\" aiv_vec_ratio=0.25"});
  EXPECT_EQ(collective_lines(tables), Names{"hcom_allReduce group=586 sequence=3 bytes=-1"});
  EXPECT_EQ(tables.tasks.device.at(0), 4);
  ASSERT_EQ(tables.steps.size(), 2);
  EXPECT_EQ(std::tuple(tables.steps[0].index, tables.steps[0].start_ns, tables.steps[0].end_ns),
            std::tuple(7, 10000, 30000));
}

TEST(TaskTable, AQuotedLineBreakIsPartOfItsCellAndAStrayQuoteCostsOneRow) {
  EXPECT_EQ(task_lines(read_one(kHeader + "\"Add,\r\n\r\n\"\"b\"\"\",AI_CORE,10,5\r\nMul,AI_CORE,20,5\r\n")),
            (Names{"Add,\n\n\"b\" compute 10000+5000", "Mul compute 20000+5000"}));
  const Tables stray = read_one(kHeader + "\"Add,AI_CORE,10,5\nSub,AI_CORE,15,1\n\"Mul\",AI_CORE,20,5\n");
  EXPECT_EQ(task_lines(stray), (Names{"Sub compute 15000+1000", "Mul compute 20000+5000"}));
  EXPECT_EQ(losses(stray.quality), Names{"malformed-row 1"});
}

TEST(TaskTable, TwoStrayQuotesDoNotJoinTheRowsBetweenThem) {
  const Tables tables = read_one(kHeader + "\"Add,AI_CORE,10,5\nSub,AI_CORE,15,1\nMul\",AI_CORE,20,5\n");
  EXPECT_EQ(task_lines(tables), (Names{"Sub compute 15000+1000", "Mul\" compute 20000+5000"}));
  EXPECT_EQ(losses(tables.quality), Names{"malformed-row 1"});
}

TEST(TaskTable, TextAfterAClosingQuoteStaysInItsCell) {
  EXPECT_EQ(task_lines(read_one(kHeader + "\"fused, \"\"a\"\"\" Add,\"AI_CORE\"\t,10,5\n")),
            Names{"fused, \"a\" Add compute 10000+5000"});
}

TEST(TaskTable, ATitleMayHaveALineBreak) {
  EXPECT_EQ(
      task_lines(read_one(
          "a \"title\n\"x\nName,Accelerator Core,\"Start\nTime(us)\",Duration(us)\nAdd,AI_CORE,10,5\n")),
      Names{"Add compute 10000+5000"});
}

TEST(TaskTable, AnOldSummaryGivesItsStartInNanoseconds) {
  EXPECT_EQ(task_lines(read_one(
                "Op Name,Task Type,Task Start Time,Task Duration(us)\nAdd,AI_CORE,56635866551421,1.5\n")),
            Names{"Add compute 56635866551421+1500"});
}

TEST(TaskTable, ASpreadsheetChangesNothing) {
  const std::string plain = plain_table();
  const std::string semicolons = replaced(plain, ",", ";");
  const std::string commas = replaced(semicolons, ".", ",");
  const Names forms{plain,
                    semicolons,
                    commas,
                    replaced(replaced(plain, "\t", ""), ",", "\t"),
                    replaced(plain, "\n", "\r\n"),
                    replaced(plain, "\n", "\r"),
                    replaced(plain, "\n", "\n,,,\n\n"),
                    replaced(plain, "\n", ",,\n"),
                    replaced(plain, ",", " , "),
                    plain.substr(0, plain.size() - 1),
                    "\xEF\xBB\xBF" + plain,
                    "sep=;\nKernels, by name\n;;;\n" + semicolons,
                    plain + kHeader,
                    to_lower(kHeader) + plain.substr(kHeader.size()),
                    utf16(plain, false),
                    utf16(commas, true),
                    replaced(plain, "53.741", "\"53,741\""),
                    replaced(plain, "1234.5", "\"1,234.5\""),
                    replaced(commas, "1234,5", "1.234,5"),
                    replaced(commas, "1234,5",
                             "1\xC2\xA0"
                             "234,5"),
                    replaced(plain, "1736408883700100", "1.736408883700100E+15"),
                    replaced(plain, "1736408883700100", "\"=\"\"1736408883700100\"\"\"")};
  for (const std::string& form : forms) {
    const Tables tables = read_one(form);
    EXPECT_EQ(task_lines(tables, kOriginNs), kTwoTasks) << form;
    EXPECT_TRUE(tables.quality.complete) << form;
  }
}

TEST(TaskTable, OtherRowsShowThatACommaGroupsDigits) {
  EXPECT_EQ(task_lines(read_one(kHeader + "A,AI_CORE,1,\"2,000\"\nB,AI_CORE,\"1,000,000\",0.500\n")),
            (Names{"A compute 1000+2000000", "B compute 1000000000+500"}));
}

TEST(TaskTable, AColumnThatStayedTextKeepsItsDecimalPoint) {
  const Tables tables =
      read_one("Name;Task Type;Start Time(us);Duration(us);aiv_time(us)\nA;AI_CORE;1;1.234,5;50.522\n");
  EXPECT_EQ(task_lines(tables), Names{"A compute 1000+1234500"});
  EXPECT_EQ(counter_lines(tables), Names{"A aiv_time(us)=50.522"});
}

TEST(TaskTable, LostDigitsAreNamed) {
  const std::string shown = refusal_of(kHeader + "Add,AI_CORE,1.73641E+15,5\n");
  EXPECT_NE(shown.find("lost digits, as when a spreadsheet saves them (line 2 starts at 1.73641E+15)"),
            std::string::npos)
      << shown;
  std::string fifteen_digits = kHeader;
  for (int row = 0; row < 6; ++row) fifteen_digits += fmt::format("Add,AI_CORE,17364088837000{}0,5\n", row);
  EXPECT_NE(refusal_of(fifteen_digits).find("lost digits"), std::string::npos);
  EXPECT_EQ(read_one(fifteen_digits + "Add,AI_CORE,1736408883700071,5\n").tasks.size(), 7);
}

TEST(TaskTable, ABadRowCostsOnlyItself) {
  const std::string rows = plain_table().substr(kHeader.size());
  const std::pair<std::string, std::string> cases[] = {
      {"\"open quote,AI_CORE,5,5", "malformed-row 1"},
      {"A,AI_CORE,soon,5", "malformed-row 1"},
      {"A,AI_CORE,5,5,5", "malformed-row 1"},
      {std::string(3 * csv::kMaxLineBytes, 'x'), "malformed-row 1"},
      {"A,AI_CORE,0,0", "untimed-task 1"},
      {"A,AI_CORE,9223372036854775808,5", "untimed-task 1"},
      {"A,AI_CORE,N/A,5", "untimed-task 1"},
      {"A,AI_CORE,5,-1", "untimed-task 1"},
      {"A,AI_CORE,5,NaN", "malformed-row 1"},
      {"A,AI_CORE,1.7E+15,5", "lost-digits 1"}};
  for (const auto& [row, loss] : cases) {
    const Tables tables = read_one(fmt::format("{}{}\n{}", kHeader, row, rows));
    EXPECT_EQ(task_lines(tables, kOriginNs), kTwoTasks) << row.substr(0, 40);
    EXPECT_EQ(losses(tables.quality), Names{loss}) << row.substr(0, 40);
  }
}

TEST(TaskTable, ARowThatLacksACellIsNamedRatherThanReadShifted) {
  const Tables tables = read_one("Name,Start Time(us),Duration(us),Wait Time(us)\nA,1,250,8\nB,300,8\n");
  EXPECT_EQ(task_lines(tables), Names{"A compute 1000+250000"});
  EXPECT_TRUE(tables.quality.notes.at(0).ends_with("the first on line 3"));
}

TEST(TaskTable, ARowThatLacksACellIsKnownAfterASpreadsheetPadsIt) {
  const Tables tables = read_one(
      "Name,Start Time(us),Duration(us),Wait Time(us),Block Dim,Input Shapes,Input Data Types\n"
      "A,1,250,8,many,\"2,4\",FLOAT\nB,300,8,24,\"2,4;4\",FLOAT;FLOAT,\n");
  EXPECT_EQ(task_lines(tables), Names{"A compute 1000+250000"});
  EXPECT_EQ(losses(tables.quality), Names{"malformed-row 1"});
}

TEST(TaskTable, ARowThatIsCutShortIsNotTrusted) {
  const Tables tables = read_one("Name,Start Time(us),Duration(us),Block Dim\nA,1,250,8\nB,2,25");
  EXPECT_EQ(task_lines(tables), Names{"A compute 1000+250000"});
  EXPECT_FALSE(tables.quality.complete);
  EXPECT_EQ(losses(tables.quality), Names{"malformed-row 1"});
}

TEST(TaskTable, OneWithoutUsableRowsIsRefused) {
  EXPECT_NE(refusal_of("Name,Task Type,Duration(us),Wait Time(us)\n").find("no column \"Start Time(us)\""),
            std::string::npos);
  EXPECT_NE(refusal_of(kHeader).find("holds no timed events"), std::string::npos);
  EXPECT_NE(refusal_of(kHeader + "A,AI_CORE,x,y\n").find("not one of its rows"), std::string::npos);
  EXPECT_NE(refusal_of("Name,Start Time(us),Duration(us)\nlunch,1,2\n").find("no file in it is a trace"),
            std::string::npos);
}

TEST(Lines, EndsAndCharactersMayStraddlePieces) {
  // The piece is 64 KiB, so one of these lengths puts each pair across its edge.
  for (size_t length = 65530; length < 65540; ++length) {
    const std::string text = std::string(length, 'a') + "\r\nb";
    csv::Lines lines(bytes_from(text));
    EXPECT_EQ(lines.next()->size(), length);
    EXPECT_EQ(lines.next(), "b");
    EXPECT_EQ(lines.next(), std::nullopt);

    const std::string wide = utf16(std::string(length / 2, 'a'), false) + std::string("\x3D\xD8\x00\xDE", 4);
    EXPECT_TRUE(csv::Lines(bytes_from(wide)).next()->ends_with("a\xF0\x9F\x98\x80"));
  }
}

}  // namespace
}  // namespace opscope::test
