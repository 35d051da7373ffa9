#pragma once

#include "analysis/memory/memory.hpp"
#include "report/json.hpp"
#include "report/output.hpp"

// What `memory` says of a snapshot's allocator.
namespace opscope {

// Nothing if no request failed.
std::string failure_text(const MemoryUse::Allocator& allocator, const Terminal& terminal);
std::string reserve_text(const MemoryUse::Allocator& allocator, const Terminal& terminal);

// Into the object that is open.
void put_allocator(JsonAnswer& json, const MemoryUse::Allocator& allocator);
// For the page: the largest holders, each as its line and its bytes.
void put_holding_lines(JsonAnswer& json, const MemoryUse& use);

}  // namespace opscope
