#include "import/archive/unpacked.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/archive/unpack.hpp"
#include "import/text_match.hpp"

namespace opscope::archives {
namespace {

// Ar, four kinds of cpio, 7-Zip and RAR.
bool is_other_archive(const InputFile& file) {
  return starts_with_any(file.head,
                         {"!<arch>\n", "070701", "070702", "070707", "\xC7\x71", "7z\xBC\xAF", "Rar!\x1A"});
}

}  // namespace

std::vector<InputFile> take_archives(std::vector<InputFile>& files) {
  std::vector<InputFile> archives, others;
  for (InputFile& file : files) {
    if (!is_other_archive(file)) {
      (can_unpack(file) ? archives : others).push_back(std::move(file));
    } else if (file.named) {
      throw Error(file.path.string() +
                  ": it is an archive, but not tar or zip; unpack it and give the directory");
    }
  }
  files = std::move(others);
  return archives;
}

bool is_named_as_archive(const InputFile& file) {
  return !file.head.starts_with("PK") || to_lower(file.path.extension().string()) == ".zip";
}

std::filesystem::path Unpacked::add(const std::filesystem::path& archive) {
  if (!scratch_) scratch_ = std::make_shared<Scratch>();
  // Its name may give a rank, as that of "rank3.tar.gz" does.
  const std::string name = archive.filename();
  const std::string stem = name.substr(0, name.find('.'));
  std::filesystem::path directory =
      scratch_->path() / std::to_string(places_.size()) / (stem.empty() ? "archive" : stem);
  places_.push_back({archive, directory});
  quality_.merge(unpack(archive, directory));
  return directory;
}

std::optional<std::filesystem::path> Unpacked::origin_of(const std::filesystem::path& file) const {
  const auto place = std::ranges::find_if(
      places_, [&](const Place& at) { return (file.string() + '/').starts_with(at.directory + '/'); });
  return place != places_.end() ? std::optional(place->archive) : std::nullopt;
}

std::string Unpacked::shown(std::string message) const {
  for (const auto& [archive, directory] : places_) {
    for (size_t at = 0; (at = message.find(directory, at)) != std::string::npos; at += archive.size())
      message.replace(at, directory.size(), archive);
  }
  return message;
}

void Unpacked::show(Quality& quality) const {
  for (std::string& note : quality.notes) note = shown(std::move(note));
}

void Unpacked::attach_to(Trace& trace) const {
  if (empty()) return;
  trace.quality.merge(quality_);
  show(trace.quality);
  for (Tables& rank : trace.ranks) {
    show(rank.quality);
    if (!rank.is_outline()) continue;
    rank.load = [load = std::move(rank.load), scratch = scratch_](const Tables& outline, Window window) {
      return load(outline, window);
    };
  }
}

}  // namespace opscope::archives
