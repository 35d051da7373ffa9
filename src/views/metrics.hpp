#pragma once

#include "analysis/summary.hpp"

namespace opscope {

// In Prometheus's text format. Each sample has the label `trace`, so that several jobs can share a collector.
std::string prometheus_metrics(const Summary& summary, const Quality& quality, std::string_view trace);

}  // namespace opscope
