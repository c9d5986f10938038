#include "kernels/common/cuda/tensor_core.h"

#include <algorithm>
#include <memory>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "core/problem/names.h"

namespace skud {
namespace {

// By Little's law: an H200's SM moves 36 bytes a nanosecond, and a load takes some 600.
constexpr int64_t kBytesInFlightPerSm = 20 << 10;
constexpr int64_t kLeastBytesToSearch = 1 << 20;

Type PieceType() { return Type::Vector(Type::Scalar(Element::kU32), 4); }
Type BarrierType() { return Type::Opaque(OpaqueKind::kBarrier); }

int64_t StagesBytes(const SharedMemory& shared, const Variant& variant) {
  return std::max(variant.Get("d") * shared.stage_bytes + shared.more_bytes, shared.least_bytes);
}

}  // namespace

bool HasTensorCores(const Task& task) {
  return SmNumber(task.device.arch) >= 80 &&
         (task.call.element == Element::kF16 || task.call.element == Element::kBf16);
}

int64_t SharedMemory::BytesFor(const Variant& variant) const {
  return StagesBytes(*this, variant) + int64_t{2} * variant.Get("d") * BarrierType().size_bytes();
}

std::string DeclareCore(KernelBuilder& kernel, const Task& task, const Variant& variant,
                        const SharedMemory& shared, bool is_asynchronous) {
  const auto fragment = [&](MatrixRole role, Element element) {
    const MatrixLayout layout =
        role == MatrixRole::kB ? MatrixLayout::kColumnMajor : MatrixLayout::kRowMajor;
    return kernel.Resource(Type::Matrix({role, 16, 8, 16, element, layout}));
  };
  const int64_t piece_bytes = PieceType().size_bytes();
  const int threads = 32 * variant.Get("w");
  kernel.Define(
      absl::Substitute("struct Core {\n  using Element = $0;\n  using Left = $1;\n  using Right = "
                       "$2;\n  using Sums = $3;\n"
                       "  using Stages = $4<$5, $6, $7>;\n  static constexpr int kThreads = $7;\n"
                       "  static constexpr int kAllStagePieces = $5 * $6;\n};\n",
                       Spell(task.call.element), fragment(MatrixRole::kA, task.call.element),
                       fragment(MatrixRole::kB, task.call.element),
                       fragment(MatrixRole::kAccumulator, Element::kF32),
                       kernel.Resource(Type::Semantic(SemanticKind::kPipeline)), variant.Get("d"),
                       shared.stage_bytes / piece_bytes, threads));
  const std::string stages = kernel.Shared(
      "stages", PieceType(), static_cast<int>(CeilDiv(StagesBytes(shared, variant), piece_bytes)));
  if (variant.Get("b") == 0 || !is_asynchronous) return stages + ", nullptr";
  return absl::StrCat(stages, ", ", kernel.Shared("barriers", BarrierType(), 2 * variant.Get("d")));
}

bool KeepsMemoryBusy(const Task& task, const Variant& variant, const SharedMemory& shared,
                     int64_t blocks) {
  const int64_t resident = std::min(CeilDiv(blocks, task.device.processors),
                                    2 * kMostSharedBytes / shared.BytesFor(variant));
  return 2 * blocks >= task.device.processors &&
         resident * (variant.Get("d") - 1) * shared.stage_bytes >= kBytesInFlightPerSm;
}

VariantSpace TensorCoreSpace::For(const Task& task) && {
  std::vector<Offer> distinct;
  for (Offer& offer : seeds) {
    const auto same = std::ranges::find(distinct, offer.variant, &Offer::variant);
    if (same != distinct.end()) {
      same->plain |= offer.plain;
    } else if (is_legal(offer.variant)) {
      distinct.push_back(std::move(offer));
    }
  }
  VariantSpace space{WithLaunchModes(task, std::move(distinct))};
  if (space.seeds.empty()) return {};
  const Variant& usual = space.seeds.front().variant;
  if (usual.parameters.size() > values.size()) values.push_back({"pdl", {0, 1}});
  const auto grid = std::make_shared<Space>(Space{usual.family});
  for (const auto& [name, all] : values) {
    const auto place = static_cast<uint16_t>(std::ranges::find(all, usual.Get(name)) - all.begin());
    grid->parameters.push_back({name, {all.begin(), all.end()}, {}, place});
  }
  space.is_legal = [grid, test = is_legal](const Variant& variant) {
    return grid->Find(variant) && test(variant);
  };
  if (task.least_bytes() < kLeastBytesToSearch) return space;
  space.grid = *grid;
  space.grid->restrictions.push_back(
      {values.size(),
       [grid, mode = usual.Get("pdl"), is_legal = std::move(is_legal),
        could_win = std::move(could_win)](const Point& point) {
         const Variant variant = grid->VariantAt(point);
         return variant.Get("pdl") == mode && is_legal(variant) && could_win(variant);
       },
       "it could win"});
  return space;
}

}  // namespace skud
