#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/problem/names.h"
#include "kernels/map/layout.h"
#include "kernels/map/ops.h"
#include "kernels/op/attribute_reader.h"
#include "kernels/op/element_sets.h"

namespace skud {

template <>
constexpr std::array kNames<PadMode>{"constant", "reflect", "replicate", "circular"};

namespace {

absl::Status CheckSameRank(const Call& call, int operand) {
  if (call.view(operand).rank() == call.view(0).rank()) return absl::OkStatus();
  return Invalid("operand ", operand, " has rank ", call.view(operand).rank(),
                 " but operand 0 has rank ", call.view(0).rank());
}

absl::StatusOr<int64_t> PaddedExtent(int64_t extent, int64_t before, int64_t after, PadMode mode) {
  const auto refuse = [&](const char* why) {
    return Invalid("pad ", before, ",", after, " of extent ", extent, " ", why);
  };
  const int64_t most = std::max(before, after);
  int64_t padded = 0;
  if (__builtin_add_overflow(before, after, &padded) ||
      __builtin_add_overflow(padded, extent, &padded) || most > int64_t{1} << 60) {
    return refuse("is too large");
  }
  if (padded < 0) return refuse("crops more than there is");
  const int64_t kept = extent + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  const bool crops_first = mode == PadMode::kConstant || mode == PadMode::kCircular;
  if (crops_first && kept < 0) return refuse("crops more than there is");
  if (most <= 0) return padded;
  if (mode == PadMode::kReflect && most >= extent) return refuse("reflects past the far edge");
  if (mode == PadMode::kReplicate && extent == 0) return refuse("has no edge to replicate");
  if (mode == PadMode::kCircular && most > kept) return refuse("wraps around more than once");
  return padded;
}

absl::Status CheckPad(AttributeReader& reader, Call& call) {
  Attributes& pad = call.attributes;
  SKUD_ASSIGN_OR_RETURN(pad.amounts, reader.Integers("pad"));
  SKUD_ASSIGN_OR_RETURN(const std::string name, reader.Text("mode"));
  SKUD_ASSIGN_OR_RETURN(const PadMode mode, ParseName<PadMode>("mode", name));
  call.extra = mode;
  SKUD_ASSIGN_OR_RETURN(pad.value, reader.Scalar("value", call.element));
  if (mode != PadMode::kConstant && pad.value != 0) {
    return Invalid("mode=", name, " takes no value");
  }
  Dims shape = call.view(0).shape;
  if (pad.amounts.size() % 2 != 0 || pad.amounts.size() > 2 * shape.size()) {
    return Invalid("pad has ", pad.amounts.size(),
                   " numbers; expected before,after pairs for at most ", shape.size(), " dims");
  }
  for (size_t pair = 0; 2 * pair < pad.amounts.size(); ++pair) {
    int64_t& extent = shape[shape.size() - 1 - pair];
    SKUD_ASSIGN_OR_RETURN(
        extent, PaddedExtent(extent, pad.amounts[2 * pair], pad.amounts[2 * pair + 1], mode));
  }
  return AddOutput(call, shape);
}

absl::Status CheckConcat(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.dim, reader.Dim("dim", call.view(0).rank()));
  const int dim = call.attributes.dim;
  Dims shape = call.view(0).shape;
  for (int i = 1; i < call.operand_count(); ++i) {
    SKUD_RETURN_IF_ERROR(CheckSameRank(call, i));
    Dims other = call.view(i).shape;
    if (__builtin_add_overflow(shape[dim], other[dim], &shape[dim])) {
      return Invalid("the output is too large along dim ", dim);
    }
    // Lowering reads each piece as if it began where the output does.
    const double reach =
        static_cast<double>(shape[dim]) * static_cast<double>(call.view(i).strides[dim]);
    if (other[dim] > 1 && std::abs(reach) > 0x1p56) {
      return Invalid("stride ", call.view(i).strides[dim], " is too large for an output of extent ",
                     shape[dim]);
    }
    other[dim] = shape[dim];
    if (other != shape) {
      return Invalid("shapes ", ShapeText(call.view(0).shape), " and ",
                     ShapeText(call.view(i).shape), " differ outside dim ", dim);
    }
  }
  return AddOutput(call, shape);
}

absl::Status CheckPermute(AttributeReader& reader, Call& call) {
  const Operand& x = call.view(0);
  SKUD_ASSIGN_OR_RETURN(call.attributes.dims, reader.DimList("dims", x.rank()));
  SKUD_RETURN_IF_ERROR(CheckDistinct(call.attributes.dims));
  if (call.attributes.dims.size() != x.shape.size()) {
    return Invalid(call.attributes.dims.size(), " dims for rank ", x.rank());
  }
  Dims shape;
  for (const int64_t dim : call.attributes.dims) shape.push_back(x.shape[dim]);
  return AddOutput(call, shape);
}

absl::Status CheckRepeat(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.amounts, reader.Integers("repeats"));
  const Dims& repeats = call.attributes.amounts;
  Dims shape = call.view(0).shape;
  if (repeats.size() < shape.size())
    return Invalid(repeats.size(), " repeats for rank ", shape.size());
  shape.insert(shape.begin(), repeats.size() - shape.size(), 1);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (repeats[d] < 0) return Invalid("repeat count ", repeats[d], " is negative");
    if (__builtin_mul_overflow(shape[d], repeats[d], &shape[d])) {
      return Invalid("repeat count ", repeats[d], " makes the output too large");
    }
  }
  return AddOutput(call, shape);
}

absl::Status CheckFlip(AttributeReader& reader, Call& call) {
  // As in PyTorch, a scalar may be flipped along dim 0 or -1.
  const int rank = call.view(0).rank();
  SKUD_ASSIGN_OR_RETURN(call.attributes.dims, reader.DimList("dims", std::max(rank, 1)));
  SKUD_RETURN_IF_ERROR(CheckDistinct(call.attributes.dims));
  if (rank == 0) call.attributes.dims.clear();
  return AddOutput(call, call.view(0).shape);
}

absl::Status CheckRoll(AttributeReader& reader, Call& call) {
  Attributes& roll = call.attributes;
  SKUD_ASSIGN_OR_RETURN(roll.amounts, reader.Integers("shifts"));
  SKUD_ASSIGN_OR_RETURN(roll.dims, reader.DimList("dims", call.view(0).rank()));
  if (roll.amounts.size() != std::max<size_t>(roll.dims.size(), 1)) {
    return Invalid(roll.amounts.size(), " shifts for ", roll.dims.size(), " dims");
  }
  return AddOutput(call, call.view(0).shape);
}

absl::Status CheckMeshgrid(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(const std::string indexing, reader.Text("indexing"));
  if (indexing != "ij" && indexing != "xy") return UnknownName("indexing", indexing, {"ij", "xy"});
  // dims[i] is the output dim along which operand i varies.
  Dims& dims = call.attributes.dims;
  dims.resize(call.operand_count());
  std::iota(dims.begin(), dims.end(), 0);
  if (indexing == "xy" && dims.size() >= 2) std::swap(dims[0], dims[1]);
  Dims shape(dims.size());
  for (int i = 0; i < call.operand_count(); ++i) {
    if (call.view(i).rank() != 1) {
      return Invalid("operand ", i, " has rank ", call.view(i).rank(), ", not 1");
    }
    shape[dims[i]] = call.view(i).shape[0];
  }
  for (int i = 0; i < call.operand_count(); ++i) SKUD_RETURN_IF_ERROR(AddOutput(call, shape));
  return absl::OkStatus();
}

absl::Status CheckFill(AttributeReader& reader, Call& call) {
  SKUD_ASSIGN_OR_RETURN(call.attributes.value, reader.Scalar("value", call.element));
  return WriteInPlace(call);
}

absl::Status CheckWriteSlice(AttributeReader& reader, Call& call) {
  SKUD_RETURN_IF_ERROR(CheckSameRank(call, 1));
  SKUD_ASSIGN_OR_RETURN(call.attributes.amounts, reader.Integers("starts"));
  const Dims& starts = call.attributes.amounts;
  const Dims& dest = call.view(0).shape;
  const Dims& source = call.view(1).shape;
  if (starts.size() != dest.size()) return Invalid(starts.size(), " starts for rank ", dest.size());
  for (size_t d = 0; d < dest.size(); ++d) {
    if (starts[d] < 0 || starts[d] > dest[d] - source[d]) {
      return Invalid("start ", starts[d], " puts ", source[d], " elements outside dim ", d,
                     " of extent ", dest[d]);
    }
  }
  return WriteInPlace(call);
}

absl::Status CheckContiguize(AttributeReader& /*reader*/, Call& call) {
  return AddOutput(call, call.view(0).shape);
}

absl::Status CheckTriangle(AttributeReader& reader, Call& call) {
  if (call.view(0).rank() < 2) return Invalid("rank ", call.view(0).rank(), " is less than 2");
  SKUD_ASSIGN_OR_RETURN(call.extra, reader.Integer("diagonal"));
  return AddOutput(call, call.view(0).shape);
}

}  // namespace

std::vector<Op> LayoutOps() {
  using namespace attribute;
  using enum Signature::Role;
  constexpr Category kLayout = Category::kShapeLayout;
  const Signature triangle{{{"x"}}, {Integer("diagonal", "0")}};
  // clang-format off
  return {
      {"pad", kLayout, 0,
       {{{"x"}}, {Integers("pad", "BEFORE,AFTER,..."), OneOf("mode", kNames<PadMode>), Scalar("value", "0")}},
       kBytes, "Pads by pairs of amounts, before and after, from the last dim. A negative amount crops.",
       CheckPad, PadReference, LowerPad},
      {"concat", kLayout, 1, {{{"x", kRepeated, kMaxOperands}}, {Dim()}},
       kBytes, "Joins tensors along a dim.",
       CheckConcat, ConcatReference, LowerConcat},
      {"permute", kLayout, 2, {{{"x"}}, {DimList()}},
       kBytes, "A row-major copy, with the dims in that order.",
       CheckPermute, PermuteReference, LowerPermute},
      {"repeat", kLayout, 3, {{{"x"}}, {Integers("repeats")}},
       kBytes, "Tiles x so many times along each dim.",
       CheckRepeat, RepeatReference, LowerRepeat},
      {"flip", kLayout, 4, {{{"x"}}, {DimList()}},
       kBytes, "Reverses those dims.",
       CheckFlip, FlipReference, LowerFlip},
      {"roll", kLayout, 5, {{{"x"}}, {Integers("shifts"), DimList("")}},
       kBytes, "Rotates those dims, or with none the flattened tensor.",
       CheckRoll, RollReference, LowerRoll},
      {"meshgrid", kLayout, 6,
       {.operands = {{"x", kRepeated, kMaxRank}}, .attributes = {OneOf("indexing", std::array{"ij", "xy"})},
        .has_several_outputs = true},
       kBytes, "A grid for each vector.",
       CheckMeshgrid, MeshgridReference, LowerMeshgrid},
      {"fill", kLayout, 7, {{{"x", kInPlace}}, {Scalar("value")}},
       kBytes, "Sets every element of x, in place.",
       CheckFill, FillReference, LowerFill},
      {"write_slice", kLayout, 8, {{{"dest", kInPlace}, {"source"}}, {Integers("starts")}},
       kBytes, "Copies source into dest, in place, from those coordinates on.",
       CheckWriteSlice, WriteSliceReference, LowerWriteSlice},
      {"contiguize", kLayout, 9, {{{"x"}}},
       kAny, "A row-major copy.",
       CheckContiguize, ContiguizeReference, LowerContiguize},
      {"triu", kLayout, 10, triangle,
       kBytes, "Zeros what is below a diagonal of the last two dims.",
       CheckTriangle, TriuReference, LowerTriu},
      {"tril", kLayout, 11, triangle,
       kBytes, "Zeros what is above a diagonal of the last two dims.",
       CheckTriangle, TrilReference, LowerTril},
  };
  // clang-format on
}

}  // namespace skud
