#pragma once

#include <memory>

#include "import/reader.hpp"
#include "import/scratch.hpp"

namespace opscope::archives {

// Keeps archives from the readers, which would take one for its first member, and gives those that can be
// unpacked. Throws Error if the user named one of another kind.
std::vector<InputFile> take_archives(std::vector<InputFile>& files);

// Whether an archive that was found in a directory may hold traces. A checkpoint is a zip file too.
bool is_named_as_archive(const InputFile& file);

// The directories that stand for a trace's archives. They last as long as any copy of this.
class Unpacked {
 public:
  // Gives the directory. Throws Error.
  std::filesystem::path add(const std::filesystem::path& archive);

  bool empty() const { return places_.empty(); }
  // The archive that a file came from, if any.
  std::optional<std::filesystem::path> origin_of(const std::filesystem::path& file) const;
  // With each directory's name replaced by its archive's.
  std::string shown(std::string message) const;
  void show(Quality& quality) const;
  // Adds what was lost, mends the notes, and keeps the files for as long as an outline may read them.
  void attach_to(Trace& trace) const;

  const Quality& quality() const { return quality_; }

 private:
  struct Place {
    std::string archive, directory;
  };

  std::shared_ptr<Scratch> scratch_;
  std::vector<Place> places_;
  Quality quality_;
};

}  // namespace opscope::archives
