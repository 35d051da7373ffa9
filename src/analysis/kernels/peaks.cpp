#include "analysis/kernels/peaks.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "model/element_type.hpp"

namespace opscope {
namespace {

constexpr std::string_view kPeakTypes[] = {kMemoryPeak, "float64",  "float32", "tf32",
                                           "float16",   "bfloat16", "float8",  "int8"};

// In 10^12 a second, without sparsity, and 0 for none. float32 is the best that keeps its precision.
struct DeviceModel {
  std::string_view words;  // that its name has, as whole words
  std::array<double, std::size(kPeakTypes)> rates;
  std::string_view source;
};

// The first that fits counts.
constexpr DeviceModel kDeviceModels[] = {
    {"h100 pcie", {2.0, 51.2, 51.2, 378, 756, 756, 1513, 1513}, "NVIDIA's H100 architecture paper, PCIe"},
    {"h100 nvl", {3.9, 60, 60, 417.5, 835.5, 835.5, 1670.5, 1670.5}, "NVIDIA's H100 data sheet, NVL"},
    {"h100 hbm3",
     {3.35, 66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9},
     "NVIDIA's H100 architecture paper, SXM5"},
    {"h200 nvl", {4.8, 60, 60, 417.5, 835.5, 835.5, 1670.5, 1670.5}, "NVIDIA's H200 data sheet, NVL"},
    {"h200", {4.8, 66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9}, "NVIDIA's H200 data sheet, SXM"},
    {"a100 80gb pcie", {1.935, 19.5, 19.5, 156, 312, 312, 0, 624}, "NVIDIA's A100 data sheet, 80 GB PCIe"},
    {"a100 80gb", {2.039, 19.5, 19.5, 156, 312, 312, 0, 624}, "NVIDIA's A100 data sheet, 80 GB SXM"},
    {"a100 40gb", {1.555, 19.5, 19.5, 156, 312, 312, 0, 624}, "NVIDIA's A100 data sheet, 40 GB"},
    {"v100 pcie", {0.9, 7, 14, 0, 112}, "NVIDIA's V100 data sheet, PCIe"},
    {"v100", {0.9, 7.8, 15.7, 0, 125}, "NVIDIA's V100 data sheet, SXM2"},
    {"t4", {0.32, 0, 8.1, 0, 65, 0, 0, 130}, "NVIDIA's Turing architecture paper, T4"},
    {"a10", {0.6, 0, 31.2, 62.5, 125, 125, 0, 250}, "NVIDIA's A10 data sheet"},
    {"l4", {0.3, 0, 30.3, 60, 121, 121, 242.5, 242.5}, "NVIDIA's L4 data sheet"},
    {"l40s", {0.864, 0, 91.6, 183, 362, 362, 733, 733}, "NVIDIA's L40S data sheet"},
    {"mi300x", {5.3, 163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9}, "AMD's MI300X data sheet"},
    {"mi325x", {6.0, 163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9}, "AMD's MI325X data sheet"},
    {"mi210", {1.6, 45.3, 45.3, 0, 181, 181, 0, 181}, "AMD's MI210 brochure"},
};

std::string_view peak_type(std::string_view type) { return type.starts_with("float8") ? "float8" : type; }

double parse_rate(std::string_view word, std::string_view text) {
  double rate = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), rate);
  const std::string_view unit(end, text.data() + text.size());
  const size_t power = unit.size() == 1 ? std::string_view("KMGTP").find(unit) + 1 : 0;
  rate *= std::pow(1000.0, power);
  if (error != std::errc{} || (!unit.empty() && power == 0) || !(rate >= 1 && rate < 1e24))
    throw Error(fmt::format("--peak: '{}' is not TYPE=RATE, as bfloat16=989T or memory=800G", word));
  return rate;
}

}  // namespace

std::optional<double> Peaks::of(std::string_view type) const {
  const auto found = rates.find(peak_type(type));
  return found != rates.end() ? std::optional(found->second) : std::nullopt;
}

Peaks peaks_of_model(std::string_view device_name) {
  std::string name = to_lower(device_name);
  std::ranges::replace(name, '-', ' ');
  const std::vector<std::string_view> own = split(name, ' ');
  const auto has = [&](std::string_view word) { return std::ranges::count(own, word) > 0; };
  Peaks peaks;
  const auto* const model = std::ranges::find_if(kDeviceModels, [&](const DeviceModel& known) {
    return std::ranges::all_of(split(known.words, ' '), has);
  });
  // A partition has only a share of its device.
  if (model == std::end(kDeviceModels) || has("mig") || has("grid")) return peaks;
  for (size_t at = 0; at < model->rates.size(); ++at) {
    if (model->rates[at] > 0) peaks.rates.emplace(kPeakTypes[at], model->rates[at] * 1e12);
  }
  peaks.source = model->source;
  return peaks;
}

Peaks parse_peaks(std::span<const std::string> words) {
  Peaks peaks{.source = "--peak"};
  for (const std::string& list : words) {
    for (const std::string_view word : split(list, ',')) {
      const size_t equals = word.find('=');
      const double rate = parse_rate(word, equals != std::string_view::npos ? word.substr(equals + 1) : "");
      const std::string_view given = word.substr(0, equals), known = element_type_name(given);
      const std::string_view type = peak_type(known.empty() ? given : known);
      if (std::ranges::count(kPeakTypes, type) == 0)
        throw Error(fmt::format("--peak: '{}' is none of {}", given, fmt::join(kPeakTypes, ", ")));
      peaks.rates[std::string(type)] = rate;
    }
  }
  return peaks;
}

}  // namespace opscope
