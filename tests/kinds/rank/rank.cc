#include "tests/kinds/rank/rank.h"

#include "core/base/status.h"
#include "kernels/op/attribute_reader.h"

namespace skud {
namespace {

absl::Status CheckRank(AttributeReader& /*reader*/, Call& call) {
  if (call.view(0).rank() != 2) return Invalid("x has rank ", call.view(0).rank(), ", not 2");
  call.terms = call.view(0).shape[1];
  return AddOutput(call, call.view(0).shape, Element::kI32);
}

Expected RankReference(const Call& call, int /*slot*/, const Dims& at, const ReadElement& read) {
  const Number own = Decode(call.element, read(0, at));
  int64_t smaller = 0;
  for (int64_t j = 0; j < call.terms; ++j)
    smaller += Decode(call.element, read(0, {at[0], j})) < own ? 1 : 0;
  return {Wrapped(Element::kI32, smaller)};
}

class RankComputation final : public ComputationOf<Ranking> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (!device.has_host_kernels()) return {};
    return {&CpuCountFamily()};
  }
};

Lowered LowerRank(const Call& call) {
  const Dims& shape = call.view(0).shape;
  const Ranking ranking{shape[0], shape[1], ElementAccess(call, 0), ElementAccess(call, 1)};
  return std::make_shared<RankComputation>(
      ranking,
      Computation::Summary{
          .structure = "rank",
          .key_extents = RoundedUp(shape),
          .math = Element::kF32,
          .least_bytes = DistinctBytes(ranking.input, shape) + ranking.output.storage_bytes,
          .work = CountOf({ranking.rows, ranking.length, ranking.length})});
}

}  // namespace

std::vector<Op> RankOps() {
  constexpr ElementSet kF32{"f32", [](Element element) { return element == Element::kF32; }};
  return {{"rank",
           Category::kScan,
           200,
           {{{"x"}}},
           kF32,
           "For each element, how many in its row are smaller.",
           CheckRank,
           RankReference,
           LowerRank}};
}

}  // namespace skud
