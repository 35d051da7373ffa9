#include "imports.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace opscope::llama {
namespace {

#ifdef __x86_64__
constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT, kAddressSlot = R_X86_64_GLOB_DAT;
#else
constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT, kAddressSlot = R_AARCH64_GLOB_DAT;
#endif

template <typename Value>
Value* at_address(uintptr_t address) {
  return reinterpret_cast<Value*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info) : name_(info.dlpi_name), base_(info.dlpi_addr) {
    for (const Elf64_Phdr& header : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      const uintptr_t start = base_ + header.p_vaddr;
      if (header.p_type == PT_DYNAMIC) dynamic_ = at_address<const Elf64_Dyn>(start);
      if (header.p_type == PT_GNU_RELRO) sealed_ = {page_of(start), page_of(start + header.p_memsz)};
    }
  }

  void redirect(std::span<const Redirection> redirections, void* library) const {
    for (const auto& [place, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
      for (const Elf64_Rela& relocation :
           std::span(table<Elf64_Rela>(place), entry(size) / sizeof(Elf64_Rela))) {
        const auto type = ELF64_R_TYPE(relocation.r_info);
        if (type != kCallSlot && type != kAddressSlot) continue;
        const std::string_view name =
            table<char>(DT_STRTAB) + table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(relocation.r_info)].st_name;
        const auto wanted = std::ranges::find(redirections, name, &Redirection::name);
        if (wanted != redirections.end() && find_original(*wanted, library))
          write(base_ + relocation.r_offset, wanted->to);
      }
    }
  }

 private:
  static uintptr_t page_of(uintptr_t address) {
    return address - address % static_cast<uintptr_t>(getpagesize());
  }

  uintptr_t entry(int64_t tag) const {
    for (const Elf64_Dyn* at = dynamic_; at != nullptr && at->d_tag != DT_NULL; ++at) {
      if (at->d_tag == tag) return at->d_un.d_val;
    }
    return 0;
  }

  // The loader has made these addresses absolute, other than the vDSO's, which has no relocations.
  template <typename Row>
  const Row* table(int64_t tag) const {
    return at_address<const Row>(entry(tag));
  }

  bool find_original(const Redirection& redirection, void* library) const {
    void*& original = *redirection.original;
    if (original == nullptr) original = dlsym(library, redirection.name);
    // A back end of ggml may have been loaded by itself. It stays loaded, as its function is remembered.
    if (void* const own =
            original == nullptr && *name_ != 0 ? dlopen(name_, RTLD_LAZY | RTLD_NOLOAD) : nullptr)
      original = dlsym(own, redirection.name);
    return original != nullptr;
  }

  void write(uintptr_t slot, void* function) const {
    const bool is_sealed = slot >= sealed_.first && slot < sealed_.second;
    if (is_sealed && mprotect(at_address<void>(page_of(slot)), 1, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(at_address<void*>(slot), function, __ATOMIC_RELEASE);
    if (is_sealed) mprotect(at_address<void>(page_of(slot)), 1, PROT_READ);
  }

  const char* name_;
  uintptr_t base_;
  const Elf64_Dyn* dynamic_ = nullptr;
  std::pair<uintptr_t, uintptr_t> sealed_;  // the pages that the loader has made read-only
};

}  // namespace

void redirect_imports(std::span<const Redirection> redirections, void* library) {
  std::vector<LoadedObject> objects;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* all) {
        static_cast<std::vector<LoadedObject>*>(all)->emplace_back(*info);
        return 0;
      },
      &objects);
  for (const LoadedObject& object : objects) object.redirect(redirections, library);
  dlerror();
}

}  // namespace opscope::llama
