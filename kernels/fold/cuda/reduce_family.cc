#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "core/problem/names.h"
#include "kernels/fold/cuda/launch.h"
#include "kernels/fold/families.h"

namespace skud {

namespace {

constexpr int kBlockThreads = 256;
constexpr int kClusterBlocks = 8;  // As reduce.cuh has it.

struct Policy {
  int vector_bytes;
  int depth;
  int team;
  int splits;
  bool in_cluster = false;

  int threads() const { return in_cluster ? team : std::max(team, kBlockThreads); }
  friend bool operator==(const Policy&, const Policy&) = default;
};

// The plain ones, for short, middling and long rows.
constexpr std::array<Policy, 3> kPlain{{{1, 8, 1, 1}, {1, 8, 32, 1}, {1, 8, 256, 1}}};

// Under bit_stable there is one for each length class.
constexpr std::array<Policy, 3> kFixed{{{16, 2, 16, 1}, {16, 4, 128, 1}, {16, 4, 256, 16}}};

constexpr Policy kPolicies[] = {
    {16, 4, 1, 1},    {16, 2, 4, 1},     {16, 2, 16, 1},     {16, 3, 32, 1},  {16, 4, 32, 1},
    {16, 8, 32, 1},   {16, 4, 64, 1},    {16, 8, 64, 1},     {16, 3, 128, 1}, {16, 4, 128, 1},
    {16, 5, 128, 1},  {16, 2, 256, 1},   {16, 4, 256, 1},    {16, 8, 256, 1}, {16, 1, 512, 1},
    {16, 4, 512, 1},  {16, 2, 1024, 1},  {16, 4, 1024, 1},   {16, 4, 256, 4}, {16, 4, 256, 16},
    {16, 4, 256, 32}, {16, 4, 256, 128}, {16, 4, 256, 1024}, {1, 8, 1, 16},   {1, 8, 1, 256}};

// These hold in registers rows of up to 128, 256 and 512 KiB.
constexpr Policy kClustered[] = {{16, 4, 256, kClusterBlocks, true},
                                 {16, 8, 128, kClusterBlocks, true},
                                 {16, 8, 256, kClusterBlocks, true},
                                 {16, 8, 512, kClusterBlocks, true}};

// Racing more than the best few estimates costs more in compiling than it is likely to gain.
constexpr size_t kRaced = 7;

// One whose estimate is this many times the best is an outsider.
constexpr double kFarBehind = 1.04;

Division Divide(const Reduction& reduction, const Policy& policy) {
  Division division(reduction, policy.vector_bytes > 1 ? reduction.lanes : 1,
                    int64_t{policy.depth} * policy.team, policy.splits);
  if (policy.in_cluster) division.parts = kClusterBlocks;  // Even if the last are empty.
  return division;
}

// By how much a second reading of the rows multiplies the bytes moved. It finds them in the L2 if
// all that are in flight fit there, beside what is written meanwhile.
double Rereading(const Task& task, const Reduction& reduction, const Policy& policy,
                 const Division& division) {
  const bool is_two_launches = policy.splits > 1 && !policy.in_cluster;
  const bool is_one_pass =
      division.batches == 1 || (policy.splits == 1 && reduction.fold == Fold::kCumsum);
  if (!reduction.rewrites || (is_one_pass && !is_two_launches)) return 1;
  const int64_t resident = task.device.processors * int64_t{1024} / (policy.team * division.parts);
  const int64_t rows = is_two_launches ? division.rows : std::min(division.rows, resident + 1);
  const int64_t bytes = rows * Product(reduction.inner) * reduction.input.element_bytes();
  return 3 * bytes < task.device.cache_bytes ? 1.08 : 1.5;
}

struct Estimate {
  Policy policy;
  double time_us;       // Roughly. It only has to put the policies in order.
  bool is_issue_bound;  // Its instructions alone would keep it from the memory's speed.
};

Estimate EstimateOf(const Task& task, const Reduction& reduction, const Policy& policy) {
  constexpr double kBytesPerSmUs = 30e3;
  constexpr double kInstructionsPerSmUs = 170e3;
  const Division division = Divide(reduction, policy);
  const auto sms = static_cast<double>(task.device.processors);
  const auto threads = static_cast<double>(division.rows * division.parts) * policy.team;
  const double busy_sms = std::min(std::ceil(threads / policy.threads()), sms);
  const double rereading = Rereading(task, reduction, policy, division);
  const auto batches = static_cast<double>(division.batches);

  const double joins = std::log2(policy.team) + (policy.in_cluster ? 6 : 0);
  const double rounds = batches * (rereading > 1 ? 2 : 1) + joins / 8;
  const double latency =
      std::max(threads / (sms * 1024), 1.0) * rounds * (0.3 + 0.05 * policy.depth);

  // A thread pays for its start and its joins, and for each place of a batch, filled or not.
  const double per_element =
      reduction.rewrites ? 11 + 1.5 * static_cast<double>(reduction.parameters.size()) : 3;
  const double instructions = (division.even ? 60 : 120) +
                              joins * (StateBytes(task, reduction) + 2) +
                              batches * policy.depth * (12 + division.lanes * per_element);
  const double issuing = threads * instructions / (busy_sms * kInstructionsPerSmUs);

  // Memory comes in sectors: neighbouring threads must read neighbouring bytes.
  const auto element_bytes = static_cast<double>(reduction.input.element_bytes());
  const double together =
      reduction.lanes > 1 ? division.lanes * policy.team : (policy.team == 1 ? 32 : 1);
  const double waste =
      std::max(32 / (together * element_bytes), 1.0) *
      (division.lanes * element_bytes < 8 || division.lanes < reduction.lanes ? 1.3 : 1);
  // A rewrite reads and then writes, so it needs other blocks on its SM to fill its pauses. Big
  // blocks, and threads that hold many elements, leave little room for them.
  const bool is_crowded = policy.depth * division.lanes > 32 || policy.threads() > 512;
  const double crowding = reduction.rewrites && is_crowded ? 1.1 : 1;
  const double least = static_cast<double>(task.least_bytes()) / (busy_sms * kBytesPerSmUs);
  const double streaming = least * waste * rereading * crowding;
  return {policy,
          0.8 * std::max({latency, issuing, streaming}) + 0.2 * (latency + issuing + streaming) +
              (policy.splits > 1 && !policy.in_cluster ? 1.5 : 0),
          issuing > std::max(least, 1.0)};
}

// Whether a block's registers hold its batches, as the numbers that they are computed in.
bool FitsInRegisters(const Task& task, const Reduction& reduction, const Policy& policy) {
  const int words = Bits(task.math().value_or(Element::kF32)) / 32;
  const int elements = policy.depth * (policy.vector_bytes > 1 ? reduction.lanes : 1);
  const int besides = reduction.rewrites || words > 1 ? 44 : 24;
  return (besides + elements) * words * policy.threads() <= 64 << 10;
}

// One launch of FoldRows.
void AppendRows(Recipe& recipe, const Task& task, const Reduction& reduction,
                const Variant& variant, const char* stage, const Policy& policy,
                const Division& division, int64_t teams) {
  const int state_bytes = StateBytes(task, reduction);
  KernelBuilder kernel(task, CudaReduceFamily(), variant);
  if (!reduction.rewrites || task.math() == Element::kF64) kernel.AllowRegisters(128);
  if (policy.in_cluster) kernel.FormClusters(kClusterBlocks);
  const std::string arguments = ArgumentsSource(kernel, task, reduction, division, teams);
  const std::string shared = kernel.Shared("joining", Type::Scalar(Element::kI32),
                                           policy.threads() / 32 * policy.depth * state_bytes / 4);
  const std::string constants = absl::Substitute(
      "$0, Stage::$1, Teams<$2, $3, $4, $5, $6>, $7", FoldSource(reduction), stage, division.lanes,
      policy.depth, policy.team, policy.threads(), Spell(division.even), state_bytes);
  kernel.AppendTo(recipe, CeilDiv(teams, policy.threads() / policy.team), policy.threads(),
                  absl::Substitute("FoldRows<$0>(\n      $1, $2)", constants, arguments, shared));
}

// The second launch of a split reduction.
void AppendJoin(Recipe& recipe, const Task& task, const Reduction& reduction,
                const Variant& variant, const Policy& policy, Division division) {
  if (reduction.rewrites) {
    AppendRows(recipe, task, reduction, variant, "kJoin", policy, division,
               division.rows * division.parts);
  } else if (policy.team == 1) {
    AppendJoinAbreast(recipe, task, reduction, variant, division, policy.splits);
  } else {
    division.lanes = 1;
    division.even = true;
    const Policy joining{1, 1, policy.splits > 128 ? 256 : 32, 1};
    AppendRows(recipe, task, reduction, variant, "kJoin", joining, division, division.rows);
  }
}

class ReduceKernels final : public Family {
 public:
  ReduceKernels() : Family("reduce", SourcesOf({"kernels/fold/cuda/reduce.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Reduction& reduction = task.form<Reduction>();
    if (reduction.length_class > 0) {
      Policy fixed = kFixed[reduction.length_class - 1];
      if (task.call.problem.contract.workspace_bytes < Contract().workspace_bytes) fixed.splits = 1;
      // Vectors begin where a row's alignment lets them.
      if (task.call.is_batch_invariant()) fixed.vector_bytes = 1;
      return {WithLaunchModes(task, {{.variant = VariantOf(fixed), .plain = true}})};
    }

    std::vector<Estimate> ranked;
    const auto rank = [&](const auto& policies) {
      for (const Policy& p : policies) ranked.push_back(EstimateOf(task, reduction, p));
    };
    rank(kPolicies);
    rank(kPlain);
    if (CanCluster(task, reduction)) rank(kClustered);
    std::ranges::stable_sort(ranked, {}, [&](const Estimate& one) {
      return std::pair(!FitsInRegisters(task, reduction, one.policy), one.time_us);
    });
    const int64_t length = Product(reduction.inner);
    std::vector<Offer> offers;
    for (const auto& [policy, time_us, is_issue_bound] : ranked) {
      Offer& added = offers.emplace_back(Offer{.variant = VariantOf(policy)});
      if (offers.size() == 1) added.prior = Prior::kFavourite;
      const bool has_a_better = offers.size() > 1 || reduction.column_lanes > 0;
      if (time_us > kFarBehind * ranked[0].time_us || (is_issue_bound && has_a_better))
        added.prior = Prior::kOutsider;
      added.plain = policy == kPlain[length <= 512 ? 0 : (length <= 32768 ? 1 : 2)];
      if (offers.size() > kRaced) added.pruned = "its teams do not fit the rows' length and number";
    }
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Reduction& reduction = task.form<Reduction>();
    const Policy policy{variant.Get("v"), variant.Get("u"), variant.Get("g"), variant.Get("s"),
                        variant.Get("c") != 0};
    const Division division = Divide(reduction, policy);
    const int64_t teams = division.rows * division.parts;
    const char* const split = policy.in_cluster ? "kCluster" : "kParts";
    Recipe recipe;
    AppendRows(recipe, task, reduction, variant, policy.splits > 1 ? split : "kWhole", policy,
               division, teams);
    if (policy.splits == 1) return recipe;
    recipe.workspace_bytes = teams * StateBytes(task, reduction);
    if (!policy.in_cluster) AppendJoin(recipe, task, reduction, variant, policy, division);
    return recipe;
  }

 private:
  // A grid must hold all the rows' clusters.
  static bool CanCluster(const Task& task, const Reduction& reduction) {
    return SmNumber(task.device.arch) >= 90 && reduction.lanes > 1 &&
           Product(RoundedUp(reduction.outer)) <= int64_t{1} << 26;
  }

  Variant VariantOf(const Policy& p) const {
    Variant variant{name(),
                    {{"v", p.vector_bytes}, {"u", p.depth}, {"g", p.team}, {"s", p.splits}}};
    if (p.in_cluster) variant.parameters.emplace_back("c", 1);
    return variant;
  }
};

}  // namespace

const Family& CudaReduceFamily() {
  static const ReduceKernels family;
  return family;
}

}  // namespace skud
