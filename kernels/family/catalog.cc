#include "kernels/family/catalog.h"

#include <algorithm>
#include <set>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

// Raise it when a change to lowering calls for tuning every key again.
constexpr int kLoweringVersion = 1;

// Of a grid's points: so many are listed, and so many are tried as defaults. If all of those fail,
// finding one that works is a search's job.
constexpr size_t kMostListed = 256;
constexpr size_t kMostDefaults = 8;

// A null family builds the recipe that does nothing.
Candidate Build(const Task& task, const Family* family, const Offer& offer) {
  Recipe recipe{.program = {.slots = task.slots()},
                .backend = task.device.is_gpu() ? Backend::kBespoke : Backend::kCpu,
                .guarantee = DeriveGuarantee(task.call.element, std::nullopt, {})};
  if (family != nullptr) recipe = family->Build(task, offer.variant);
  KernelSku sku = MakeSku(task.key, recipe.backend, recipe.guarantee);
  sku.precision_guarantee.batch_invariant = task.call.is_batch_invariant();
  return {offer, std::move(recipe), sku, family};
}

std::optional<std::string> BrokenTerm(const Task& task, const Candidate& candidate) {
  return BrokenTerm(task.call.problem.contract, candidate.sku, candidate.recipe.workspace_bytes);
}

}  // namespace

size_t FirstWaveOf(const std::vector<Candidate>& candidates) {
  constexpr size_t kMostSets = 3;
  std::set<std::set<std::string>> sets;
  const auto end = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    const bool is_likely = candidate.offer.pruned.empty() && candidate.offer.prior <= Prior::kGood;
    sets.insert(BinariesOf(candidate.recipe.program.steps));
    return sets.size() > (is_likely ? kMostSets : 1);
  });
  return end - candidates.begin();
}

std::vector<const Family*> Catalog::FamiliesFor(const Task& task) const {
  std::vector<const Family*> families = task.computation->FamiliesOn(task.device);
  if (!task.is_empty()) families.insert(families.begin(), extra_.begin(), extra_.end());
  return families;
}

std::vector<Catalog::Entry> Catalog::Entries(const Task& task, size_t guesses) const {
  if (task.is_empty()) return {{nullptr, {.variant = {kNothing}}}};
  std::vector<Entry> entries;
  for (const Family* family : FamiliesFor(task)) {
    VariantSpace space = family->SpaceOf(task);
    for (Offer& offer : space.seeds) entries.push_back({family, std::move(offer)});
    if (!space.grid || !space.seeds.empty()) continue;
    for (const Point& point : space.grid->Guesses(guesses))
      entries.push_back({family, {space.grid->VariantAt(point)}});
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair(!entry.offer.pruned.empty(), entry.offer.prior);
  });
  return entries;
}

absl::StatusOr<std::vector<Candidate>> Catalog::Admit(const Task& task, size_t guesses,
                                                      size_t at_most) const {
  const std::vector<Entry> entries = Entries(task, guesses);
  if (entries.empty()) return task.computation->WhyNoVariant(task);
  std::vector<Candidate> candidates;
  std::string broken;
  for (const auto& [family, offer] : entries) {
    if (!offer.listed) continue;
    Candidate candidate = Build(task, family, offer);
    if (const std::optional<std::string> term = BrokenTerm(task, candidate)) {
      broken = *term;
    } else {
      candidates.push_back(std::move(candidate));
    }
    if (candidates.size() == at_most) break;
  }
  if (!candidates.empty()) return candidates;
  // A family may withhold all its variants for one term, so the term that the others broke is not
  // the whole story.
  if (StatedTerms(task.call.problem.contract).size() > 1)
    broken = absl::StrCat("all of ", task.key.contract);
  return Invalid(task.op().name, ": no kernel on ", task.device.id, " meets ", broken);
}

absl::StatusOr<std::vector<Candidate>> Catalog::Candidates(const Task& task, size_t at_most) const {
  return Admit(task, std::min(at_most, kMostListed), at_most);
}

absl::StatusOr<std::vector<Candidate>> Catalog::Defaults(const Task& task,
                                                         const std::optional<Variant>& hint) const {
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, Admit(task, kMostDefaults, SIZE_MAX));
  PutHintFirst(task, hint, candidates);
  return candidates;
}

absl::StatusOr<Candidate> Catalog::Find(const Task& task, const Variant& variant) const {
  std::vector<Entry> entries;
  if (task.is_empty()) entries = Entries(task, 0);
  for (const Family* family : FamiliesFor(task)) {
    if (variant.family != family->name()) continue;
    VariantSpace space = family->SpaceOf(task);
    if (const auto seed = std::ranges::find(space.seeds, variant, &Offer::variant);
        seed != space.seeds.end())
      entries.push_back({family, std::move(*seed)});
    if (space.is_legal && space.is_legal(variant)) entries.push_back({family, {variant}});
    if (space.grid && space.grid->Find(variant))
      entries.push_back({family, {space.grid->VariantAt(space.grid->Nearest(variant))}});
  }
  for (const auto& [family, offer] : entries) {
    if (offer.variant != variant) continue;
    Candidate candidate = Build(task, family, offer);
    const std::optional<std::string> term = BrokenTerm(task, candidate);
    if (!term) return candidate;
    return Invalid("variant ", variant.name(), " does not meet ", *term);
  }
  return Invalid("variant ", Quoted(variant.name()), " is not among this problem's candidates on ",
                 task.device.id);
}

bool Catalog::PutHintFirst(const Task& task, const std::optional<Variant>& hint,
                           std::vector<Candidate>& candidates) const {
  if (!hint) return false;
  const auto is_hint = [&](const Candidate& one) { return one.offer.variant == *hint; };
  auto found = std::ranges::find_if(candidates, is_hint);
  if (found == candidates.end()) {
    absl::StatusOr<Candidate> searched = Find(task, *hint);
    if (!searched.ok() || !GridOf(task)) return false;
    found = candidates.insert(found, *std::move(searched));
  }
  if (found->offer.prior == Prior::kLastResort) return false;
  std::rotate(candidates.begin(), found, found + 1);
  return true;
}

std::optional<Space> Catalog::GridOf(const Task& task) const {
  for (const Family* family : FamiliesFor(task)) {
    if (VariantSpace space = family->SpaceOf(task); space.grid) return std::move(space.grid);
  }
  return std::nullopt;
}

std::vector<Variant> Catalog::Discover(const Task& task, Device& device) const {
  std::vector<Variant> variants;
  for (const Family* family : FamiliesFor(task)) {
    const VariantSpace space = family->SpaceOf(task);
    if (!space.seeds_from) continue;
    for (Variant& variant : space.seeds_from(device)) {
      if (Find(task, variant).ok()) variants.push_back(std::move(variant));
    }
  }
  return variants;
}

absl::StatusOr<Candidate> Catalog::Plain(const Task& task,
                                         const std::optional<Variant>& subject) const {
  std::vector<Entry> entries = Entries(task, /*guesses=*/0);
  std::erase_if(entries, [](const Entry& entry) { return !entry.offer.plain; });
  // An unlisted family's bits are its own, so it judges only itself. Otherwise a last resort is the
  // best judge, since it shares least with the others.
  if (entries.empty()) return absl::InternalError("no family has a plain variant for it");
  const Entry& plain = *std::ranges::max_element(entries, {}, [&](const Entry& entry) {
    const bool is_own = subject && subject->family == entry.offer.variant.family;
    return std::pair(entry.offer.listed || is_own, entry.offer.prior == Prior::kLastResort);
  });
  return Build(task, plain.family, plain.offer);
}

std::string Catalog::ScopeOf(const Task& task, absl::string_view variant) const {
  const std::vector<const Family*> families = FamiliesFor(task);
  const auto family =
      std::ranges::find(families, variant.substr(0, variant.find('/')), &Family::name);
  return family != families.end() ? (*family)->ScopeOf(task) : "";
}

bool Catalog::MayCallLibrary(const Task& task) const {
  return std::ranges::any_of(FamiliesFor(task), &Family::calls_library);
}

Environment Catalog::EnvironmentOf(const Task& task) const {
  if (!task.op().sha256.empty()) return {task.op().sha256, task.device.compiler};
  // Only the families that compete for this key count, so a new one elsewhere costs no tuning.
  std::string fingerprints = absl::StrCat(kLoweringVersion);
  std::string compiler = task.device.compiler;
  for (const Family* family : FamiliesFor(task)) {
    if (const VariantSpace space = family->SpaceOf(task); !space.seeds.empty() || space.grid) {
      absl::StrAppend(&fingerprints, " ", family->name(), family->version(), " ",
                      family->sources().fingerprint);
      if (const std::string library = family->LibraryOf(task); !library.empty())
        absl::StrAppend(&compiler, ", ", library);
    }
  }
  return {.kernels = Digest(fingerprints), .compiler = compiler};
}

}  // namespace skud
