#include "kernels/binary_cache.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/file.h"
#include "core/hash.h"
#include "core/log.h"

namespace skud {
namespace {

constexpr size_t kDigestBytes = 32;

// A file is its image, then this. It covers the name too, so a misplaced file is a damaged one.
std::string Seal(const std::string& binary, absl::string_view image) {
  return Digest(absl::StrCat(binary, image));
}

}  // namespace

std::shared_ptr<const std::string> BinaryCache::Find(const std::string& binary) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto* image = recent_.Find(binary)) return *image;
  }
  if (folder_.empty()) return nullptr;
  const absl::StatusOr<std::string> file = ReadFile(folder_ / binary, kMaxMemoryBytes);
  if (!file.ok()) return nullptr;
  auto image = std::make_shared<const std::string>(
      *file, 0, file->size() - std::min(file->size(), kDigestBytes));
  if (file->substr(image->size()) != Seal(binary, *image)) {
    LogWarning("cached binary ", (folder_ / binary).string(), " is damaged, and will be rebuilt");
    return nullptr;
  }
  Remember(binary, image);
  return image;
}

std::optional<Binaries> BinaryCache::FindAll(const std::vector<Step>& steps) {
  Binaries binaries;
  for (const Step& step : steps) {
    if (step.matmul) continue;
    auto& image = binaries[step.binary] = Find(step.binary);
    if (image == nullptr) return std::nullopt;
  }
  return binaries;
}

void BinaryCache::Remember(const std::string& binary, std::shared_ptr<const std::string> image) {
  const size_t bytes = image->size();
  const std::lock_guard lock(mutex_);
  recent_.Put(binary, std::move(image), bytes);
}

void BinaryCache::RememberAndSave(const std::string& binary,
                                  std::shared_ptr<const std::string> image) {
  if (!folder_.empty()) {
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(folder_, reported_by_the_write);
    absl::StatusOr<PendingFile> file =
        PendingFile::Write(folder_ / binary, {*image, Seal(binary, *image)});
    const absl::Status saved = file.ok() ? file->Commit() : file.status();
    if (!saved.ok()) LogWarning(saved.message());
  }
  Remember(binary, std::move(image));
}

}  // namespace skud
