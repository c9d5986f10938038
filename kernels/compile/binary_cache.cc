#include "kernels/compile/binary_cache.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/log.h"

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
    const std::string warning = absl::StrCat("cached binary ", (folder_ / binary).string(),
                                             " was damaged, so it is compiled again");
    LogWarning(warning);
    const std::lock_guard lock(mutex_);
    warning_ = warning;
    return nullptr;
  }
  std::error_code read_only;
  std::filesystem::last_write_time(folder_ / binary, std::filesystem::file_time_type::clock::now(),
                                   read_only);
  Remember(binary, image);
  return image;
}

std::optional<Binaries> BinaryCache::FindAll(const Program& program) {
  Binaries binaries;
  for (const std::string& name : BinariesOf(program.steps, program.preparations)) {
    binaries[name] = Find(name);
    if (binaries[name] == nullptr) return std::nullopt;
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
    const absl::Status saved = WriteFile(folder_ / binary, {*image, Seal(binary, *image)});
    if (!saved.ok()) LogWarning(saved.message());
  }
  Remember(binary, std::move(image));
}

void BinaryCache::Prune(int64_t max_folder_bytes) const {
  namespace fs = std::filesystem;
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; file != end; file.increment(error)) {
    const auto bytes = static_cast<int64_t>(file->file_size(error));
    if (!error) files.emplace_back(file->last_write_time(error), bytes, file->path());
  }
  std::ranges::sort(files, std::greater());
  int64_t total = 0;
  int removed = 0;
  for (const auto& [time, bytes, path] : files) {
    total += bytes;
    if (total > max_folder_bytes && fs::remove(path, error)) ++removed;
  }
  if (removed > 0) LogInfo("removed the ", removed, " least used binaries from ", folder_.string());
}

std::optional<std::string> BinaryCache::warning() const {
  const std::lock_guard lock(mutex_);
  return warning_;
}

}  // namespace skud
