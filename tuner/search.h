#pragma once

#include <functional>
#include <optional>

#include "core/store.h"
#include "tuner/lab.h"

namespace skud {

// The stored decision for the task's key and environment, unless its winner is not legal for this
// very task, or has since been condemned.
absl::StatusOr<std::optional<Decision>> FindUsable(const Task& task, const Catalog& catalog,
                                                   Store& store);

// Tunes one task, which is not empty: verifies its candidates, races those that are right, and
// puts the winner through the harder checks that serving a whole key calls for. It skips variants
// that `store` has condemned and condemns others at once, but does not store the decision.
//
// `pause` is called between steps, and may use the lab's other benches. Its error ends the search.
absl::StatusOr<Decision> Search(const Task& task, const Catalog& catalog, Lab& lab, Store& store,
                                const std::function<absl::Status()>& pause);

// Verifies one variant, with no timing, on a miniature if one runs the same binaries.
absl::StatusOr<Trial> VerifyVariant(const Task& task, const std::string& variant,
                                    const Catalog& catalog, Lab& lab);

void LogRejection(const std::string& problem, const Trial& trial);

// Equal for any two uses of a candidate that one verification covers.
std::string VerificationOf(const Task& task, const Candidate& candidate);

}  // namespace skud
