#include "kernels/map/structure.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace skud {
namespace {

constexpr int kMaxChannels = 8;

bool IsDense(const Access& access, const Dims& extents) {
  const Dims dense = RowMajorStrides(extents);
  for (size_t d = 0; d < extents.size(); ++d) {
    if (extents[d] > 1 && access.strides[d] != dense[d]) return false;
  }
  return true;
}

// Whether the origin and all strides but those of two dims are multiples of `lanes`.
bool IsAlignedBesides(const Access& access, int lanes, int dim, int other_dim = -1) {
  for (int d = 0; d < std::ssize(access.strides); ++d) {
    if (d != dim && d != other_dim && access.strides[d] % lanes != 0) return false;
  }
  return access.origin % lanes == 0;
}

Walk WalkOf(const Map& map, int lanes) {
  const int64_t width = map.extents.back();
  if (map.output.strides.back() != 1) return Walk::kScatter;
  if (width % lanes == 0 && IsAlignedBesides(map.output, lanes, map.rank() - 1)) return Walk::kEven;
  if (map.output.origin % lanes != 0 || !IsDense(map.output, map.extents)) return Walk::kRows;
  return map.rank() > 1 && width < lanes ? Walk::kShortRows : Walk::kFlat;
}

// For an input whose step is 1 or -1. Its vectors are aligned with the output's if the two stay the
// same distance apart, modulo `lanes`, all over the map.
bool StaysAligned(const Map& map, const Access& input, int lanes) {
  const int inner = map.rank() - 1;
  const int64_t step = input.strides[inner];
  int64_t lowest = input.origin - (step < 0 ? lanes - 1 : 0);
  for (int d = 0; d <= inner; ++d) {
    const Axis axis = map.axes.empty() ? Axis{} : map.axes[d];
    if ((input.strides[d] - step * map.output.strides[d]) % lanes != 0) return false;
    if (axis.edge == Edge::kNone) continue;
    if (d == inner) {
      lowest += step * axis.shift;
      if (axis.edge == Edge::kWrap && axis.length % lanes != 0) return false;
    } else if (input.strides[d] % lanes != 0) {
      return false;
    }
  }
  return (lowest - step * map.output.origin) % lanes == 0 && map.index_stride % lanes == 0;
}

Stream StreamOf(const Map& map, const Access& input, int lanes) {
  Stream stream{.element = input.element};
  const int64_t step = input.strides.back();
  if (step >= -1 && step <= 2) stream.step = static_cast<int>(step);
  if (step == 1 || step == -1) stream.aligned = StaysAligned(map, input, lanes);
  return stream;
}

std::vector<Stream> StreamsOf(const Map& map, int lanes) {
  if (map.reader == Reader::kUnravel) return {};
  std::vector<Stream> streams;
  streams.reserve(map.inputs.size());
  for (const Access& input : map.inputs) streams.push_back(StreamOf(map, input, lanes));
  if (map.reader != Reader::kPieces) return streams;
  Stream common = streams[0];
  for (const Stream& stream : streams) {
    if (stream.step != common.step) common.step.reset();
    common.aligned = common.aligned && stream.aligned && common.step;
  }
  return {common};
}

bool IsSeamless(const Map& map, const Structure& structure) {
  const auto is_whole = [&](int64_t n) { return n % structure.lanes == 0; };
  const auto overreads = [](const Stream& s) { return s.step.value_or(0) != 0 && !s.aligned; };
  if (structure.walk != Walk::kEven || std::ranges::any_of(structure.streams, overreads))
    return false;
  if (map.reader == Reader::kPieces) {
    return map.piece_dim != map.rank() - 1 || std::ranges::all_of(map.piece_ends, is_whole);
  }
  if (map.reader == Reader::kRemap) {
    const Axis& axis = map.axes.back();
    const bool has_runs = axis.edge == Edge::kConstant || axis.edge == Edge::kWrap;
    return axis.edge == Edge::kNone || (has_runs && is_whole(axis.shift) && is_whole(axis.length));
  }
  return map.reader == Reader::kAffine || map.reader == Reader::kIndexed;
}

std::optional<Transposition> TranspositionOf(const Map& map, const Structure& structure) {
  if (map.function != Function::kCopy || map.reader != Reader::kAffine ||
      structure.walk == Walk::kScatter) {
    return std::nullopt;
  }
  const Access& input = map.inputs[0];
  const int b = map.rank() - 1;
  const int a = static_cast<int>(std::ranges::find(input.strides, 1) - input.strides.begin());
  if (a >= b || std::abs(input.strides[b]) <= 1) return std::nullopt;

  const int lanes = structure.lanes;
  Transposition result{.across = a,
                       .input_aligned = IsAlignedBesides(input, lanes, a),
                       .output_aligned = structure.walk == Walk::kEven};
  if (map.extents[b] <= kMaxChannels && a == b - 1 && map.extents[a] % lanes == 0 &&
      result.input_aligned && IsDense(map.output, map.extents) && map.output.origin % lanes == 0) {
    result.channels = static_cast<int>(map.extents[b]);
    result.interleaves = true;
  } else if (map.extents[a] <= kMaxChannels && input.strides[b] == map.extents[a] &&
             result.output_aligned && IsAlignedBesides(input, lanes, a, b)) {
    result.channels = static_cast<int>(map.extents[a]);
  }
  return result;
}

const char* Mark(bool aligned) { return aligned ? "a" : "u"; }

std::string ReaderText(const Structure& structure) {
  static constexpr std::array kEdges{"-", "c", "m", "r", "w"};
  std::string text;
  switch (structure.reader) {
    case Reader::kAffine:
      return absl::AsciiStrToLower(Name(structure.function));
    case Reader::kIndexed:
      return structure.index_per_lane ? "gather" : "select";
    case Reader::kTriangle:
      return "triangle";
    case Reader::kPieces:
      return absl::StrCat("pieces:", structure.piece_capacity, "@", structure.piece_dim);
    case Reader::kUnravel:
      return absl::StrCat(structure.nibbles ? "nibbles:" : "unravel:", structure.source_rank);
    case Reader::kRemap:
      for (const Edge edge : structure.edges) text += kEdges[static_cast<int>(edge)];
  }
  return absl::StrCat("remap:", text);
}

}  // namespace

Structure StructureOf(const Map& map) {
  Structure structure{
      .function = map.function,
      .reader = map.reader,
      .rank = map.rank(),
      .element = map.output.element,
      .source_rank = static_cast<int>(map.source_extents.size()),
      .nibbles = map.nibbles,
      .index_per_lane = map.reader == Reader::kIndexed && map.indices.strides.back() != 0};
  int64_t widest = map.output.element_bytes();
  for (const Access& input : map.inputs) widest = std::max(widest, input.element_bytes());
  structure.walk = WalkOf(map, static_cast<int>(kVectorBytes / widest));
  if (structure.walk != Walk::kScatter) structure.lanes = static_cast<int>(kVectorBytes / widest);
  structure.streams = StreamsOf(map, structure.lanes);
  structure.seamless = IsSeamless(map, structure);
  for (const Axis& axis : map.axes) structure.edges.push_back(axis.edge);
  if (map.reader == Reader::kPieces) {
    structure.piece_dim = map.piece_dim;
    structure.piece_capacity = static_cast<int>(std::bit_ceil(map.inputs.size()));
  }
  structure.transposition = TranspositionOf(map, structure);
  return structure;
}

std::string ToString(const Structure& structure) {
  static constexpr std::array kWalks{"even", "flat", "short", "rows", "scatter"};
  std::string text =
      absl::StrCat(ReaderText(structure), " r", structure.rank, " b", Bits(structure.element) / 8,
                   " ", structure.seamless ? "whole" : kWalks[static_cast<int>(structure.walk)]);
  for (const Stream& stream : structure.streams) {
    absl::StrAppend(&text, " ", stream.step ? absl::StrCat(*stream.step) : "n",
                    Mark(stream.aligned));
  }
  if (const std::optional<Transposition>& t = structure.transposition) {
    absl::StrAppend(&text, " t", t->across, Mark(t->input_aligned));
    if (t->channels > 0) absl::StrAppend(&text, t->interleaves ? " to" : " from", t->channels);
  }
  return text;
}

}  // namespace skud
