#include "pytorch_link.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <span>

namespace opscope::cuda::pytorch {
namespace {

using Subscribe = decltype(&cuptiSubscribe);
using Unsubscribe = decltype(&cuptiUnsubscribe);

// An entry of a library's table of the functions that it calls in others.
struct Link {
  Subscribe* entry = nullptr;
  bool is_read_only = false;
  Subscribe subscribe = nullptr;
  Unsubscribe unsubscribe = nullptr;
};

Link watched;
std::atomic<CUpti_SubscriberHandle> seen_handle = nullptr;

CUptiResult CUPTIAPI subscribe_and_note(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                                        void* user) {
  const CUptiResult result = watched.subscribe(handle, callback, user);
  if (result == CUPTI_SUCCESS) seen_handle = *handle;
  return result;
}

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as numbers.
Subscribe* entry_in(const link_map& library) {
  const auto value_of = [&](ElfW(Sxword) tag) -> ElfW(Addr) {
    const ElfW(Dyn)* at = library.l_ld;
    while (at->d_tag != DT_NULL && at->d_tag != tag) ++at;
    return at->d_tag == tag ? at->d_un.d_ptr : 0;
  };
  // The loader has made these addresses absolute.
  const auto* const symbols = reinterpret_cast<const ElfW(Sym)*>(value_of(DT_SYMTAB));
  const auto* const names = reinterpret_cast<const char*>(value_of(DT_STRTAB));
  for (const auto& [table, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    if (value_of(table) < library.l_addr) continue;
    for (const ElfW(Rela) & link : std::span(reinterpret_cast<const ElfW(Rela)*>(value_of(table)),
                                             value_of(bytes) / sizeof(ElfW(Rela)))) {
      const size_t symbol = ELF64_R_SYM(link.r_info);
      if (symbol != 0 && std::strcmp(names + symbols[symbol].st_name, "cuptiSubscribe") == 0)
        return reinterpret_cast<Subscribe*>(library.l_addr + link.r_offset);
    }
  }
  return nullptr;
}

uintptr_t page_of(uintptr_t address) { return address & ~static_cast<uintptr_t>(getpagesize() - 1); }

// The loader protects the whole pages of each library's RELRO segment.
bool is_read_only(void* address) {
  return dl_iterate_phdr(
             [](dl_phdr_info* library, size_t, void* wanted) {
               for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
                 const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
                 const auto place = reinterpret_cast<uintptr_t>(wanted);
                 if (segment.p_type == PT_GNU_RELRO && place >= page_of(start) &&
                     place < page_of(start + segment.p_memsz))
                   return 1;
               }
               return 0;
             },
             address) != 0;
}

void point(const Link& link, Subscribe function) {
  void* const page = reinterpret_cast<void*>(page_of(reinterpret_cast<uintptr_t>(link.entry)));
  if (link.is_read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(link.entry, function, __ATOMIC_SEQ_CST);
  if (link.is_read_only) mprotect(page, 1, PROT_READ);
}
// NOLINTEND(performance-no-int-to-ptr)

Link find_link() {
  for (const std::filesystem::path& path : loaded_libraries_named("libtorch")) {
    // It is never closed, and so the entry stays where it is.
    void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    link_map* map = nullptr;
    if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) continue;
    Subscribe* const entry = entry_in(*map);
    if (entry == nullptr) continue;
    const Link link{entry, is_read_only(reinterpret_cast<void*>(entry)),
                    reinterpret_cast<Subscribe>(dlsym(library, "cuptiSubscribe")),
                    reinterpret_cast<Unsubscribe>(dlsym(library, "cuptiUnsubscribe"))};
    if (link.subscribe != nullptr && link.unsubscribe != nullptr) return link;
  }
  return {};
}

}  // namespace

bool shares(const Cupti& cupti) {
  for (const std::filesystem::path& path : loaded_libraries_named("libtorch")) {
    void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library != nullptr &&
        dlsym(library, "cuptiSubscribe") == reinterpret_cast<void*>(cupti.cuptiSubscribe))
      return true;
  }
  return false;
}

void watch_subscription() {
  if (watched.entry == nullptr) watched = find_link();
  if (watched.entry != nullptr) point(watched, subscribe_and_note);
}

void stop_watching() {
  if (watched.entry != nullptr) point(watched, watched.subscribe);
}

void end_subscription() {
  if (CUpti_SubscriberHandle handle = seen_handle.exchange(nullptr)) watched.unsubscribe(handle);
}

}  // namespace opscope::cuda::pytorch
