#pragma once

#include "questions/requests/request_detail.hpp"
#include "questions/summary/finding_wording.hpp"
#include "report/json.hpp"
#include "report/output.hpp"

namespace opscope {

// Everywhere here, the requests have been settled.
std::string report_requests(const RequestsResult& requests, const Quality& quality, const Output& output);
// Throws Error if no request has the name.
std::string report_request(const RequestDetail& detail, const RequestsResult& requests, std::string_view name,
                           const Quality& quality, const Output& output);

// Their counts and percentiles; nothing if there are none.
std::string requests_overview_text(const RequestsResult& requests, const Terminal& terminal);
Table latencies_table(const RequestsResult& requests);

// The judge must outlive them.
Columns<Request> request_columns(const RequestJudge& judge, bool has_ranks);

// All but the command.
FindingText describe_requests(const SlowRequests& slow);

// The page's chart: the requests around the slowest, over the steps of that time.
void put_request_chart(JsonAnswer& json, const RequestsResult& requests, const AllSteps& steps);

}  // namespace opscope
