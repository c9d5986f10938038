#include "kernels/gemm/cuda/staging.h"

#include <algorithm>
#include <array>

#include "core/base/arithmetic.h"
#include "kernels/gemm/gemm.h"
#include "kernels/map/structure.h"
#include "kernels/op/op.h"

namespace skud {
namespace {

// A panel of the output goes through this much workspace, which an L2 can mostly hold.
constexpr int64_t kPanelBytes = 24 << 20;
constexpr int64_t kPanelColumns = 256;  // Its width is a multiple of the widest tile.

// Bounds the steps of a plan. Past it, panels grow until the contract's workspace refuses them.
constexpr int64_t kMaxPanels = 64;

// The GEMM of `count` of the output's columns.
Gemm Columns(Gemm gemm, int64_t first, int64_t count) {
  gemm.n = count;
  gemm.b.origin += first * gemm.b.strides[2];
  gemm.output.origin += first;
  gemm.first_column += first;
  if (gemm.bias) gemm.bias->origin += first * gemm.bias->strides[0];
  return gemm;
}

class Stager {
 public:
  Stager(int slot, int64_t reserved_bytes) : slot_(slot) {
    staging_.workspace_bytes = reserved_bytes;
  }

  // Makes A and B aligned, with zeros to fill K out to whole vectors.
  void AlignOperands(Gemm& gemm, int64_t lanes) {
    const int64_t padded = RoundUp(gemm.k, lanes);
    if (padded != gemm.k || !FormOfA(gemm).aligned)
      gemm.a = Packed(gemm.a, gemm.batch, gemm.m, gemm.k, padded);
    if (padded != gemm.k || !FormOfB(gemm).aligned) {
      std::swap(gemm.b.strides[1], gemm.b.strides[2]);
      gemm.b = Packed(gemm.b, gemm.batch, gemm.n, gemm.k, padded);
      std::swap(gemm.b.strides[1], gemm.b.strides[2]);
    }
    gemm.k = padded;
  }

  // The product goes to `target`, which may be the output itself.
  void AddPanel(const Gemm& gemm, const Access& target, Finishing finishing) {
    Staging::Panel& panel = staging_.panels.emplace_back(Staging::Panel{gemm});
    panel.product.output = target;
    if (finishing != Finishing::kLibrary) {
      panel.product.bias.reset();
      panel.product.epilogue = Epilogue::kIdentity;
    }
    if (finishing == Finishing::kChain) {
      panel.finished = gemm;
      return;
    }
    Map map{.extents = {gemm.batch, gemm.m, gemm.n},
            .output = gemm.output,
            .inputs = {target},
            .scalar_element = target.element};
    if (gemm.bias && finishing == Finishing::kMap) {
      static constexpr std::array kFunctions{Function::kAdd, Function::kBiasRelu,
                                             Function::kBiasGelu, Function::kBiasSilu};
      map.function =
          kFunctions[static_cast<int>(gemm.epilogue) - static_cast<int>(Epilogue::kBias)];
      map.scalar_element = MathElement(target.element);
      map.inputs.emplace_back(*gemm.bias).strides = {0, 0, gemm.bias->strides[0]};
    }
    if (map.function != Function::kCopy || target.slot != gemm.output.slot) panel.after = {map};
  }

  Access Reserve(Element element, const Dims& extents) {
    const int64_t start = RoundUp(staging_.workspace_bytes, 256);
    staging_.workspace_bytes = start + Product(extents) * (Bits(element) / 8);
    Access access{.slot = slot_,
                  .element = element,
                  .strides = RowMajorStrides(extents),
                  .storage_bytes = staging_.workspace_bytes};
    access.origin = start / access.element_bytes();
    if (extents[0] == 1) access.strides[0] = 0;
    return access;
  }

  Staging& staging() { return staging_; }

 private:
  // A row-major copy, whose rows of `length` are padded with zeros.
  Access Packed(const Access& matrix, int64_t batch, int64_t rows, int64_t length, int64_t padded) {
    const Dims extents{matrix.strides[0] == 0 ? 1 : batch, rows, padded};
    const Access copy = Reserve(matrix.element, extents);
    staging_.before.push_back(
        {.reader = Reader::kRemap,
         .extents = extents,
         .output = copy,
         .inputs = {matrix},
         .scalar_element = matrix.element,
         .axes = {{}, {}, {padded == length ? Edge::kNone : Edge::kConstant, 0, length}}});
    return copy;
  }

  int slot_;
  Staging staging_;
};

}  // namespace

Staging Stage(const Gemm& gemm, bool align, Finishing finishing, int workspace_slot,
              int64_t reserved_bytes) {
  Stager stager(workspace_slot, reserved_bytes);
  const int64_t lanes = kVectorBytes / gemm.a.element_bytes();
  const int64_t whole = align ? gemm.n / lanes * lanes : gemm.n;
  if (whole < gemm.n) stager.staging().tail = Columns(gemm, whole, gemm.n - whole);
  if (whole == 0) return stager.staging();

  Gemm body = Columns(gemm, 0, whole);
  if (align) stager.AlignOperands(body, lanes);
  const Access like{.element = finishing == Finishing::kChain ? MathElement(gemm.a.element)
                                                              : gemm.a.element};
  if (whole == gemm.n && like.element == gemm.a.element) {
    stager.AddPanel(body, body.output, finishing);
    return stager.staging();
  }
  const int64_t fitting =
      kPanelBytes / (gemm.batch * gemm.m * like.element_bytes()) / kPanelColumns * kPanelColumns;
  const int64_t width =
      std::min(whole, std::max(fitting, RoundUp(CeilDiv(whole, kMaxPanels), kPanelColumns)));
  const Access target = stager.Reserve(like.element, {gemm.batch, gemm.m, width});
  for (int64_t first = 0; first < whole; first += width)
    stager.AddPanel(Columns(body, first, std::min(width, whole - first)), target, finishing);
  return stager.staging();
}

}  // namespace skud
