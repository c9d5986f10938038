#include <algorithm>
#include <utility>

#include "core/base/arithmetic.h"
#include "kernels/common/access.h"
#include "kernels/map/computation.h"
#include "kernels/map/layout.h"
#include "kernels/map/simplify.h"

namespace skud {
namespace {

// So that a launch's table of pieces fits among its parameters at any rank.
constexpr size_t kMaxPiecesPerMap = 128;

// A map over the whole of the tensor in `slot`, which reads nothing yet.
Map Writing(const Call& call, int slot) {
  Map map{.extents = call.view(slot).shape, .output = WordAccess(call, slot)};
  map.scalar_element = map.output.element;
  map.scalar = Encode(call.element, call.attributes.value).value_or(ElementBits{});
  return map;
}

// The first operand, copied to the only output at the same coordinates.
Map Copying(const Call& call) {
  Map map = Writing(call, 1);
  map.inputs = {WordAccess(call, 0)};
  return map;
}

Map Filling(const Call& call, int slot) {
  Map map = Writing(call, slot);
  map.function = Function::kFill;
  return map;
}

// The first operand in row-major order, copied to a flat output of `length` words.
Map Unravelling(const Call& call, int64_t length) {
  Map map = Copying(call);
  MergeDims(map);
  map.reader = Reader::kUnravel;
  map.source_extents = std::exchange(map.extents, {length});
  map.output.strides = {1};
  return map;
}

Edge EdgeOf(PadMode mode) {
  switch (mode) {
    case PadMode::kReflect:
      return Edge::kReflect;
    case PadMode::kReplicate:
      return Edge::kReplicate;
    case PadMode::kCircular:
      return Edge::kWrap;
    default:
      return Edge::kConstant;
  }
}

Lowered LowerNibbles(const Call& call) {
  Map map = Unravelling(call, call.view(1).storage_bytes());
  Access& input = map.inputs[0];
  const auto is_even = [](int64_t n) { return n % 2 == 0; };
  if (input.strides.back() == 1 && is_even(map.source_extents.back()) && is_even(input.origin) &&
      std::all_of(input.strides.begin(), input.strides.end() - 1, is_even)) {
    // Every pair is a whole byte of the input, so this is a copy of bytes.
    map.reader = Reader::kAffine;
    map.extents = std::exchange(map.source_extents, {});
    map.extents.back() /= 2;
    map.output.strides = RowMajorStrides(map.extents);
    for (int64_t& stride : input.strides) stride /= 2;
    input.strides.back() = 1;
  } else {
    map.nibbles = true;
    map.first_nibble = static_cast<int>(input.origin % 2);
  }
  input.origin /= 2;
  return LowerToMaps({map});
}

Lowered LowerBand(const Call& call, bool upper) {
  Map map = Copying(call);
  const int64_t rows = map.extents[map.rank() - 2];
  const int64_t columns = map.extents.back();
  const int64_t diagonal = std::clamp(call.extra_as<int64_t>(), -rows, columns);
  map.reader = Reader::kTriangle;
  map.band_low = upper ? diagonal : -rows;
  map.band_high = upper ? columns : diagonal;
  return LowerToMaps({map});
}

}  // namespace

Lowered LowerPad(const Call& call) {
  if (call.view(0).elements() == 0) return LowerToMaps({Filling(call, 1)});
  Map map = Copying(call);
  Access& input = map.inputs[0];
  map.axes.resize(map.rank());
  const Dims& pairs = call.attributes.amounts;
  for (size_t pair = 0; 2 * pair < pairs.size(); ++pair) {
    const size_t d = map.extents.size() - 1 - pair;
    const int64_t before = pairs[2 * pair];
    const int64_t after = pairs[2 * pair + 1];
    const int64_t extent = call.view(0).shape[d];
    const Edge edge = std::max(before, after) > 0 ? EdgeOf(call.extra_as<PadMode>()) : Edge::kNone;
    if (edge == Edge::kNone || edge == Edge::kWrap) {  // Crop by narrowing the view.
      const int64_t cropped = std::max<int64_t>(-before, 0);
      input.origin += cropped * input.strides[d];
      map.axes[d] = {edge, -before - cropped, extent - cropped + std::min<int64_t>(after, 0)};
    } else {
      // An output that lies wholly past one edge looks the same however far past it is.
      const int64_t shift =
          edge == Edge::kReflect ? -before : std::clamp(-before, -map.extents[d], extent);
      map.axes[d] = {edge, shift, extent};
    }
  }
  map.reader = Reader::kRemap;
  return LowerToMaps({map});
}

Lowered LowerConcat(const Call& call) {
  const int dim = call.attributes.dim;
  std::vector<Map> maps;
  int64_t done = 0;
  for (int slot = 0; slot < call.operand_count(); ++slot) {
    const int64_t length = call.view(slot).shape[dim];
    if (length == 0) continue;
    if (maps.empty() || maps.back().inputs.size() == kMaxPiecesPerMap) {
      Map& map = maps.emplace_back(Writing(call, call.operand_count()));
      map.reader = Reader::kPieces;
      map.piece_dim = dim;
      map.extents[dim] = 0;
      map.output.origin = done * map.output.strides[dim];
    }
    Map& map = maps.back();
    map.inputs.push_back(WordAccess(call, slot));
    map.piece_ends.push_back(map.extents[dim] += length);
    done += length;
  }
  return LowerToMaps(std::move(maps));
}

Lowered LowerPermute(const Call& call) {
  Map map = Copying(call);
  const Dims strides = map.inputs[0].strides;
  for (int d = 0; d < map.rank(); ++d) map.inputs[0].strides[d] = strides[call.attributes.dims[d]];
  return LowerToMaps({map});
}

Lowered LowerRepeat(const Call& call) {
  // Each dim becomes two: which copy, which the input ignores, and where within it.
  Map map = Copying(call);
  const Dims& repeats = call.attributes.amounts;
  const Dims padded = std::exchange(map.extents, {});
  Dims strides = std::exchange(map.inputs[0].strides, {});
  strides.insert(strides.begin(), repeats.size() - strides.size(), 0);
  for (size_t d = 0; d < repeats.size(); ++d) {
    map.extents.insert(map.extents.end(), {repeats[d], padded[d] / repeats[d]});
    map.inputs[0].strides.insert(map.inputs[0].strides.end(), {0, strides[d]});
  }
  map.output.strides = RowMajorStrides(map.extents);
  return LowerToMaps({map});
}

Lowered LowerFlip(const Call& call) {
  Map map = Copying(call);
  Access& input = map.inputs[0];
  for (const int64_t d : call.attributes.dims) {
    input.origin += (map.extents[d] - 1) * input.strides[d];
    input.strides[d] = -input.strides[d];
  }
  return LowerToMaps({map});
}

Lowered LowerRoll(const Call& call) {
  Map map = Copying(call);
  const Dims& shifts = call.attributes.amounts;
  Dims dims = call.attributes.dims;
  const auto backwards = [](int64_t shift, int64_t n) { return (n - FloorMod(shift, n)) % n; };
  if (dims.empty()) {
    MergeDims(map);
    const int64_t count = Product(map.extents);
    if (map.rank() > 1 && shifts[0] % count != 0) {
      map = Unravelling(call, count);
      map.rotation = backwards(shifts[0], count);
      return LowerToMaps({map});
    }
    dims = {0};
  }
  map.reader = Reader::kRemap;
  map.axes.resize(map.rank());
  for (size_t i = 0; i < dims.size(); ++i) {
    Axis& axis = map.axes[dims[i]];
    axis.length = map.extents[dims[i]];
    axis.shift = (axis.shift + backwards(shifts[i], axis.length)) % axis.length;
    axis.edge = axis.shift == 0 ? Edge::kNone : Edge::kWrap;
  }
  return LowerToMaps({map});
}

Lowered LowerMeshgrid(const Call& call) {
  std::vector<Map> maps;
  for (int i = 0; i < call.operand_count(); ++i) {
    Map& map = maps.emplace_back(Writing(call, call.operand_count() + i));
    Access& input = map.inputs.emplace_back(WordAccess(call, i));
    const int64_t stride = input.strides[0];
    input.strides.assign(map.rank(), 0);
    input.strides[call.attributes.dims[i]] = stride;
  }
  return LowerToMaps(std::move(maps));
}

Lowered LowerFill(const Call& call) { return LowerToMaps({Filling(call, 0)}); }

Lowered LowerWriteSlice(const Call& call) {
  if (call.view(1).elements() == 0) return nullptr;
  Map map = Writing(call, 0);
  map.extents = call.view(1).shape;
  map.inputs = {WordAccess(call, 1)};
  for (int d = 0; d < map.rank(); ++d) {
    map.output.origin += call.attributes.amounts[d] * map.output.strides[d];
  }
  return LowerToMaps({map});
}

Lowered LowerContiguize(const Call& call) {
  return Bits(call.element) < 8 ? LowerNibbles(call) : LowerToMaps({Copying(call)});
}

Lowered LowerTriu(const Call& call) { return LowerBand(call, /*upper=*/true); }
Lowered LowerTril(const Call& call) { return LowerBand(call, /*upper=*/false); }

}  // namespace skud
