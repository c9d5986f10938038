#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/chain/families.h"
#include "kernels/chain/source.h"
#include "kernels/fold/cuda/launch.h"

namespace skud {

namespace {

using Role = Chain::Tensor::Role;

constexpr int kBlockThreads = 256;
constexpr int kStateBytes = 8;
constexpr size_t kRaced = 7;
constexpr double kFarBehind =
    1.04;  // One whose estimate is this many times the best is an outsider.

struct Policy {
  int vector_bytes;
  int depth;
  int team;
  int splits = 1;

  int threads() const { return std::max(team, kBlockThreads); }
  friend bool operator==(const Policy&, const Policy&) = default;
};

std::vector<Policy> PoliciesFor(const Chain& chain) {
  std::vector<Policy> policies{{1, 4, 1}, {1, 4, 32}, {1, 4, 256}};
  for (const int team : {256, 128, 64, 32, 16, 4, 1, 512, 1024}) {
    for (const int depth : {1, 2, 3, 4}) {
      // With no fold to join, teams of a warp and more differ little.
      if (team <= 32 || team == kBlockThreads || chain.folds() > 0)
        policies.push_back({16, depth, team});
    }
  }
  if (chain.folds() == 0) return policies;
  for (const int splits : {4, 16, 128, 1024}) policies.push_back({16, 2, 256, splits});
  for (const int splits : {8, 64}) policies.push_back({1, 4, 1, splits});
  return policies;
}

// These two follow from the key alone. The first reads single elements; the second is the one order
// of summation that bit_stable allows.
Policy PlainFor(const Chain& chain) {
  return {1, 4, chain.length <= 16 || chain.runs_abreast ? 1 : (chain.length <= 4096 ? 32 : 256)};
}

Policy FixedFor(const Task& task, const Chain& chain) {
  if (chain.runs_abreast) return {1, 4, 1};
  // Vectors begin where a row's alignment lets them.
  const int bytes = chain.is_invariant ? 1 : 16;
  if (chain.length <= 16384) return {bytes, 2, chain.length <= 256 ? 16 : 256};
  return {bytes, 2, 256,
          task.call.problem.contract.workspace_bytes < Contract().workspace_bytes ? 1 : 16};
}

// With no fold, each batch is a part.
Division Divide(const Chain& chain, const Policy& policy) {
  return {chain.outer,
          {chain.length},
          chain.even,
          policy.vector_bytes > 1 ? chain.lanes : 1,
          int64_t{policy.depth} * policy.team,
          chain.folds() > 0 ? policy.splits : std::numeric_limits<int>::max()};
}

// What a chain costs for each element, and for each row in each thread.
struct Demands {
  explicit Demands(const Chain& chain) {
    for (const Chain::Operation& operation : chain.operations) {
      const bool is_each = operation.varies || operation.kind == Chain::Operation::Kind::kFold;
      (is_each ? instructions : row_instructions) +=
          Chain::CostOf(operation) * Bits(operation.type) / 32.0;
    }
    for (const Chain::Tensor& tensor : chain.tensors) {
      const auto bytes = static_cast<double>(tensor.access.element_bytes());
      if (tensor.role == Role::kCoordinate || tensor.step == 0) continue;
      ++tensors;
      if (tensor.is_written()) continue;
      held_bytes += bytes;
      if (!tensor.is_shared) streamed_bytes += bytes;
    }
    // What a later pass would otherwise compute again.
    for (const int value : ChainPasses(chain, /*keeps=*/true).kept)
      held_bytes += Bits(chain.operations[value].type) / 8.0;
  }

  double instructions = 1;
  double row_instructions = 0;
  double tensors = 0;
  double held_bytes = 0;
  double streamed_bytes = 0;
};

double RegistersOf(const Demands& demands, const Policy& policy, const Division& division) {
  return 36 + 2 * demands.tensors + policy.depth * (2 + division.lanes * demands.held_bytes / 4);
}

// In microseconds, roughly. It only has to put the policies in order.
double Estimate(const Task& task, const Chain& chain, const Demands& demands,
                const Policy& policy) {
  constexpr double kBytesPerSmUs = 30e3;
  constexpr double kInstructionsPerSmUs = 170e3;
  constexpr double kRegistersPerSm = 64 << 10;
  const Division division = Divide(chain, policy);
  const double registers = RegistersOf(demands, policy, division);
  const double blocks_per_sm =
      std::floor(std::min(kRegistersPerSm / registers, 2048.0) / policy.threads());
  const auto sms = static_cast<double>(task.device.processors);
  const double threads = static_cast<double>(division.rows * division.parts) * policy.team;
  const double busy_sms = std::min(std::ceil(threads / policy.threads()), sms);
  const double passes = chain.passes() - (chain.writes_in_last_pass() ? 0 : 1);
  const double readings = division.batches > 1 || policy.splits > 1 ? std::max(passes, 1.0) : 1;
  const auto batches = static_cast<double>(division.batches);

  const double joins = chain.folds() * (std::log2(policy.team) + (policy.team > 32 ? 4 : 0));
  const double resident = std::max(blocks_per_sm, 1.0) * policy.threads();
  const double latency = std::max(threads / (sms * resident), 1.0) *
                         (batches * readings + joins / 16) * (0.5 + 0.02 * policy.depth);
  const double per_chunk = readings * (4 + 4 * demands.tensors) +
                           division.lanes * demands.instructions * (1 + (readings - 1) / 4);
  const double instructions = (division.even ? 40 : 100) + 5 * demands.tensors +
                              demands.row_instructions + 2 * joins +
                              batches * policy.depth * per_chunk;
  const double issuing = threads * instructions / (busy_sms * kInstructionsPerSmUs);

  // Memory comes in sectors: neighbouring threads must read neighbouring bytes.
  const double side_by_side =
      chain.runs_abreast ? (policy.team == 1 ? 32 : 1) : division.lanes * policy.team;
  const double waste = std::max(16 / side_by_side, 1.0) * (division.lanes < chain.lanes ? 1.3 : 1) *
                       (side_by_side < 64 && !chain.runs_abreast ? 1.05 : 1);
  const double rereading = 1 + (readings - 1) * (policy.splits > 1 ? 0.5 : 0.15);
  // A lone block on an SM has nothing to fill its pauses.
  const double crowding =
      blocks_per_sm < 1 ? 3 : (blocks_per_sm < 2 && chain.folds() > 0 ? 1.1 : 1);
  const double streaming = static_cast<double>(task.least_bytes()) * waste * rereading * crowding /
                           (busy_sms * kBytesPerSmUs);
  return 0.8 * std::max({latency, issuing, streaming}) + 0.2 * (latency + issuing + streaming) +
         (policy.splits > 1 ? 1.5 * (chain.passes() - 1) : 0);
}

// A chain runs as a map or as a fold of rows, and takes the reduce family's parameters.
class ChainKernels final : public Family {
 public:
  explicit ChainKernels(bool folds)
      : Family(folds ? "reduce" : "map", SourcesOf({"kernels/chain/cuda/chain.cuh"})),
        folds_(folds) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Chain& chain = task.form<Chain>();
    if (task.call.is_bit_stable() && chain.has_float_sums())
      return {
          WithLaunchModes(task, {{.variant = VariantOf(FixedFor(task, chain)), .plain = true}})};
    const Demands demands(chain);
    std::vector<std::pair<double, Policy>> ranked;
    for (const Policy& policy : PoliciesFor(chain))
      ranked.emplace_back(Estimate(task, chain, demands, policy), policy);
    std::ranges::stable_sort(ranked, {}, &std::pair<double, Policy>::first);
    std::vector<Offer> offers;
    for (const auto& [time_us, policy] : ranked) {
      Offer& offer = offers.emplace_back(
          Offer{.variant = VariantOf(policy), .plain = policy == PlainFor(chain)});
      if (offers.size() == 1) offer.prior = Prior::kFavourite;
      if (time_us > kFarBehind * ranked[0].first) offer.prior = Prior::kOutsider;
      if (offers.size() > kRaced) offer.pruned = "its teams do not fit the rows' length and number";
    }
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Chain& chain = task.form<Chain>();
    const Policy policy{variant.Get("v"), variant.Get("u"), variant.Get("g"),
                        std::max(variant.Get("s"), 1)};
    const Division division = Divide(chain, policy);
    const bool is_split = folds_ && division.parts > 1;
    const std::string source = ChainSource(chain, {chain, /*keeps=*/false}, /*is_for_gpu=*/true);
    Recipe recipe{.workspace_bytes =
                      is_split ? division.rows * division.parts * chain.folds() * kStateBytes : 0};
    for (int pass = is_split ? 0 : -1; pass < (is_split ? chain.passes() : 0); ++pass) {
      const bool only_finishes = pass + 1 == chain.passes() && !chain.writes_in_last_pass();
      const int64_t parts = only_finishes ? 1 : division.parts;
      KernelBuilder kernel(task, *this, variant);
      kernel.Define(source);
      kernel.AllowRegisters(
          static_cast<int>(std::min(2 * RegistersOf(Demands(chain), policy, division), 255.0)));
      const std::string arguments =
          ArgumentsSource(kernel, task, chain, division, policy, parts, pass);
      const std::string shared =
          kernel.Shared("joining", Type::Scalar(Element::kI64), policy.threads() / 32);
      const std::string body = absl::Substitute(
          "RunChain<Chain, Teams<$0, $1, $2, $3, $4>, $5>(\n      $6, $7)", division.lanes,
          policy.depth, policy.team, policy.threads(), Spell(division.even),
          Spell(division.batches == 1 && policy.splits == 1), arguments, shared);
      kernel.AppendTo(recipe, CeilDiv(division.rows * parts, policy.threads() / policy.team),
                      policy.threads(), body);
    }
    return recipe;
  }

 private:
  Variant VariantOf(const Policy& p) const {
    Variant variant{name(), {{"v", p.vector_bytes}, {"u", p.depth}, {"g", p.team}}};
    if (folds_) variant.parameters.emplace_back("s", p.splits);
    return variant;
  }

  // For a launch that has `parts` teams a row.
  static std::string ArgumentsSource(KernelBuilder& kernel, const Task& task, const Chain& chain,
                                     const Division& division, const Policy& policy, int64_t parts,
                                     int pass) {
    const auto outer = static_cast<int>(chain.outer.size());
    const auto tensors = static_cast<int>(chain.tensors.size());
    std::vector<Word> strides;
    Dims steps;
    for (const Chain::Tensor& tensor : chain.tensors) {
      for (int d = 0; d < outer; ++d) strides.push_back({tensor.access.strides[d]});
      steps.push_back(tensor.access.strides.back());
    }
    DeclareChainArguments(kernel, chain);
    const std::vector<std::string> fields{
        kernel.Pointer("states", {.slot = task.workspace_slot()}),
        kernel.Divisors("outer", chain.outer),
        kernel.Add("strides", Type::Array(Type::Array(kernel.index(), outer), tensors), strides),
        kernel.Indices("steps", steps),
        "{" + kernel.Divisors("inner", division.inner),
        kernel.Indices("inner_strides", {1}),
        kernel.Index("width", chain.length),
        kernel.Index("chunks", chain.length / division.lanes),
        kernel.Index("part_chunks", division.part_chunks),
        kernel.Index("parts", division.parts) + "}",
        kernel.Divisor("neighbours", policy.team == 1 ? division.rows : parts),
        kernel.Index("teams", division.rows * parts),
        kernel.Add("pass", Type::Scalar(Element::kI32), {{pass}})};
    return absl::Substitute(
        "ChainArguments<$0, $1, $2, $3>{data, literals, $4}", Spell(kernel.index()), tensors, outer,
        std::max<size_t>(chain.literals.size(), 1), absl::StrJoin(fields, ", "));
  }

  const bool folds_;
};

}  // namespace

const Family& CudaChainFamily(bool folds) {
  static const ChainKernels map(/*folds=*/false);
  static const ChainKernels reduce(/*folds=*/true);
  return folds ? reduce : map;
}

}  // namespace skud
