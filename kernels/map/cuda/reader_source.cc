#include "kernels/map/cuda/reader_source.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace skud {
namespace {

class ReaderWriter {
 public:
  ReaderWriter(KernelBuilder& kernel, const Map& map, const Structure& structure)
      : kernel_(kernel), map_(map), structure_(structure), index_(Spell(kernel.index())) {}

  std::string Write() {
    switch (map_.reader) {
      case Reader::kAffine:
        return Affine();
      case Reader::kRemap:
        return Remap();
      case Reader::kTriangle:
        return Triangle();
      case Reader::kPieces:
        return Pieces();
      case Reader::kIndexed:
        return Indexed();
      case Reader::kUnravel:
        return Unravelled();
    }
    return "";
  }

 private:
  std::string StreamType(int i) const {
    const Stream& stream = structure_.streams[i];
    return absl::Substitute("Stream<$0, $1, $2>", Spell(stream.element),
                            stream.step ? absl::StrCat(*stream.step) : "kAnyStep",
                            Spell(stream.aligned));
  }

  std::string Scalar() {
    std::vector<Word> words{{static_cast<int64_t>(map_.scalar[0])}};
    if (Bits(map_.scalar_element) > 64) words.push_back({static_cast<int64_t>(map_.scalar[1])});
    return kernel_.Add("scalar", Type::Scalar(map_.scalar_element), std::move(words));
  }

  std::string Input(int i) {
    const std::string span = kernel_.Span(absl::StrCat("in", i), map_.inputs[i]);
    const std::string strides =
        kernel_.Indices(absl::StrCat("in", i, "_strides"), map_.inputs[i].strides);
    return absl::StrCat("{", span, ", ", strides, "}");
  }

  std::string Affine() {
    kernel_.Include("kernels/map/cuda/affine_reader.cuh");
    std::string types = absl::StrCat(Name(map_.function), ", ", Spell(map_.output.element), ", ",
                                     index_, ", ", Spell(map_.scalar_element));
    std::string fields = Scalar();
    for (int i = 0; i < std::ssize(map_.inputs); ++i) {
      absl::SubstituteAndAppend(&types, ", Input<$0, $1, $2>", StreamType(i), index_, map_.rank());
      absl::StrAppend(&fields, ", ", Input(i));
    }
    return absl::Substitute("AffineReader<$0>{$1}", types, fields);
  }

  std::string Piecewise(const char* finder, const std::string& constants,
                        const std::vector<std::string>& fields) {
    kernel_.Include("kernels/map/cuda/finders.cuh");
    return absl::Substitute("PiecewiseReader<$0, $1, $2<$0, $1, $3>>{$4, {$5}}", StreamType(0),
                            index_, finder, constants, Scalar(), absl::StrJoin(fields, ", "));
  }

  std::string Remap() {
    static constexpr std::array kEdges{"Edge::kNone", "Edge::kConstant", "Edge::kReflect",
                                       "Edge::kReplicate", "Edge::kWrap"};
    std::vector<const char*> edges;
    std::vector<Word> axes;
    for (const Axis& axis : map_.axes) {
      edges.push_back(kEdges[static_cast<int>(axis.edge)]);
      axes.insert(axes.end(), {{axis.shift}, {axis.length}});
    }
    const Type type = Type::Array(Type::Array(kernel_.index(), 2), map_.rank());
    return Piecewise("RemapFinder", absl::StrJoin(edges, ", "),
                     {Input(0), kernel_.Add("axes", type, axes)});
  }

  std::string Triangle() {
    return Piecewise("TriangleFinder", absl::StrCat(map_.rank()),
                     {Input(0), kernel_.Indices("band", {map_.band_low, map_.band_high})});
  }

  std::string Pieces() {
    const int capacity = structure_.piece_capacity;
    std::vector<Word> spans;
    std::vector<Word> strides;
    Dims ends;
    for (int slot = 0; slot < capacity; ++slot) {
      const size_t piece = std::min<size_t>(slot, map_.inputs.size() - 1);
      for (const Word& word : KernelBuilder::SpanWords(map_.inputs[piece])) spans.push_back(word);
      for (const int64_t stride : map_.inputs[piece].strides) strides.push_back({stride});
      ends.push_back(map_.piece_ends[piece]);
    }
    const Type span = KernelBuilder::SpanType(map_.output.element);
    const Type row = Type::Array(kernel_.index(), map_.rank());
    return Piecewise("PieceFinder", absl::StrCat(map_.rank(), ", ", map_.piece_dim, ", ", capacity),
                     {kernel_.Add("pieces", Type::Array(span, capacity), spans),
                      kernel_.Add("piece_strides", Type::Array(row, capacity), strides),
                      kernel_.Indices("piece_ends", ends)});
  }

  std::string Indexed() {
    const std::string indices = absl::StrCat("{", kernel_.Span("indices", map_.indices), ", ");
    const std::vector<std::string> fields{
        Input(0),
        absl::StrCat(indices, kernel_.Indices("index_strides", map_.indices.strides), "}"),
        kernel_.Index("index_stride", map_.index_stride),
        kernel_.Add("index_limit", Type::Scalar(Element::kI64), {{map_.index_limit}}),
        kernel_.Alarm()};
    std::string reader = Piecewise(
        "IndexFinder",
        absl::Substitute("$0, Stream<$1, $2, false>", map_.rank(), Spell(map_.indices.element),
                         structure_.index_per_lane ? "kAnyStep" : "0"),
        fields);
    if (!structure_.index_per_lane) return reader;
    return absl::StrCat("ByLane<", reader.substr(0, reader.find('{')), ">{", reader, "}");
  }

  std::string Unravelled() {
    kernel_.Include("kernels/map/cuda/unravel_reader.cuh");
    const std::vector<std::string> fields{kernel_.Pointer("in", map_.inputs[0]),
                                          kernel_.Indices("in_strides", map_.inputs[0].strides),
                                          kernel_.Divisors("in_extents", map_.source_extents),
                                          kernel_.Index("count", Product(map_.source_extents)),
                                          kernel_.Index("rotation", map_.rotation),
                                          kernel_.Index("first_nibble", map_.first_nibble)};
    return absl::Substitute("UnravelReader<$0, $1, $2, $3>{$4}", Spell(map_.output.element), index_,
                            structure_.source_rank, Spell(map_.nibbles),
                            absl::StrJoin(fields, ", "));
  }

  KernelBuilder& kernel_;
  const Map& map_;
  const Structure& structure_;
  std::string index_;
};

}  // namespace

std::string ReaderSource(KernelBuilder& kernel, const Map& map, const Structure& structure) {
  return ReaderWriter(kernel, map, structure).Write();
}

}  // namespace skud
