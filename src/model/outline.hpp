#pragma once

#include "model/rank_steps.hpp"

// Tables that are read a piece at a time.
namespace opscope {

// A step takes the memory of so many events.
inline constexpr uint64_t kStepWeight = 12;

// About as many events as a piece has. OPSCOPE_PIECE_EVENTS sets it; otherwise all cores' pieces together
// take a few hundred megabytes.
uint64_t piece_events();
// Up to this many, a trace is read whole.
uint64_t most_whole_events();

// Keeps what tells of the source as a whole, with a dump's calls, and lets its events go.
void make_outline(Tables& tables, std::function<Tables(Window)> load);

// A source's stretches say only where its events lie, and may overlap. This makes them windows that follow
// each other and hold all time, cut where steps begin if that can be done.
void plan_windows(Tables& outline);
// Call it when the steps have changed.
void index_steps(Tables& outline);

// The window, and the steps that lie partly in it, as far as they are not too long to read.
Window with_its_steps(const Tables& outline, Window window);
// Gives a piece the steps of its outline that it has events of, and their neighbours.
void copy_steps(const Tables& outline, Tables& piece);

// Calls `pick` on the tables, or on each piece of an outline, and gives the steps that it makes and that
// start there. Their names are in the strings of `tables`.
PackedRows<StepRow> pick_steps(Tables& tables, const std::function<std::vector<StepRow>(Tables&)>& pick);

// For such a `pick`: the step that a scope stands for.
inline StepRow as_step(const ScopeTable& scopes, ScopeId id) {
  return {.start_ns = scopes.start_ns[id],
          .end_ns = scopes.end_ns[id],
          .thread = scopes.thread[id],
          .label = scopes.name[id],
          .unfinished = scopes.flags[id].unfinished};
}

}  // namespace opscope
