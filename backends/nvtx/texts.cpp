#include "texts.hpp"

#include <pthread.h>

#include <map>
#include <mutex>
#include <set>

namespace opscope::nvtx_in {
namespace {

struct Texts {
  std::mutex mutex;
  std::set<std::string, std::less<>> all;
  size_t bytes = 0;
  std::map<std::pair<const std::string*, uint32_t>, const std::string*> categories;
};

// Never destroyed, as ranges go on through the exit handlers.
Texts& texts() {
  static Texts* const only = [] {
    pthread_atfork([] { texts().mutex.lock(); }, [] { texts().mutex.unlock(); },
                   [] { texts().mutex.unlock(); });
    return new Texts;
  }();
  return *only;
}

}  // namespace

const std::string* intern(std::string_view text) {
  // Some bindings register every message, so a program with endless names would have no end of these.
  constexpr size_t kMostBytes = 64 << 20;
  constexpr size_t kBytesAnEntry = 96;
  const std::lock_guard lock(texts().mutex);
  if (const auto known = texts().all.find(text); known != texts().all.end()) return &*known;
  if (texts().bytes > kMostBytes) text = "(too many NVTX strings)";
  texts().bytes += text.size() + kBytesAnEntry;
  return &*texts().all.emplace(text).first;
}

std::string to_utf8(const wchar_t* text) {
  std::string bytes;
  for (; text != nullptr && *text != 0; ++text) {
    auto point = static_cast<uint32_t>(*text);  // NOLINT(bugprone-signed-char-misuse): it is wide
    if (point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) point = 0xFFFD;
    const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    bytes += static_cast<char>(more == 0 ? point : (0xFF80U >> more) | point >> (6 * more));
    for (int at = more - 1; at >= 0; --at) bytes += static_cast<char>(0x80 | (point >> (6 * at) & 0x3F));
  }
  return bytes;
}

void name_category(const std::string* domain, uint32_t category, std::string_view name) {
  const std::string* const text = intern(name);
  const std::lock_guard lock(texts().mutex);
  texts().categories[{domain, category}] = text;
}

const std::string* category_name(const std::string* domain, uint32_t category) {
  const std::lock_guard lock(texts().mutex);
  const auto found = texts().categories.find({domain, category});
  return found != texts().categories.end() ? found->second : nullptr;
}

}  // namespace opscope::nvtx_in
