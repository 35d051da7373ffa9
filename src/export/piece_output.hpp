#pragma once

#include <functional>

#include "analysis/pieces.hpp"
#include "export/export_file.hpp"

namespace opscope {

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
  class Turns;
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
