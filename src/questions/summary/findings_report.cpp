#include "questions/summary/findings_report.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "questions/summary/finding_wording.hpp"
#include "report/source_text.hpp"
#include "report/units.hpp"

namespace opscope {

void put_findings(JsonAnswer& json, const Summary& summary, std::string_view trace) {
  SourceLines texts;
  json.begin_array("findings");
  for (const Finding& finding : summary.findings) {
    const FindingText words = describe(finding, summary, trace);
    json.begin_object();
    json.put("id", finding.id());
    json.put("message", words.message);
    json.put("cost_ns", finding.run_cost_ns());
    json.put("share", share_of(finding.cost_ns, finding.whole_ns));
    json.put("gain_ns", finding.gain_ns);
    json.put("rank", finding.rank);
    json.put("every_steps", finding.every_steps);
    json.put("since_ns", finding.since ? Cell(finding.since->time_ns - summary.start_ns) : Cell());
    if (finding.blame) {
      json.begin_object("source");
      put_source(json, finding.blame->source);
      json.put("text", texts.text_of(finding.blame->source));
      json.end();
    } else {
      json.put("source", Cell());
    }
    json.put("evidence", trim(words.evidence));
    json.put("advice", words.advice);
    json.put("gain", words.gain);
    json.put("command", words.command);
    json.end();
  }
  json.end();
}

std::string findings_text(const Summary& summary, std::string_view trace, const Terminal& terminal) {
  std::string text;
  SourceLines texts;
  const size_t width = std::clamp<size_t>(terminal.width, 40, 120) - 4;
  for (const Finding& finding : summary.findings) {
    const FindingText words = describe(finding, summary, trace);
    const std::string lead = fmt::format("{}: ", finding.id());
    const std::string body =
        wrap(printable(lead + words.message + ' ' + std::string(trim(words.evidence))), width, 4);
    text += "  " + terminal.paint(Ink::yellow, lead) + body.substr(std::min(lead.size(), body.size())) + '\n';
    if (const auto code = finding.blame ? texts.text_of(finding.blame->source) : std::nullopt) {
      const std::string line = fmt::format("{}  {}", place_text(finding.blame->source), *code);
      text += "      " + terminal.paint(Ink::cyan, shorten(printable(line), width - 2)) + '\n';
    }
    text += "    " + wrap("Try: " + words.advice, width, 4) + '\n';
    if (!words.gain.empty()) text += "    " + wrap("Gain: " + words.gain, width, 4) + '\n';
    text += "    " + terminal.paint(Ink::dim, "More: " + printable(words.command)) + '\n';
  }
  return text;
}

}  // namespace opscope
