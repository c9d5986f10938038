#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/family/family.h"

namespace skud {

// A variant that is legal for a task and meets its contract.
struct Candidate {
  Offer offer;
  Recipe recipe;
  KernelSku sku;
  const Family* family = nullptr;  // Null if there is nothing to write.

  std::string name() const { return offer.variant.name(); }
};

// How many of a GPU's candidates, from the first on, are raced before any other is waited for: the
// likely winners, which have at most three sets of binaries between them.
size_t FirstWaveOf(const std::vector<Candidate>& candidates);

// The variants of a task, over all the families that compete for it. Immutable.
class Catalog {
 public:
  // The `extra` families, which must outlive it, compete for every task, ahead of its own.
  explicit Catalog(std::vector<const Family*> extra = {}) : extra_(std::move(extra)) {}

  // Best guess first, and pruned ones last. InvalidArgument, naming the term, if the contract
  // leaves none. Of a grid it gives the usual point, and a sample of the rest.
  absl::StatusOr<std::vector<Candidate>> Candidates(const Task& task,
                                                    size_t at_most = SIZE_MAX) const;

  // Those to try in turn for a key that is not tuned, with any hint that will do first.
  absl::StatusOr<std::vector<Candidate>> Defaults(const Task& task,
                                                  const std::optional<Variant>& hint) const;

  // InvalidArgument if the variant is not legal, or breaks the contract.
  absl::StatusOr<Candidate> Find(const Task& task, const Variant& variant) const;

  // Moves the candidate of that variant to the front, unless it is a last resort; or puts it there,
  // if it is on a grid. Says whether it did.
  bool PutHintFirst(const Task& task, const std::optional<Variant>& hint,
                    std::vector<Candidate>& candidates) const;

  // The variants to search among, if they are too many to race.
  std::optional<Space> GridOf(const Task& task) const;
  bool HasSeeds(const Task& task) const { return !Entries(task, /*guesses=*/0).empty(); }

  // Further candidates, which take the device itself to find.
  std::vector<Variant> Discover(const Task& task, Device& device) const;

  // The variant that `subject`, or else any candidate, is verified against, whatever the contract.
  // Internal if there is none, as for an empty task.
  absl::StatusOr<Candidate> Plain(const Task& task,
                                  const std::optional<Variant>& subject = {}) const;

  // As Family::ScopeOf, for the family of the variant with that name.
  std::string ScopeOf(const Task& task, absl::string_view variant) const;

  // Whether its candidates may depend on which cuBLASLt the process has.
  bool MayCallLibrary(const Task& task) const;

  Environment EnvironmentOf(const Task& task) const;

  std::vector<const Family*> FamiliesFor(const Task& task) const;

 private:
  struct Entry {
    const Family* family;
    Offer offer;
  };

  // The seeds, and up to `guesses` points of each grid.
  std::vector<Entry> Entries(const Task& task, size_t guesses) const;
  absl::StatusOr<std::vector<Candidate>> Admit(const Task& task, size_t guesses,
                                               size_t at_most) const;

  std::vector<const Family*> extra_;
};

}  // namespace skud
