#pragma once

#include <cstdint>
#include <vector>

#include "kernels/family.h"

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

// The kernel families that a daemon knows. Immutable.
class Catalog {
 public:
  // `extra`, which must outlive it, and then the built-in families.
  explicit Catalog(const std::vector<const Family*>& extra = {});

  // Best guess first, and pruned ones last. InvalidArgument, naming the term, if the contract
  // leaves none. Of a user's op it gives the default, and a sample of the rest.
  absl::StatusOr<std::vector<Candidate>> Candidates(const Task& task,
                                                    size_t at_most = SIZE_MAX) const;

  // InvalidArgument if the variant is not legal, or breaks the contract.
  absl::StatusOr<Candidate> Find(const Task& task, const Variant& variant) const;

  // Moves the candidate of that variant to the front, unless it is a last resort; or puts it there,
  // if it is of a family's space. Says whether it did.
  bool PutHintFirst(const Task& task, const std::optional<Variant>& hint,
                    std::vector<Candidate>& candidates) const;

  // Further candidates, which take the device itself to find.
  std::vector<Variant> Discover(const Task& task, Device& device) const;

  // The variant that `subject`, or else any candidate, is verified against, whatever the contract.
  // Internal if there is none, as for an empty task.
  absl::StatusOr<Candidate> Plain(const Task& task,
                                  const std::optional<Variant>& subject = {}) const;

  // As Family::ScopeOf, for the family of the variant with that name.
  std::string ScopeOf(const Task& task, absl::string_view variant) const;

  Environment EnvironmentOf(const Task& task) const;

  const std::vector<const Family*>& families() const { return families_; }

 private:
  struct Entry {
    const Family* family;
    Offer offer;
  };

  std::vector<const Family*> FamiliesFor(const Task& task) const;
  std::vector<Entry> Entries(const Task& task) const;

  std::vector<const Family*> families_;
};

}  // namespace skud
