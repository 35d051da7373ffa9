#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "analysis/pieces.hpp"
#include "base/whole_file.hpp"

namespace opscope {

// Where an export goes. A name that ends in .gz is compressed.
class ExportFile {
 public:
  explicit ExportFile(const std::string& path) : file_(path), is_gzip_(path.ends_with(".gz")) {}

  void write(std::string_view bytes) { file_.write(is_gzip_ ? compressed(bytes) : bytes); }
  // Gives the size.
  uint64_t commit();

 private:
  friend class PieceOutput;
  static std::string compressed(std::string_view bytes);

  WholeFile file_;
  bool is_gzip_;
};

// Lets the pieces through one at a time, in their order.
class Turns {
 public:
  bool has_come(size_t piece);
  // Throws if another piece has failed.
  void wait(size_t piece);
  void pass();
  void abandon();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t next_ = 0;
  bool is_abandoned_ = false;
};

// What one piece writes. Pieces are encoded side by side, and reach the file in their order.
class PieceOutput {
 public:
  using Encode = std::function<void(const Piece&, const Tables&, PieceOutput&)>;
  static void write_all(std::span<const Piece> pieces, ExportFile& file, const Encode& encode);

  size_t number() const { return number_; }
  // For state that passes from piece to piece. Call it once, and early.
  void in_turn(const std::function<void()>& work);

  std::string bytes;
  // Call it between records.
  void flush_if_full() {
    if (bytes.size() >= kFullBytes) flush(false);
  }

 private:
  static constexpr size_t kFullBytes = 1 << 20;

  PieceOutput(size_t number, ExportFile& file, Turns& preparing, Turns& writing)
      : number_(number), file_(file), preparing_(preparing), writing_(writing) {}
  void flush(bool is_last);

  size_t number_;
  ExportFile& file_;
  Turns &preparing_, &writing_;
  std::vector<std::string> held_;
  bool had_its_turn_ = false;
};

}  // namespace opscope
