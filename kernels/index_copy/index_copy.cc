#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "kernels/common/plain_family.h"
#include "kernels/map/indexing.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

namespace skud {
namespace {

absl::Status CheckIndexCopy(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(CheckSourceSlices(reader, call));
  return WriteInPlace(call);
}

Expected IndexCopyReference(const Call& call, int /*slot*/, const Dims& at,
                            const ReadElement& read) {
  const Operand& indices = call.view(1);
  const int dim = call.attributes.dim;
  Dims from = at;
  for (from[dim] = indices.elements() - 1; from[dim] >= 0; --from[dim]) {
    if (read.number(1, indices.PositionOf(Dims(indices.rank(), from[dim]))) ==
        static_cast<Number>(at[dim]))
      return {read(2, from)};
  }
  return {read(0, at)};
}

PlainKernel DeclareIndexCopy(const Task& task, KernelParameters& kernel) {
  const Call& call = task.call;
  const int dim = call.attributes.dim;
  const Access dest = WordAccess(call, 0);
  const Access source = WordAccess(call, 2);
  const Access indices = ElementAccess(call, 1);
  int64_t run = 1;
  int64_t units = 1;
  Dims slice;
  for (int d = call.view(0).rank() - 1; d >= 0; --d) {
    const int64_t extent = call.view(0).shape[d];
    if (d == dim) continue;
    if (!task.device.is_gpu() && dest.strides[d] == run && source.strides[d] == run) {
      run *= extent;
    } else {
      slice.insert(slice.end(), {extent, dest.strides[d], source.strides[d]});
      units *= extent;
    }
  }
  slice.resize(3 * kMaxRank);
  kernel.Pointer("dest", dest);
  kernel.Pointer("source", source);
  kernel.Pointer("indices", indices);
  kernel.Indices("slice", slice);
  kernel.Indices("along", {dest.strides[dim], source.strides[dim],
                           indices.strides.empty() ? 0 : indices.strides[0]});
  kernel.Index("run", run);
  kernel.Index("count", call.view(1).elements());
  kernel.Index("limit", call.view(0).shape[dim]);
  return {.function = "CopyToIndices", .units = units, .checks_indices = true};
}

class IndexCopyComputation final : public Computation {
 public:
  using Computation::Computation;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    static const PlainFamilies families("kernels/index_copy/plain.cuh", DeclareIndexCopy);
    return families.On(device);
  }
};

Lowered LowerIndexCopy(const Call& call) {
  const int64_t moved = call.view(2).elements();
  if (moved == 0) return nullptr;
  const int64_t bytes = moved * Bits(call.element) / 8;
  return std::make_shared<IndexCopyComputation>(
      Computation::Summary{.structure = "index_copy",
                           .key_extents = RoundedUp({moved}),
                           .least_bytes = 2 * bytes,
                           .work = static_cast<double>(bytes) / 32,
                           .heeds_invariance = false},
      Computation::Precautions{});
}

}  // namespace

std::vector<Op> IndexCopyOps() {
  using Role = Signature::Role;
  constexpr uint16_t kOwnNumber = 256;  // The crate that numbers the others has no such op.
  return {
      {"index_copy",
       Category::kIndexing,
       kOwnNumber,
       {{{"dest", Role::kInPlace}, {"index", Role::kOwnElement}, {"source"}}, {attribute::Dim()}},
       kBytes,
       "Writes the slices of source to those places of dest along a dim. Of equal indices the last "
       "wins.",
       CheckIndexCopy,
       IndexCopyReference,
       LowerIndexCopy}};
}

}  // namespace skud
