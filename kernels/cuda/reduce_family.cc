#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/arithmetic.h"
#include "kernels/cuda/families.h"
#include "kernels/cuda/kernel_builder.h"
#include "kernels/lowering/lower.h"

namespace skud {

const SourceSet& ReduceSources();

namespace {

constexpr int kBlockThreads = 256;

struct Policy {
  int vector_bytes;
  int depth;
  int team;
  int splits;

  int threads() const { return std::max(team, kBlockThreads); }
  friend bool operator==(const Policy&, const Policy&) = default;
};

// The plain ones, for short, middling and long rows.
constexpr std::array<Policy, 3> kPlain{{{1, 8, 1, 1}, {1, 8, 32, 1}, {1, 8, 256, 1}}};

// Under bit_stable there is one for each length class.
constexpr std::array<Policy, 3> kFixed{{{16, 2, 16, 1}, {16, 4, 128, 1}, {16, 4, 256, 16}}};

constexpr std::array<Policy, 19> kPolicies{{{16, 4, 1, 1},
                                            {16, 2, 4, 1},
                                            {16, 2, 16, 1},
                                            {16, 4, 32, 1},
                                            {16, 4, 64, 1},
                                            {16, 4, 128, 1},
                                            {16, 2, 256, 1},
                                            {16, 4, 256, 1},
                                            {16, 8, 256, 1},
                                            {16, 1, 512, 1},
                                            {16, 4, 512, 1},
                                            {16, 4, 1024, 1},
                                            {16, 4, 256, 4},
                                            {16, 4, 256, 16},
                                            {16, 4, 256, 32},
                                            {16, 4, 256, 128},
                                            {16, 4, 256, 1024},
                                            {1, 8, 1, 16},
                                            {1, 8, 1, 256}}};

// Racing more than the best few estimates costs more in compiling than it is likely to gain.
constexpr size_t kRaced = 7;

// How a policy divides a reduction.
struct Division {
  Division(const Reduction& reduction, const Policy& policy)
      : lanes(policy.vector_bytes > 1 ? reduction.lanes : 1),
        even(lanes == 1 || reduction.even),
        rows(Product(reduction.outer)),
        inner(reduction.inner) {
    inner.back() = CeilDiv(inner.back() + (even ? 0 : lanes - 1), lanes);
    chunks = Product(inner);
    const int64_t batch = int64_t{policy.depth} * policy.team;
    // The cap keeps the count of teams within a 32-bit index.
    const int64_t most = std::clamp<int64_t>((int64_t{1} << 29) / rows, 1, policy.splits);
    part_chunks = RoundUp(CeilDiv(chunks, most), batch);
    parts = CeilDiv(chunks, part_chunks);
    batches = part_chunks / batch;
  }

  int lanes;
  bool even;
  int64_t rows;
  Dims inner;  // With the last extent in chunks.
  int64_t chunks;
  int64_t part_chunks;
  int64_t parts;
  int64_t batches;
};

// No fewer than the fold's State has; the kernel asserts it.
int StateBytes(const Task& task, const Reduction& reduction) {
  const int math = Bits(task.lowered.math.value_or(Element::kF64)) / 8;
  switch (reduction.fold) {
    case Fold::kArgmax:
    case Fold::kArgmin:
      return 16;
    case Fold::kLayerNorm:
      return 3 * math;
    case Fold::kLogsumexp:
    case Fold::kSoftmax:
    case Fold::kLogSoftmax:
      return 2 * math;
    default:
      return math;
  }
}

// In microseconds, roughly. It only has to put the policies in order.
double Estimate(const Task& task, const Reduction& reduction, const Policy& policy) {
  constexpr double kBytesPerSmUs = 30e3;
  const Division division(reduction, policy);
  const auto sms = static_cast<double>(task.device.processors);
  const auto threads = static_cast<double>(division.rows * division.parts) * policy.team;
  const bool rereads =
      reduction.rewrites &&
      (policy.splits > 1 || (division.batches > 1 && reduction.fold != Fold::kCumsum));
  const double rounds =
      static_cast<double>(division.batches) * (rereads ? 2 : 1) + std::log2(policy.team) / 8;
  const double latency =
      std::max(threads / (sms * 1024), 1.0) * rounds * (0.3 + 0.05 * policy.depth);

  // Memory comes in sectors: neighbouring threads must read neighbouring bytes.
  const auto element_bytes = static_cast<double>(reduction.input.element_bytes());
  const double together =
      reduction.lanes > 1 ? division.lanes * policy.team : (policy.team == 1 ? 32 : 1);
  const double waste = std::max(32 / (together * element_bytes), 1.0) *
                       (division.lanes * element_bytes < 8 ? 1.3 : 1);
  const double busy_sms = std::min(std::ceil(threads / policy.threads()), sms);
  const double streaming = static_cast<double>(LeastBytes(task.lowered)) * waste *
                           (rereads ? 1.3 : 1) / (busy_sms * kBytesPerSmUs);
  return std::max(latency, streaming) + 0.2 * std::min(latency, streaming) +
         (policy.splits > 1 ? 1.5 : 0);
}

// Declares the parameters of one launch, and returns the expression that gathers them.
std::string ArgumentsSource(KernelBuilder& kernel, const Task& task, const Reduction& reduction,
                            const Division& division, int64_t teams) {
  const auto outer = std::ssize(reduction.outer);
  const auto head = [&](const Dims& strides) {
    return Dims(strides.begin(), strides.begin() + outer);
  };
  std::vector<Access> parameters = reduction.parameters;
  parameters.resize(2, reduction.input);  // A fold that has none never reads them.
  const Element math = MathElement(task.call.element);
  const auto eps = static_cast<int64_t>(Encode(math, reduction.eps).value_or(ElementBits{})[0]);
  const std::vector<std::string> fields{
      kernel.Pointer("out", reduction.output),
      kernel.Pointer("in", reduction.input),
      kernel.Pointer("weight", parameters[0]),
      kernel.Pointer("bias", parameters[1]),
      kernel.Pointer("states", {.slot = task.workspace_slot()}),
      kernel.Divisors("outer", reduction.outer),
      kernel.Indices("out_strides", head(reduction.output.strides)),
      kernel.Indices("in_strides", head(reduction.input.strides)),
      kernel.Divisors("inner", division.inner),
      kernel.Indices("inner_strides",
                     {reduction.input.strides.begin() + outer, reduction.input.strides.end()}),
      kernel.Indices("steps", {reduction.output.strides.back(), parameters[0].strides.back(),
                               parameters[1].strides.back()}),
      kernel.Divisor("rows", division.rows),
      kernel.Index("width", reduction.inner.back()),
      kernel.Index("chunks", division.chunks),
      kernel.Index("part_chunks", division.part_chunks),
      kernel.Index("parts", division.parts),
      kernel.Index("teams", teams),
      kernel.Add("count", Type::Scalar(Element::kI64), {{Product(reduction.inner)}}),
      kernel.Add("eps", Type::Scalar(math), {{eps}})};
  return absl::Substitute("ReduceArguments<$0, $1, $2, $3, $4>{$5}", Spell(reduction.input.element),
                          Spell(reduction.output.element), Spell(kernel.index()), outer,
                          reduction.inner.size(), absl::StrJoin(fields, ", "));
}

std::string FoldSource(const Reduction& reduction) {
  return absl::StrCat(Name(reduction.fold), "Fold<", Spell(reduction.input.element), ">");
}

// One launch of FoldRows.
void AppendRows(Recipe& recipe, const Task& task, const Reduction& reduction,
                const Variant& variant, const char* stage, const Policy& policy,
                const Division& division, int64_t teams) {
  const int state_bytes = StateBytes(task, reduction);
  KernelBuilder kernel(task, ReduceFamily(), variant);
  const std::string arguments = ArgumentsSource(kernel, task, reduction, division, teams);
  const std::string shared = kernel.Shared("joining", Type::Scalar(Element::kI32),
                                           policy.threads() / 32 * policy.depth * state_bytes / 4);
  const std::string constants = absl::Substitute(
      "$0, Stage::$1, $2, $3, $4, $5, $6, $7", FoldSource(reduction), stage, division.lanes,
      policy.depth, policy.team, policy.threads(), Spell(division.even), state_bytes);
  kernel.AppendTo(recipe, CeilDiv(teams, policy.threads() / policy.team), policy.threads(),
                  absl::Substitute("FoldRows<$0>(\n      $1, $2)", constants, arguments, shared));
}

// The second launch of a split reduction, in which a warp joins each row's parts.
void AppendJoin(Recipe& recipe, const Task& task, const Reduction& reduction,
                const Variant& variant, Division division) {
  division.lanes = 1;
  division.even = true;
  AppendRows(recipe, task, reduction, variant, "kJoin", {1, 1, 32, 1}, division, division.rows);
}

class ReduceKernels final : public Family {
 public:
  const char* name() const override { return "reduce"; }
  const SourceSet& sources() const override { return ReduceSources(); }

  std::vector<Offer> Offers(const Task& task) const override {
    if (!task.device.is_gpu() || !task.lowered.reduction) return {};
    const Reduction& reduction = *task.lowered.reduction;
    const auto offer = [&](const Policy& p) {
      return Offer{
          .variant = {name(),
                      {{"v", p.vector_bytes}, {"u", p.depth}, {"g", p.team}, {"s", p.splits}}}};
    };
    if (reduction.length_class > 0) {
      Policy fixed = kFixed[reduction.length_class - 1];
      if (task.call.problem.contract.workspace_bytes < Contract().workspace_bytes) fixed.splits = 1;
      Offer only = offer(fixed);
      only.plain = true;
      return WithLaunchModes(task, {only});
    }

    std::vector<Policy> policies(kPolicies.begin(), kPolicies.end());
    policies.insert(policies.end(), kPlain.begin(), kPlain.end());
    std::ranges::stable_sort(
        policies, {}, [&](const Policy& policy) { return Estimate(task, reduction, policy); });
    const int64_t length = Product(reduction.inner);
    std::vector<Offer> offers;
    for (const Policy& policy : policies) {
      Offer& added = offers.emplace_back(offer(policy));
      added.promise = offers.size() == 1 ? Promise::kFavourite : Promise::kGood;
      added.plain = policy == kPlain[length <= 512 ? 0 : (length <= 32768 ? 1 : 2)];
      if (offers.size() > kRaced) added.pruned = "its teams do not fit the rows' length and number";
    }
    return WithLaunchModes(task, std::move(offers));
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Reduction reduction = task.lowered.reduction.value_or(Reduction{});
    const Policy policy{variant.Get("v"), variant.Get("u"), variant.Get("g"), variant.Get("s")};
    const Division division(reduction, policy);
    const int64_t teams = division.rows * division.parts;
    Recipe recipe;
    AppendRows(recipe, task, reduction, variant, policy.splits > 1 ? "kParts" : "kWhole", policy,
               division, teams);
    if (policy.splits == 1) return recipe;
    recipe.workspace_bytes = teams * StateBytes(task, reduction);
    if (reduction.rewrites) {
      AppendRows(recipe, task, reduction, variant, "kJoin", policy, division, teams);
    } else {
      AppendJoin(recipe, task, reduction, variant, division);
    }
    return recipe;
  }
};

class ColumnsKernels final : public Family {
 public:
  const char* name() const override { return "columns"; }
  const SourceSet& sources() const override { return ReduceSources(); }

  std::vector<Offer> Offers(const Task& task) const override {
    const std::optional<Reduction>& reduction = task.lowered.reduction;
    if (!task.device.is_gpu() || !reduction || reduction->column_lanes == 0 ||
        reduction->length_class > 0)
      return {};
    const int64_t threads = Product(reduction->outer) / reduction->column_lanes;
    std::vector<Offer> offers;
    bool has_favourite = false;
    for (const int splits : {1, 8, 32, 128, 512}) {
      Offer& offer = offers.emplace_back(Offer{.variant = {name(), {{"u", 8}, {"s", splits}}}});
      const int64_t threads_per_sm = threads * splits / task.device.processors;
      if (splits > 1 && threads_per_sm > 8192)
        offer.pruned = "it has far more parts than the chip can run at once";
      if (threads_per_sm < 256 || has_favourite || Product(reduction->inner) < 64) continue;
      offer.promise = Promise::kFavourite;
      has_favourite = true;
    }
    return WithLaunchModes(task, std::move(offers));
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Reduction reduction = task.lowered.reduction.value_or(Reduction{});
    const Division division(reduction, {1, variant.Get("u"), 1, variant.Get("s")});
    const int64_t teams = division.rows * division.parts;
    constexpr int kThreads = 128;
    Recipe recipe{.workspace_bytes = teams * StateBytes(task, reduction)};
    KernelBuilder kernel(task, *this, variant);
    const std::string body = absl::Substitute(
        "FoldColumns<$0, $1, $2, $3>(\n      $4)", FoldSource(reduction), reduction.column_lanes,
        variant.Get("u"), kThreads, ArgumentsSource(kernel, task, reduction, division, teams));
    kernel.AppendTo(recipe, CeilDiv(teams / reduction.column_lanes, kThreads), kThreads, body,
                    "kernels/cuda/reduce.cuh");
    AppendJoin(recipe, task, reduction, variant, division);
    return recipe;
  }
};

}  // namespace

const Family& ReduceFamily() {
  static const ReduceKernels family;
  return family;
}

const Family& ColumnsFamily() {
  static const ColumnsKernels family;
  return family;
}

}  // namespace skud
