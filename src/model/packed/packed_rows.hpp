#pragma once

#include <algorithm>
#include <iterator>
#include <memory>
#include <span>
#include <vector>

#include "model/packed/page_bytes.hpp"

// Lists that may be too long to hold, such as the steps of a run of weeks.
namespace opscope {

// About a thousand.
size_t rows_a_page();

// One file instantiates it for each type of row, from row_packing.hpp.
template <typename Row>
struct RowPage {
  std::shared_ptr<const PageBytes> bytes;
  size_t end = 0;  // the number of the row after its last
  Row first;

  static RowPage pack(std::span<Row> rows, size_t rows_before);
  std::vector<Row> unpack() const;
};

// Rows in order: those of some pages, and then some plain ones. It is for one thread to use. A reference to a
// row lasts until another row is asked for.
template <typename Row>
class RowView {
 public:
  class Iterator;

  RowView(std::span<const RowPage<Row>> pages, std::span<const Row> rest) : pages_(pages), rest_(rest) {}

  size_t size() const { return packed_count() + rest_.size(); }
  bool empty() const { return size() == 0; }
  Iterator begin() const { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

  const Row& operator[](size_t row) const {
    if (row - open_from_ >= open_.size()) {
      if (row >= packed_count()) return rest_[row - packed_count()];
      const RowPage<Row>& page = *std::ranges::upper_bound(pages_, row, {}, &RowPage<Row>::end);
      open_ = page.unpack();
      open_from_ = page.end - open_.size();
    }
    return open_[row - open_from_];
  }

  // How many rows it holds of, where those come first.
  template <typename Holds>
  size_t partition_point(Holds holds) const {
    if (pages_.empty() || (!rest_.empty() && holds(rest_.front())))
      return packed_count() + static_cast<size_t>(std::ranges::partition_point(rest_, holds) - rest_.begin());
    const auto after = std::ranges::partition_point(pages_, holds, &RowPage<Row>::first);
    if (after == pages_.begin()) return 0;
    (*this)[after[-1].end - 1];
    return open_from_ + static_cast<size_t>(std::ranges::partition_point(open_, holds) - open_.begin());
  }

  std::vector<Row> to_vector() const {
    std::vector<Row> rows;
    rows.reserve(size());
    std::ranges::copy(*this, std::back_inserter(rows));
    return rows;
  }

 private:
  size_t packed_count() const { return pages_.empty() ? 0 : pages_.back().end; }

  std::span<const RowPage<Row>> pages_;
  std::span<const Row> rest_;
  mutable std::vector<Row> open_;
  mutable size_t open_from_ = 0;
};

template <typename Row>
class RowView<Row>::Iterator {
 public:
  using value_type = Row;
  using difference_type = ptrdiff_t;

  explicit Iterator(const RowView& view) : view_(view.pages_, view.rest_), size_(view.size()) {}

  const Row& operator*() const { return view_[row_]; }
  Iterator& operator++() {
    ++row_;
    return *this;
  }
  void operator++(int) { ++row_; }
  bool operator==(std::default_sentinel_t /*end*/) const { return row_ == size_; }

 private:
  RowView view_;
  size_t row_ = 0, size_;
};

// A row takes a few bytes, as only its differences from the one before are kept. Copies share their pages.
template <typename Row>
class PackedRows {
 public:
  PackedRows() = default;
  explicit PackedRows(std::span<const Row> rows) {
    for (const Row& row : rows) push_back(row);
  }

  RowView<Row> view() const { return {pages_, rest_}; }
  auto begin() const { return view().begin(); }
  std::default_sentinel_t end() const { return {}; }
  size_t size() const { return view().size(); }
  bool empty() const { return pages_.empty() && rest_.empty(); }
  Row back() const { return view()[size() - 1]; }

  void push_back(Row row) {
    if (rest_.empty()) page_rows_ = rows_a_page();
    rest_.push_back(std::move(row));
    if (rest_.size() == page_rows_) pack_rest();
  }
  void append(const PackedRows& later) {
    if (!later.pages_.empty()) pack_rest();
    const size_t rows_before = size();
    for (const RowPage<Row>& page : later.pages_) pages_.emplace_back(page).end += rows_before;
    for (const Row& row : later.rest_) push_back(row);
  }
  // For a list that is complete, and one of many.
  void shrink() {
    pack_rest();
    rest_ = std::vector<Row>();
  }

  // Calls change(row) for each in order.
  template <typename Change>
  void change_each(Change change) {
    for (RowPage<Row>& page : pages_) {
      std::vector<Row> rows = page.unpack();
      for (Row& row : rows) change(row);
      page = RowPage<Row>::pack(rows, page.end - rows.size());
    }
    for (Row& row : rest_) change(row);
  }

  // It is stable, and holds a few hundred pages at once.
  template <typename KeyOf>
  void sort(KeyOf key_of);

 private:
  void pack_rest() {
    if (!rest_.empty()) pages_.push_back(RowPage<Row>::pack(rest_, size() - rest_.size()));
    rest_.clear();
  }
  template <typename Less>
  void merge_pages(std::span<const RowPage<Row>> pages, Less less);

  std::vector<RowPage<Row>> pages_;
  std::vector<Row> rest_;
  size_t page_rows_ = 0;
};

template <typename Row>
template <typename KeyOf>
void PackedRows<Row>::sort(KeyOf key_of) {
  const auto less = [&](const Row& a, const Row& b) { return key_of(a) < key_of(b); };
  if (!pages_.empty()) pack_rest();
  std::stable_sort(rest_.begin(), rest_.end(), less);
  constexpr size_t kMostOpenPages = 128;
  bool overlaps = false, overlaps_far = false;
  std::vector<Row> lasts;
  for (RowPage<Row>& page : pages_) {
    std::vector<Row> rows = page.unpack();
    if (!std::ranges::is_sorted(rows, less)) {
      std::stable_sort(rows.begin(), rows.end(), less);
      page = RowPage<Row>::pack(rows, page.end - rows.size());
    }
    overlaps = overlaps || (!lasts.empty() && less(page.first, lasts.back()));
    overlaps_far = overlaps_far || (lasts.size() >= kMostOpenPages &&
                                    less(page.first, lasts.end()[-ptrdiff_t{kMostOpenPages}]));
    lasts.push_back(std::move(rows.back()));
  }
  // A merge holds the pages whose keys overlap, so it first makes a few long runs of them.
  const std::vector<RowPage<Row>> pages =
      overlaps_far ? std::exchange(pages_, {}) : std::vector<RowPage<Row>>();
  for (size_t first = 0; first < pages.size(); first += kMostOpenPages) {
    merge_pages(std::span(pages).subspan(first, std::min(kMostOpenPages, pages.size() - first)), less);
    pack_rest();
  }
  if (overlaps) merge_pages(std::exchange(pages_, {}), less);
}

template <typename Row>
template <typename Less>
void PackedRows<Row>::merge_pages(std::span<const RowPage<Row>> pages, Less less) {
  struct Cursor {
    const RowPage<Row>* page;
    std::vector<Row> rows;  // once its first is taken
    size_t next = 0;

    const Row& row() const { return next == 0 ? page->first : rows[next]; }
  };
  const auto is_later = [&](const Cursor& a, const Cursor& b) {
    return less(b.row(), a.row()) || (!less(a.row(), b.row()) && a.page > b.page);
  };
  std::vector<Cursor> heap;
  heap.reserve(pages.size());
  for (const RowPage<Row>& page : pages) heap.push_back({&page});
  std::ranges::make_heap(heap, is_later);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, is_later);
    Cursor& least = heap.back();
    if (least.next == 0) least.rows = least.page->unpack();
    do push_back(std::move(least.rows[least.next++]));
    while (least.next < least.rows.size() && (heap.size() == 1 || is_later(heap.front(), least)));
    least.next < least.rows.size() ? void(std::ranges::push_heap(heap, is_later)) : heap.pop_back();
  }
}

}  // namespace opscope
