// Usage: many_ranks TRACE SLOW_RANK DIRECTORY RANKS NEW_SLOW_RANK
//
// Makes a job of many ranks from a real one in which one rank is slow. That becomes one new rank, and the
// others take turns at being the rest. Each is a file of its own.

#include <cstdio>
#include <filesystem>
#include <string>

#include "export/stored_tables.hpp"
#include "import/read_trace.hpp"

namespace {

void write_as(opscope::Tables& real, int32_t rank, int32_t ranks, const std::filesystem::path& directory) {
  opscope::Trace one;
  opscope::Tables& tables = one.ranks.emplace_back(std::move(real));
  tables.rank = rank;
  tables.world_size = ranks;
  for (opscope::Collective& row : tables.collectives) row.group_size = ranks;
  for (opscope::GroupProgress& row : tables.groups) row.group_size = ranks;
  one.quality = tables.quality;
  opscope::store_tables(one, directory / ("rank" + std::to_string(rank) + ".optables"));
  real = std::move(tables);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 6)
    throw std::invalid_argument("usage: many_ranks TRACE SLOW_RANK DIRECTORY RANKS NEW_SLOW_RANK");
  opscope::Progress progress;
  opscope::Trace real = opscope::read_trace({arguments[1]}, progress);
  if (real.ranks.size() < 2 || real.ranks[0].is_outline())
    throw std::invalid_argument("give a short trace of several ranks");
  std::swap(real.ranks.at(std::stoul(arguments[2])), real.ranks.back());
  std::filesystem::create_directories(arguments[3]);
  const int32_t ranks = std::stoi(arguments[4]);
  const size_t others = real.ranks.size() - 1;
  for (int32_t rank = 0; rank < ranks; ++rank)
    write_as(real.ranks[rank == std::stoi(arguments[5]) ? others : rank % others], rank, ranks, arguments[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "many_ranks: %s\n", error.what());
  return 2;
}
