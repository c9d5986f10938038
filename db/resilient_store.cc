#include "db/resilient_store.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "core/file_lock.h"
#include "core/log.h"
#include "core/status.h"

namespace skud {
namespace {

constexpr size_t kMaxWarnings = 16;

template <typename T>
std::vector<T> Joined(std::vector<T> first, const absl::StatusOr<std::vector<T>>& second) {
  if (second.ok()) first.insert(first.end(), second->begin(), second->end());
  return first;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ResilientStore>> ResilientStore::Open(
    const std::filesystem::path& path) {
  SKUD_ASSIGN_OR_RETURN(auto memory, SqliteStore::OpenInMemory());
  // The real path, so that two names for one file share one lock.
  std::error_code error;
  const std::filesystem::path real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  auto store = std::make_unique<ResilientStore>(error ? path : real, std::move(memory));
  if (path.empty()) {
    store->Warn("there is no home folder and no --db, so decisions are kept in memory only");
  } else {
    SKUD_RETURN_IF_ERROR(store->OpenFile());
  }
  return store;
}

absl::Status ResilientStore::OpenFile() {
  std::error_code reported_by_the_lock;
  std::filesystem::create_directories(path_.parent_path(), reported_by_the_lock);
  absl::StatusOr<Descriptor> lock = LockExclusively(path_);
  if (absl::IsAlreadyExists(lock.status())) return lock.status();

  absl::StatusOr<std::unique_ptr<SqliteStore>> file = absl::UnknownError("");
  if (lock.ok()) {
    lock_ = *std::move(lock);
    file = SqliteStore::OpenForWriting(path_);
  } else {
    file = lock.status();
  }
  if (absl::IsDataLoss(file.status())) {
    SetAside(file.status());
    return absl::OkStatus();
  }
  if (lock_.valid() && absl::IsInvalidArgument(file.status()))
    return InContext(path_.string(), file.status());
  if (!file.ok()) {
    Warn(absl::StrCat("cannot write ", path_.string(), " (", file.status().message(),
                      "), so new decisions are kept in memory only"));
    file = SqliteStore::OpenForReading(path_);
  }
  if (file.ok()) file_ = *std::move(file);
  return absl::OkStatus();
}

// With mutex_ held, or before there are other threads.
void ResilientStore::SetAside(const absl::Status& cause) {
  file_.reset();
  ++generation_;
  const std::string aside =
      absl::StrCat(path_.string(),
                   absl::FormatTime(".corrupt-%Y%m%dT%H%M%E3S", absl::Now(), absl::UTCTimeZone()));
  std::error_code error = std::make_error_code(std::errc::read_only_file_system);
  if (lock_.valid()) std::filesystem::rename(path_, aside, error);
  if (!error) {
    for (const char* suffix : {"-wal", "-shm", "-journal"}) {
      std::error_code absent;
      std::filesystem::rename(path_.string() + suffix, aside + suffix, absent);
    }
    file_ = SqliteStore::OpenForWriting(path_).value_or(nullptr);
  }
  Warn(absl::StrCat(path_.string(), " was corrupt (", cause.message(), ")",
                    error ? "" : ", and is now " + aside,
                    file_ != nullptr ? "" : "; new decisions are kept in memory only"));
}

void ResilientStore::Warn(const std::string& warning) {
  if (warnings_.size() < kMaxWarnings && warnings_.insert(warning).second) LogWarning(warning);
}

std::vector<std::string> ResilientStore::warnings() const {
  const std::lock_guard lock(mutex_);
  return {warnings_.begin(), warnings_.end()};
}

template <typename Use>
auto ResilientStore::OnFile(Use use) {
  // The file's one connection serves one call at a time in any case.
  const std::lock_guard lock(mutex_);
  using Result = decltype(use(*file_));
  if (file_ == nullptr) return Result(absl::NotFoundError("there is no file"));
  Result result = use(*file_);
  if (absl::IsDataLoss(StatusOf(result))) {
    SetAside(StatusOf(result));
    if (file_ != nullptr) result = use(*file_);
  } else if (!result.ok()) {
    Warn(absl::StrCat(path_.string(), " failed (", StatusOf(result).message(),
                      "), so some decisions are kept in memory only"));
  }
  return result;
}

absl::StatusOr<std::optional<Decision>> ResilientStore::Find(const Key& key,
                                                             const Environment& environment) {
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> unsaved, memory_->Find(key, environment));
  if (unsaved) return unsaved;
  return OnFile([&](Store& file) { return file.Find(key, environment); }).value_or(std::nullopt);
}

absl::StatusOr<std::vector<Decision>> ResilientStore::Relatives(const Key& key) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Decision> unsaved, memory_->Relatives(key));
  return Joined(std::move(unsaved), OnFile([&](Store& file) { return file.Relatives(key); }));
}

absl::Status ResilientStore::PutAll(std::span<const Decision> decisions) {
  const std::lock_guard lock(writing_);
  const absl::Cleanup changed = [&] { ++generation_; };
  if (!OnFile([&](Store& file) { return file.PutAll(decisions); }).ok())
    return memory_->PutAll(decisions);
  for (const Decision& decision : decisions) {
    SKUD_ASSIGN_OR_RETURN(const std::optional<Decision> shadow,
                          memory_->Find(decision.key, decision.environment));
    if (shadow) SKUD_RETURN_IF_ERROR(memory_->Put(decision));
  }
  return absl::OkStatus();
}

absl::Status ResilientStore::Amend(const Decision& like,
                                   const std::function<void(Decision&)>& change) {
  const std::lock_guard lock(writing_);
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> stored, Find(like.key, like.environment));
  if (!stored || stored->variant != like.variant) return absl::OkStatus();
  change(*stored);
  return Put(*stored);
}

absl::StatusOr<std::vector<Trial>> ResilientStore::Condemned(const Key& key,
                                                             const Environment& environment) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Trial> unsaved, memory_->Condemned(key, environment));
  return Joined(std::move(unsaved),
                OnFile([&](Store& file) { return file.Condemned(key, environment); }));
}

absl::Status ResilientStore::Condemn(const Key& key, const Environment& environment,
                                     const Trial& trial) {
  const absl::Cleanup changed = [&] { ++generation_; };
  const auto condemn = [&](Store& store) { return store.Condemn(key, environment, trial); };
  return OnFile(condemn).ok() ? absl::OkStatus() : condemn(*memory_);
}

absl::StatusOr<Page> ResilientStore::List(const Filter& filter, const PageRequest& request) {
  SKUD_ASSIGN_OR_RETURN(Page page, memory_->List(filter, request));
  Page saved = OnFile([&](Store& file) { return file.List(filter, request); }).value_or(Page{});
  if (page.decisions.empty()) return saved;

  // The merged page ends where the shorter of the two does.
  if (saved.next && (!page.next || *saved.next < *page.next)) page.next = saved.next;
  page.skipped += saved.skipped;
  std::vector<Decision>& all = page.decisions;
  all.insert(all.end(), saved.decisions.begin(), saved.decisions.end());
  std::erase_if(
      all, [&](const Decision& decision) { return page.next && PlaceOf(decision) > *page.next; });
  std::ranges::stable_sort(all, {}, PlaceOf);
  all.erase(std::ranges::unique(all, {}, PlaceOf).begin(), all.end());
  return page;
}

absl::StatusOr<int64_t> ResilientStore::Forget(const Filter& filter) {
  const std::lock_guard lock(writing_);
  const absl::Cleanup changed = [&] { ++generation_; };
  const absl::StatusOr<int64_t> saved = OnFile([&](Store& file) { return file.Forget(filter); });
  // Unlike a new decision, the absence of an old one cannot be kept in memory.
  if (!saved.ok() && !absl::IsNotFound(saved.status()))
    return InContext(path_.string(), saved.status());
  SKUD_ASSIGN_OR_RETURN(const int64_t unsaved, memory_->Forget(filter));
  return saved.value_or(0) + unsaved;
}

absl::StatusOr<int64_t> ResilientStore::Count() {
  SKUD_ASSIGN_OR_RETURN(const int64_t unsaved, memory_->Count());
  return unsaved + OnFile([](Store& file) { return file.Count(); }).value_or(0);
}

}  // namespace skud
