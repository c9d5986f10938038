#include <algorithm>
#include <cstdlib>

#include "core/base/arithmetic.h"
#include "kernels/map/layout.h"

namespace skud {
namespace {

Expected ValueOf(const Call& call) {
  return {Encode(call.element, call.attributes.value).value_or(ElementBits{})};
}

int64_t DiagonalOf(const Dims& at) { return at.back() - at[at.size() - 2]; }

}  // namespace

Expected PadReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const Dims& pairs = call.attributes.amounts;
  Dims from = at;
  for (size_t pair = 0; 2 * pair < pairs.size(); ++pair) {
    const size_t d = at.size() - 1 - pair;
    const int64_t last = call.view(0).shape[d] - 1;
    const int64_t i = at[d] - pairs[2 * pair];
    switch (call.extra_as<PadMode>()) {
      case PadMode::kConstant:
        if (i < 0 || i > last) return ValueOf(call);
        from[d] = i;
        break;
      case PadMode::kReflect:
        from[d] = last - std::abs(last - std::abs(i));
        break;
      case PadMode::kReplicate:
        from[d] = std::clamp<int64_t>(i, 0, last);
        break;
      case PadMode::kCircular: {
        const int64_t first_kept = std::max<int64_t>(-pairs[2 * pair], 0);
        const int64_t last_kept = last + std::min<int64_t>(pairs[2 * pair + 1], 0);
        from[d] = first_kept + FloorMod(i - first_kept, last_kept - first_kept + 1);
      }
    }
  }
  return {read(0, from)};
}

Expected ConcatReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const int dim = call.attributes.dim;
  Dims from = at;
  int operand = 0;
  while (from[dim] >= call.view(operand).shape[dim]) from[dim] -= call.view(operand++).shape[dim];
  return {read(operand, from)};
}

Expected PermuteReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  Dims from(at.size());
  for (size_t d = 0; d < at.size(); ++d) from[call.attributes.dims[d]] = at[d];
  return {read(0, from)};
}

Expected RepeatReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const Dims& shape = call.view(0).shape;
  Dims from(at.end() - std::ssize(shape), at.end());
  for (size_t d = 0; d < from.size(); ++d) from[d] %= shape[d];
  return {read(0, from)};
}

Expected FlipReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  Dims from = at;
  for (const int64_t d : call.attributes.dims) from[d] = call.view(0).shape[d] - 1 - at[d];
  return {read(0, from)};
}

Expected RollReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const Dims& shape = call.view(0).shape;
  const Dims& shifts = call.attributes.amounts;
  const auto back = [](int64_t i, int64_t shift, int64_t n) { return FloorMod(i - shift % n, n); };
  if (call.attributes.dims.empty()) {
    const int64_t flat = call.view(1).PositionOf(at);
    return {read(0, Unravel(back(flat, shifts[0], Product(shape)), shape))};
  }
  Dims from = at;
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t d = call.attributes.dims[i];
    from[d] = back(from[d], shifts[i], shape[d]);
  }
  return {read(0, from)};
}

Expected MeshgridReference(const Call& call, int slot, const Dims& at, const ReadElement& read) {
  const int operand = slot - call.operand_count();
  return {read(operand, {at[call.attributes.dims[operand]]})};
}

Expected FillReference(const Call& call, int /*slot*/, const Dims& /*at*/,
                       const ReadElement& /*read*/) {
  return ValueOf(call);
}

Expected WriteSliceReference(const Call& call, int /*slot*/, const Dims& at,
                             const ReadElement& read) {
  Dims from = at;
  for (size_t d = 0; d < at.size(); ++d) {
    from[d] -= call.attributes.amounts[d];
    if (from[d] < 0 || from[d] >= call.view(1).shape[d]) return {read(0, at)};
  }
  return {read(1, from)};
}

Expected ContiguizeReference(const Call& /*call*/, int /*slot*/, const Dims& at,
                             const ReadElement& read) {
  return {read(0, at)};
}

Expected TriuReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return {DiagonalOf(at) >= call.extra_as<int64_t>() ? read(0, at) : ElementBits{}};
}

Expected TrilReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  return {DiagonalOf(at) <= call.extra_as<int64_t>() ? read(0, at) : ElementBits{}};
}

}  // namespace skud
