#include "db/resilient_store.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "core/base/hash.h"
#include "core/base/log.h"
#include "core/base/status.h"

namespace skud {
namespace {

constexpr size_t kMaxRemarks = 16;

template <typename T>
std::vector<T> Joined(std::vector<T> first, const absl::StatusOr<std::vector<T>>& second) {
  if (second.ok()) first.insert(first.end(), second->begin(), second->end());
  return first;
}

absl::Status NotStored(const std::filesystem::path& path, const absl::Status& why) {
  return absl::FailedPreconditionError(absl::StrCat("cannot write ", path.string(), " (",
                                                    why.message(), "), so this was not stored"));
}

// Unless `overwrites`, a decision or a definition that `to` has is kept.
absl::Status CopyAll(Store& from, Store& to, bool overwrites) {
  for (std::optional<std::string> next = ""; next;) {
    SKUD_ASSIGN_OR_RETURN(Page page, from.List({}, {*next, /*with_trials=*/true}));
    std::erase_if(page.decisions, [&](const Decision& decision) {
      return !overwrites && to.Find(decision.key, decision.environment).value_or(std::nullopt);
    });
    SKUD_RETURN_IF_ERROR(to.PutAll(page.decisions));
    next = page.next;
  }
  SKUD_ASSIGN_OR_RETURN(const std::vector<Condemnation> condemnations, from.Condemnations());
  for (const Condemnation& one : condemnations) SKUD_RETURN_IF_ERROR(to.Condemn(one));
  SKUD_ASSIGN_OR_RETURN(const auto theirs, to.Definitions());
  SKUD_ASSIGN_OR_RETURN(const auto definitions, from.Definitions());
  for (const auto& [name, files] : definitions) {
    if (overwrites || !theirs.contains(name)) SKUD_RETURN_IF_ERROR(to.PutDefinition(name, files));
  }
  return absl::OkStatus();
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
    store->SetDurability(absl::NotFoundError(
        "there is no home folder and no --db, so decisions are kept in memory only"));
    return store;
  }
  absl::Status opened = store->OpenFile();
  if (absl::IsAlreadyExists(opened)) return opened;
  if (absl::IsInvalidArgument(opened) && store->file_.is_locked())
    return InContext(store->file_.path().string(), opened);
  store->SetDurability(opened);
  return store;
}

absl::Status ResilientStore::OpenFile() {
  absl::Status opened = file_.Open();
  may_open_ = !absl::IsFailedPrecondition(opened);
  if (absl::IsDataLoss(opened)) {
    SetAside(opened);
    if (file_.writer() != nullptr) return absl::OkStatus();
  }
  if (opened.ok()) ++writes_to_all_;
  return opened;
}

void ResilientStore::SetAside(const absl::Status& cause) {
  const absl::StatusOr<std::string> aside = file_.SetAside();
  may_open_ = aside.ok();
  Remark(absl::StrCat(file_.path().string(), " was corrupt (", cause.message(), ")",
                      aside.ok() ? ", and is now " + *aside : ""));
  SetDurability(aside.ok() ? file_.Open() : aside.status());
  ++writes_to_all_;
}

// The open connection can still read all that it held.
void ResilientStore::RescueIfGone() {
  if (!file_.HasGone()) return;
  has_unsaved_ = true;
  const absl::Status rescued = CopyAll(*file_.writer(), *memory_, /*overwrites=*/false);
  Remark(absl::StrCat(file_.path().string(), " was removed or replaced while the daemon ran, ",
                      rescued.ok() ? "so its decisions are written to it again"
                                   : "and cannot be read: " + std::string(rescued.message())));
  file_.Close();
  if (const absl::Status opened = OpenFile(); !opened.ok()) SetDurability(opened);
}

absl::Status ResilientStore::Flush() {
  if (!has_unsaved_) return absl::OkStatus();
  SKUD_RETURN_IF_ERROR(CopyAll(*memory_, *file_.writer(), /*overwrites=*/true));
  has_unsaved_ = false;
  SKUD_ASSIGN_OR_RETURN(const auto definitions, memory_->Definitions());
  for (const auto& [name, files] : definitions)
    SKUD_RETURN_IF_ERROR(memory_->PutDefinition(name, {}));
  return memory_->Forget({}).status();
}

// After whatever memory holds, which is older. NotFound unless the file is open to write.
absl::Status ResilientStore::WriteFile(const Write& write) {
  RescueIfGone();
  const auto attempt = [&]() -> absl::Status {
    if (file_.writer() == nullptr) return absl::NotFoundError("there is no file");
    SKUD_RETURN_IF_ERROR(Flush());
    return write(*file_.writer());
  };
  absl::Status status = attempt();
  if (absl::IsDataLoss(status)) {
    SetAside(status);
    status = attempt();
  }
  if (status.ok()) SetDurability(status);
  return status;
}

absl::Status ResilientStore::WriteAnywhere(const Write& write) {
  const absl::Status saved = WriteFile(write);
  if (saved.ok()) return absl::OkStatus();
  if (!absl::IsNotFound(saved)) SetDurability(saved);
  has_unsaved_ = true;
  return write(*memory_);
}

template <typename Use>
auto ResilientStore::ReadFile(Use use) {
  auto result = file_.Read(use);
  if (absl::IsDataLoss(result.status())) {
    const std::lock_guard lock(writing_);
    // Unless another thread has just done it.
    if (absl::IsDataLoss(file_.Read(use).status())) SetAside(result.status());
    result = file_.Read(use);
  }
  if (!result.ok() && !absl::IsNotFound(result.status()))
    Remark(absl::StrCat("could not read ", file_.path().string(), ": ", result.status().message()));
  return result;
}

void ResilientStore::DoUpkeep() {
  const std::lock_guard lock(writing_);
  if (file_.writer() == nullptr && may_open_) SetDurability(OpenFile());
  const absl::Status saved = WriteFile([](Store&) { return absl::OkStatus(); });
  if (!absl::IsNotFound(saved)) SetDurability(saved);
}

void ResilientStore::Close() {
  const std::lock_guard lock(writing_);
  may_open_ = false;
  DoUpkeep();
  file_.Close();
  if (has_unsaved_) LogWarning("what was kept in memory only is lost");
}

void ResilientStore::SetDurability(const absl::Status& status) {
  const absl::Status now =
      status.ok() || file_.path().empty()
          ? status
          : absl::FailedPreconditionError(absl::StrCat(
                "cannot write ", file_.path().string(), " (", status.message(),
                "), so new decisions are kept in memory only", may_open_ ? " until it can" : ""));
  const std::lock_guard lock(mutex_);
  if (std::exchange(durability_, now) == now) return;
  if (now.ok()) return LogInfo(file_.path().string(), " can be written again");
  LogWarning(now.message());
}

absl::Status ResilientStore::durability() const {
  const std::lock_guard lock(mutex_);
  return durability_;
}

void ResilientStore::Remark(const std::string& warning) {
  const std::lock_guard lock(mutex_);
  if (remarks_.size() < kMaxRemarks && remarks_.insert(warning).second) LogWarning(warning);
}

std::vector<std::string> ResilientStore::warnings() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> all(remarks_.begin(), remarks_.end());
  if (!durability_.ok()) all.emplace_back(durability_.message());
  return all;
}

ResilientStore::Stamp ResilientStore::StampOf(const Key& key) const {
  // A GEMM may have two keys, which differ in their extents.
  const Dims extents = key.category == Category::kGemm ? Dims{} : key.extents;
  const size_t slot = Hash64(absl::StrCat(key.op_name, Name(key.element), key.contract,
                                          key.structure, ShapeText(extents))) %
                      writes_.size();
  return {slot, WritesTo(slot)};
}

void ResilientStore::NoteWrites(std::span<const Decision> decisions) {
  for (const Decision& decision : decisions) ++writes_[StampOf(decision.key).slot];
}

absl::StatusOr<std::optional<Decision>> ResilientStore::Find(const Key& key,
                                                             const Environment& environment) {
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> unsaved, memory_->Find(key, environment));
  if (unsaved) return unsaved;
  return ReadFile([&](Store& file) { return file.Find(key, environment); }).value_or(std::nullopt);
}

absl::StatusOr<std::vector<Decision>> ResilientStore::Relatives(const Key& key) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Decision> unsaved, memory_->Relatives(key));
  return Joined(std::move(unsaved), ReadFile([&](Store& file) { return file.Relatives(key); }));
}

absl::Status ResilientStore::PutAll(std::span<const Decision> decisions) {
  const std::lock_guard lock(writing_);
  const absl::Cleanup changed = [&] { NoteWrites(decisions); };
  return WriteAnywhere([&](Store& store) { return store.PutAll(decisions); });
}

absl::Status ResilientStore::PutDurably(std::span<const Decision> decisions) {
  const std::lock_guard lock(writing_);
  const absl::Status saved = WriteFile([&](Store& file) { return file.PutAll(decisions); });
  if (absl::IsNotFound(saved)) return PutAll(decisions);
  if (!saved.ok()) return NotStored(file_.path(), saved);
  NoteWrites(decisions);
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
                ReadFile([&](Store& file) { return file.Condemned(key, environment); }));
}

absl::Status ResilientStore::Condemn(const Condemnation& condemnation) {
  const std::lock_guard lock(writing_);
  const absl::Cleanup changed = [&] { ++writes_to_all_; };
  return WriteAnywhere([&](Store& store) { return store.Condemn(condemnation); });
}

absl::StatusOr<std::vector<Condemnation>> ResilientStore::Condemnations() {
  SKUD_ASSIGN_OR_RETURN(std::vector<Condemnation> unsaved, memory_->Condemnations());
  return Joined(std::move(unsaved), ReadFile([](Store& file) { return file.Condemnations(); }));
}

absl::StatusOr<Page> ResilientStore::List(const Filter& filter, const PageRequest& request) {
  SKUD_ASSIGN_OR_RETURN(Page page, memory_->List(filter, request));
  Page saved = ReadFile([&](Store& file) { return file.List(filter, request); }).value_or(Page{});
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
  const absl::Cleanup changed = [&] {
    const absl::StatusOr<Key> key = ParseKey(filter.key.value_or(""), /*op=*/0);
    ++(key.ok() ? writes_[StampOf(*key).slot] : writes_to_all_);
  };
  RescueIfGone();
  // With no flush first, since this may be what makes room. Unlike a new decision, the absence of
  // an old one cannot be kept in memory.
  const auto forget = [&](Store& file) { return file.Forget(filter); };
  const auto attempt = [&] {
    return file_.writer() ? forget(*file_.writer()) : file_.Read(forget);
  };
  absl::StatusOr<int64_t> saved = attempt();
  if (absl::IsDataLoss(saved.status())) {
    SetAside(saved.status());
    saved = attempt();
  }
  if (!saved.ok() && !absl::IsNotFound(saved.status()))
    return InContext(file_.path().string(), saved.status());
  SKUD_ASSIGN_OR_RETURN(const int64_t unsaved, memory_->Forget(filter));
  return saved.value_or(0) + unsaved;
}

absl::StatusOr<int64_t> ResilientStore::Count() {
  SKUD_ASSIGN_OR_RETURN(const int64_t unsaved, memory_->Count());
  return unsaved + ReadFile([](Store& file) { return file.Count(); }).value_or(0);
}

// A search is kept only to outlive the daemon, so memory has no use for it.
absl::StatusOr<OpenSearch> ResilientStore::FindSearch(const Key& key,
                                                      const Environment& environment) {
  return ReadFile([&](Store& file) { return file.FindSearch(key, environment); })
      .value_or(OpenSearch{key, environment});
}

absl::Status ResilientStore::PutSearch(const OpenSearch& search, size_t kept) {
  const std::lock_guard lock(writing_);
  WriteFile([&](Store& file) { return file.PutSearch(search, kept); }).IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<std::map<std::string, SourceFiles>> ResilientStore::Definitions() {
  SKUD_ASSIGN_OR_RETURN(auto all, memory_->Definitions());
  if (auto saved = ReadFile([](Store& file) { return file.Definitions(); }); saved.ok())
    all.merge(*saved);
  return all;
}

absl::Status ResilientStore::PutDefinition(const std::string& name, const SourceFiles& files) {
  const std::lock_guard lock(writing_);
  const auto put = [&](Store& store) { return store.PutDefinition(name, files); };
  const absl::Status saved = WriteFile(put);
  if (!absl::IsNotFound(saved)) return saved.ok() ? saved : NotStored(file_.path(), saved);
  const auto stored = ReadFile([](Store& file) { return file.Definitions(); });
  if (files.empty() && stored.ok() && stored->contains(name))
    return NotStored(file_.path(), absl::PermissionDeniedError("it is open only to read"));
  return WriteAnywhere(put);
}

}  // namespace skud
