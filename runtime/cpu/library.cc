#include "runtime/cpu/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "core/base/file.h"
#include "core/base/fork.h"
#include "core/base/status.h"

namespace skud {
namespace {

// By binary. It is for the holder of the ForkLock.
std::map<std::string, void*>& Handles() {
  static auto& handles = *new std::map<std::string, void*>;
  return handles;
}

// The loader takes two paths that are spelled alike for one library, and a descriptor's number is
// used again. So the path spells out a serial number, in steps that lead nowhere.
std::string UniquePath(int descriptor, size_t serial) {
  std::string path = "/proc/self/fd/./";
  for (; serial > 0; serial /= 2) path += serial % 2 != 0 ? "./" : "/";
  return absl::StrCat(path, descriptor);
}

// From memory, so that no other user can put a file in its place.
absl::StatusOr<void*> Open(const std::string& image, size_t serial) {
  const Descriptor file(memfd_create("skud-kernel", MFD_CLOEXEC));
  if (!file.valid() || write(file.get(), image.data(), image.size()) != std::ssize(image))
    return absl::InternalError(absl::ErrnoToStatus(errno, "cannot hold a kernel").message());
  void* const handle = dlopen(UniquePath(file.get(), serial).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    return absl::InternalError(absl::StrCat("cannot load a kernel: ", dlerror()));
  return handle;
}

}  // namespace

bool HostHasLoaded(const std::string& binary) {
  const ForkLock lock;
  return Handles().contains(binary);
}

absl::StatusOr<HostEntry> LoadHostEntry(const HostKernel& kernel, const Binaries& binaries) {
  const ForkLock lock;
  auto loaded = Handles().find(kernel.binary);
  if (loaded == Handles().end()) {
    const auto image = binaries.find(kernel.binary);
    if (image == binaries.end())
      return absl::NotFoundError(absl::StrCat("binary ", kernel.binary, " is missing"));
    SKUD_ASSIGN_OR_RETURN(void* const handle, Open(*image->second, Handles().size()));
    loaded = Handles().emplace(kernel.binary, handle).first;
  }
  void* const entry = dlsym(loaded->second, kernel.entry.c_str());
  if (entry == nullptr) return Invalid("binary ", kernel.binary, " has no ", kernel.entry);
  return reinterpret_cast<HostEntry>(entry);
}

}  // namespace skud
