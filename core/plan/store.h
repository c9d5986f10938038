#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/source_files.h"
#include "core/plan/decision.h"

namespace skud {

// Selects decisions. Each field that is set must match.
struct Filter {
  std::optional<Category> category;
  std::optional<std::string> op_name;
  std::optional<Element> element;
  std::optional<Arch> arch;
  std::optional<Backend> backend;
  std::optional<std::string> key;
  std::optional<Environment> environment;
  std::optional<bool> provisional;

  // Whether it may select a decision of this key.
  bool Covers(const Key& other) const {
    return category.value_or(other.category) == other.category &&
           op_name.value_or(other.op_name) == other.op_name &&
           element.value_or(other.element) == other.element &&
           arch.value_or(other.arch) == other.arch && (!key || *key == ToString(other));
  }
};

struct PageRequest {
  std::string from;  // Empty, or the previous page's `next`.
  bool with_trials = false;
};

// Part of a listing, in order of key and then of environment.
struct Page {
  std::vector<Decision> decisions;
  int skipped = 0;                  // Rows that this release cannot read.
  std::optional<std::string> next;  // Where to go on from, unless this is the end.
};

// Where decisions are kept. Thread-safe. A write that returns OK has reached the disk.
class Store {
 public:
  virtual ~Store() = default;

  // With its trials. Empty if it was never tuned, or this release cannot read its row.
  virtual absl::StatusOr<std::optional<Decision>> Find(const Key& key,
                                                       const Environment& environment) = 0;

  // Some decisions of the key's group, the key's own among them, from any environment. No trials.
  virtual absl::StatusOr<std::vector<Decision>> Relatives(const Key& key) = 0;

  // Each replaces any decision of the same key and environment, and ends any search for it.
  virtual absl::Status PutAll(std::span<const Decision> decisions) = 0;
  absl::Status Put(const Decision& decision) { return PutAll({&decision, 1}); }

  // The variants that were wrong, faulted or hung for any key of this key's group.
  virtual absl::StatusOr<std::vector<Trial>> Condemned(const Key& key,
                                                       const Environment& environment) = 0;
  virtual absl::Status Condemn(const Condemnation& condemnation) = 0;
  virtual absl::StatusOr<std::vector<Condemnation>> Condemnations() = 0;

  virtual absl::StatusOr<Page> List(const Filter& filter, const PageRequest& request) = 0;

  // Removes the decisions and, unless it selects only pins, what their groups have condemned
  // and the searches of its key or op. Returns how many decisions.
  virtual absl::StatusOr<int64_t> Forget(const Filter& filter) = 0;

  virtual absl::StatusOr<int64_t> Count() = 0;

  // It has no trials if there is none.
  virtual absl::StatusOr<OpenSearch> FindSearch(const Key& key, const Environment& environment) = 0;

  // The first `kept` of its trials are stored already.
  virtual absl::Status PutSearch(const OpenSearch& search, size_t kept) = 0;

  // By the op's name.
  virtual absl::StatusOr<std::map<std::string, SourceFiles>> Definitions() = 0;

  // It replaces any of that name. With no files it removes that.
  virtual absl::Status PutDefinition(const std::string& name, const SourceFiles& files) = 0;
};

}  // namespace skud
