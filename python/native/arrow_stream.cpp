#include "arrow_stream.hpp"

#include <cerrno>
#include <string>

namespace opscope {
namespace {

using Type = EventRows::Type;

constexpr int64_t kNullable = 2;
constexpr int64_t kBatchRows = 1 << 16;
constexpr size_t kBatchTextBytes = 1 << 28;  // well within what 32-bit offsets reach

// A consumer may take a child away and release it later, so each owns its own memory.
template <typename Node>
struct Family {
  std::vector<Node> children;
  std::vector<Node*> pointers;

  Family() = default;
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  ~Family() {
    for (Node& child : children) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  Node** point() {
    for (Node& child : children) pointers.push_back(&child);
    return pointers.data();
  }
};

template <typename Owned, typename Node>
void release_owned(Node* node) {
  delete static_cast<Owned*>(node->private_data);
  node->release = nullptr;
}

class ColumnBuilder {
 public:
  explicit ColumnBuilder(Type type) : type_(type) {}

  size_t text_bytes() const { return text_.size(); }

  void add(const EventRows::Value& value) {
    const bool is_null = std::holds_alternative<std::monostate>(value);
    add_bit(validity_, !is_null);
    nulls_ += is_null ? 1 : 0;
    if (type_ == Type::boolean) add_bit(bits_, !is_null && std::get<bool>(value));
    if (type_ == Type::integer) integers_.push_back(is_null ? 0 : std::get<int64_t>(value));
    if (type_ == Type::real) reals_.push_back(is_null ? 0 : std::get<double>(value));
    if (type_ == Type::text) {
      if (!is_null) text_ += std::get<std::string_view>(value);
      offsets_.push_back(static_cast<int32_t>(text_.size()));
    }
    ++rows_;
  }

  static ArrowArray finish(std::unique_ptr<ColumnBuilder> own) {
    const void* const values[] = {own->bits_.data(), own->integers_.data(), own->reals_.data(),
                                  own->offsets_.data()};
    own->buffers_[0] = own->validity_.data();
    own->buffers_[1] = values[index_of(own->type_)];
    own->buffers_[2] = own->text_.data();
    ColumnBuilder* const column = own.release();
    return {column->rows_,    column->nulls_, 0,       column->type_ == Type::text ? 3 : 2, 0,
            column->buffers_, nullptr,        nullptr, release_owned<ColumnBuilder>,        column};
  }

 private:
  void add_bit(std::vector<uint64_t>& words, bool bit) const {
    if (rows_ % 64 == 0) words.push_back(0);
    words.back() |= uint64_t{bit} << rows_ % 64;
  }

  Type type_;
  int64_t rows_ = 0, nulls_ = 0;
  std::vector<uint64_t> validity_, bits_;
  std::vector<int64_t> integers_;
  std::vector<double> reals_;
  std::vector<int32_t> offsets_{0};
  std::string text_;
  const void* buffers_[3] = {};
};

struct Stream {
  std::shared_ptr<const Trace> trace;
  std::unique_ptr<EventRows> rows;
  std::string error{};

  ArrowSchema schema() const {
    static constexpr const char* kFormats[] = {"b", "l", "g", "u"};
    auto family = std::make_unique<Family<ArrowSchema>>();
    for (const auto& [name, type] : rows->fields()) {
      family->children.push_back({kFormats[index_of(type)], name, nullptr, kNullable, 0, nullptr, nullptr,
                                  [](ArrowSchema* child) { child->release = nullptr; }, nullptr});
    }
    ArrowSchema** const children = family->point();
    return {"+s",
            "",
            nullptr,
            0,
            std::ssize(rows->fields()),
            children,
            nullptr,
            release_owned<Family<ArrowSchema>>,
            family.release()};
  }

  // After the last batch it gives one that is released already.
  ArrowArray batch() const {
    std::vector<std::unique_ptr<ColumnBuilder>> columns;
    for (const EventRows::Field& field : rows->fields())
      columns.push_back(std::make_unique<ColumnBuilder>(field.type));
    int64_t count = 0;
    bool is_full = false;
    for (std::vector<EventRows::Value> row; count < kBatchRows && !is_full && rows->next(row); ++count) {
      for (size_t at = 0; at < columns.size(); ++at) {
        columns[at]->add(row[at]);
        is_full = is_full || columns[at]->text_bytes() > kBatchTextBytes;
      }
    }
    if (count == 0) return {};
    auto family = std::make_unique<Family<ArrowArray>>();
    family->children.reserve(columns.size());
    for (std::unique_ptr<ColumnBuilder>& column : columns)
      family->children.push_back(ColumnBuilder::finish(std::move(column)));
    static const void* no_validity[] = {nullptr};
    ArrowArray** const children = family->point();
    return {count,
            0,
            0,
            1,
            std::ssize(columns),
            no_validity,
            children,
            nullptr,
            release_owned<Family<ArrowArray>>,
            family.release()};
  }
};

template <typename Result, Result (Stream::*make)() const>
int give(ArrowArrayStream* stream, Result* into) {
  auto& own = *static_cast<Stream*>(stream->private_data);
  try {
    *into = (own.*make)();
    return 0;
  } catch (const std::exception& error) {
    own.error = error.what();
    return ENOMEM;
  }
}

}  // namespace

ArrowArrayStream arrow_stream(std::shared_ptr<const Trace> trace, std::string_view table) {
  std::unique_ptr<EventRows> rows = event_rows(*trace, table);
  return {give<ArrowSchema, &Stream::schema>, give<ArrowArray, &Stream::batch>,
          [](ArrowArrayStream* stream) { return static_cast<Stream*>(stream->private_data)->error.c_str(); },
          release_owned<Stream>, new Stream{std::move(trace), std::move(rows)}};
}

}  // namespace opscope
