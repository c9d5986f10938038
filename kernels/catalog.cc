#include "kernels/catalog.h"

#include <algorithm>

#include "core/hash.h"
#include "core/status.h"
#include "core/text.h"
#include "kernels/cpu/loop_family.h"
#include "kernels/cublas/cublas_family.h"
#include "kernels/cuda/families.h"
#include "kernels/lowering/lower.h"
#include "kernels/simd/families.h"
#include "kernels/user/user_family.h"
#include "kernels/user/user_op.h"
#include "kernels/user/user_space.h"

namespace skud {
namespace {

// Of a user's configurations.
constexpr size_t kMostSampled = 256;

// A null family builds the recipe that does nothing.
Candidate Build(const Task& task, const Family* family, const Offer& offer) {
  Recipe recipe{.program = {.slots = task.slots()},
                .backend = task.device.is_gpu() ? Backend::kBespoke : Backend::kCpu,
                .guarantee = DeriveGuarantee(task.call.element, std::nullopt, {})};
  if (family != nullptr) recipe = family->Build(task, offer.variant);
  const KernelSku sku = MakeSku(task.key, recipe.backend, recipe.guarantee);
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
    const bool is_likely =
        candidate.offer.pruned.empty() && candidate.offer.promise <= Promise::kGood;
    sets.insert(BinariesOf(candidate.recipe.program.steps));
    return sets.size() > (is_likely ? kMostSets : 1);
  });
  return end - candidates.begin();
}

Catalog::Catalog(const std::vector<const Family*>& extra)
    : families_{&ChannelsFamily(), &TransposeFamily(), &MapFamily(),    &ColumnsFamily(),
                &ReduceFamily(),   &IndexAddFamily(),  &SkinnyFamily(), &CublasFamily(),
                &SimtFamily(),     &LoopFamily()} {
  families_.insert(families_.end(), SimdFamilies().begin(), SimdFamilies().end());
  for (const Family* family : ChainFamilies()) families_.push_back(family);
  for (const Family* family : SimdChainFamilies()) families_.push_back(family);
  families_.insert(families_.begin(), extra.begin(), extra.end());
}

std::vector<const Family*> Catalog::FamiliesFor(const Task& task) const {
  if (task.is_empty()) return {};
  return task.call.user != nullptr ? std::vector{&UserFamily()} : families_;
}

std::vector<Catalog::Entry> Catalog::Entries(const Task& task) const {
  if (task.is_empty()) return {{nullptr, {.variant = {kNothing}}}};
  std::vector<Entry> entries;
  for (const Family* family : FamiliesFor(task)) {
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
  std::vector<Entry> entries = Entries(task);
  if (task.call.user != nullptr && entries.empty()) return WhyNoConfiguration(task);
  if (task.call.user != nullptr && !task.is_empty() && at_most > 1) {
    const Space space = UserSpace(task);
    entries.clear();
    for (const Point& point : space.Guesses(std::min(at_most, kMostSampled)))
      entries.push_back({&UserFamily(), {space.VariantAt(point)}});
  }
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
  return Invalid(task.call.op->name, ": no kernel on ", task.device.id, " meets ", broken);
}

absl::StatusOr<Candidate> Catalog::Find(const Task& task, const Variant& variant) const {
  // All that a user's family offers is in its space, and a guess may be slow to find.
  const bool is_searched = task.call.user != nullptr && !task.is_empty();
  std::vector<Entry> entries = is_searched ? std::vector<Entry>() : Entries(task);
  for (const Family* family : FamiliesFor(task)) {
    if (family->Accepts(task, variant)) entries.push_back({family, {variant}});
    const std::optional<Space> space = variant.family == family->name()
                                           ? family->SpaceOf(task, /*only_promising=*/false)
                                           : std::nullopt;
    if (space && space->Find(variant))
      entries.push_back({family, {space->VariantAt(space->Nearest(variant))}});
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
    if (!searched.ok() || task.is_empty() ||
        !searched->family->SpaceOf(task, /*only_promising=*/false))
      return false;
    found = candidates.insert(found, *std::move(searched));
  }
  if (found->offer.promise == Promise::kLastResort) return false;
  std::rotate(candidates.begin(), found, found + 1);
  return true;
}

std::vector<Variant> Catalog::Discover(const Task& task, Device& device) const {
  std::vector<Variant> variants;
  for (const Family* family : FamiliesFor(task)) {
    for (Variant& variant : family->Discover(task, device)) {
      if (Find(task, variant).ok()) variants.push_back(std::move(variant));
    }
  }
  return variants;
}

absl::StatusOr<Candidate> Catalog::Plain(const Task& task,
                                         const std::optional<Variant>& subject) const {
  std::vector<Entry> entries = Entries(task);
  std::erase_if(entries, [](const Entry& entry) { return !entry.offer.plain; });
  // An unlisted family's bits are its own, so it judges only itself. Otherwise a last resort is the
  // best judge, since it shares least with the others.
  if (entries.empty()) return absl::InternalError("no family has a plain variant for it");
  const Entry& plain = *std::ranges::max_element(entries, {}, [&](const Entry& entry) {
    const bool is_own = subject && subject->family == entry.offer.variant.family;
    return std::pair(entry.offer.listed || is_own, entry.offer.promise == Promise::kLastResort);
  });
  return Build(task, plain.family, plain.offer);
}

std::string Catalog::ScopeOf(const Task& task, absl::string_view variant) const {
  const std::vector<const Family*> families = FamiliesFor(task);
  const auto family =
      std::ranges::find(families, variant.substr(0, variant.find('/')), &Family::name);
  return family != families.end() ? (*family)->ScopeOf(task) : "";
}

Environment Catalog::EnvironmentOf(const Task& task) const {
  if (task.call.user != nullptr) return {task.call.user->sha256, task.device.compiler};
  // Only the families that compete for this key count, so a new one elsewhere costs no tuning.
  std::string fingerprints = absl::StrCat(kLoweringVersion);
  std::string compiler = task.device.compiler;
  for (const Family* family : FamiliesFor(task)) {
    if (!family->Offers(task).empty()) {
      absl::StrAppend(&fingerprints, " ", family->name(), family->version(), " ",
                      family->sources().fingerprint);
      if (const std::string library = family->LibraryOf(task); !library.empty())
        absl::StrAppend(&compiler, ", ", library);
    }
  }
  return {.kernels = Digest(fingerprints), .compiler = compiler};
}

}  // namespace skud
