#include "kernels/catalog.h"

#include <algorithm>

#include "core/hash.h"
#include "core/status.h"
#include "core/text.h"
#include "kernels/cpu/loop_family.h"
#include "kernels/cuda/families.h"

namespace skud {
namespace {

// A null family builds the recipe that does nothing.
Candidate Build(const Task& task, const Family* family, const Offer& offer) {
  Recipe recipe{.program = {.slots = task.slots()},
                .backend = task.device.is_gpu() ? Backend::kBespoke : Backend::kCpu,
                .guarantee = DeriveGuarantee(task.call.element, std::nullopt, {})};
  if (family != nullptr) recipe = family->Build(task, offer.variant);
  const KernelSku sku = MakeSku(task.key, recipe.backend, recipe.guarantee);
  return {offer, std::move(recipe), sku};
}

std::optional<std::string> BrokenTerm(const Task& task, const Candidate& candidate) {
  return BrokenTerm(task.call.problem.contract, candidate.sku, candidate.recipe.workspace_bytes);
}

}  // namespace

Catalog::Catalog(const std::vector<const Family*>& extra)
    : families_{&ChannelsFamily(), &TransposeFamily(), &MapFamily(), &LoopFamily()} {
  families_.insert(families_.begin(), extra.begin(), extra.end());
}

std::vector<Catalog::Entry> Catalog::Entries(const Task& task) const {
  if (task.is_empty()) return {{nullptr, {.variant = {"nothing"}}}};
  std::vector<Entry> entries;
  for (const Family* family : families_) {
    for (Offer& offer : family->Offers(task)) entries.push_back({family, std::move(offer)});
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair(!entry.offer.pruned.empty(), entry.offer.promise);
  });
  return entries;
}

absl::StatusOr<std::vector<Candidate>> Catalog::Candidates(const Task& task, size_t at_most) const {
  std::vector<Candidate> candidates;
  std::string broken;
  for (const auto& [family, offer] : Entries(task)) {
    Candidate candidate = Build(task, family, offer);
    if (const std::optional<std::string> term = BrokenTerm(task, candidate)) {
      broken = *term;
    } else {
      candidates.push_back(std::move(candidate));
    }
    if (candidates.size() == at_most) break;
  }
  if (!candidates.empty()) return candidates;
  return Invalid(task.call.op->name, ": no kernel on ", task.device.id, " meets ", broken);
}

absl::StatusOr<Candidate> Catalog::Find(const Task& task, const Variant& variant) const {
  for (const auto& [family, offer] : Entries(task)) {
    if (offer.variant != variant) continue;
    Candidate candidate = Build(task, family, offer);
    const std::optional<std::string> term = BrokenTerm(task, candidate);
    if (!term) return candidate;
    return Invalid("variant ", variant.name(), " does not meet ", *term);
  }
  return Invalid("variant ", Quoted(variant.name()), " is not among this problem's candidates on ",
                 task.device.id);
}

Candidate Catalog::Plain(const Task& task) const {
  const std::vector<Entry> entries = Entries(task);
  const Entry& plain = *std::ranges::find_if(entries, [](const Entry& e) { return e.offer.plain; });
  return Build(task, plain.family, plain.offer);
}

Environment Catalog::EnvironmentOf(const Task& task) const {
  // Only the families that compete for this key count, so a new one elsewhere costs no tuning.
  std::string fingerprints;
  for (const Family* family : families_) {
    if (!task.is_empty() && !family->Offers(task).empty()) {
      absl::StrAppend(&fingerprints, family->sources().fingerprint);
    }
  }
  return {.kernels = Digest(fingerprints), .compiler = task.device.compiler};
}

}  // namespace skud
