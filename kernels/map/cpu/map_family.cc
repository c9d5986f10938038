#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/map/cpu/runs.h"
#include "kernels/map/families.h"

namespace skud {

namespace {

// A concat's table has room for this many pieces, or for the most that a map has.
constexpr int kFewPieces = 8;
constexpr int kManyPieces = 128;

// The step of one map.
class MapStep {
 public:
  MapStep(const Task& task, const Variant& variant, size_t which)
      : task_(task),
        variant_(variant),
        map_(task.form<Maps>().maps[which]),
        structure_(task.form<Maps>().structures[which]),
        kernel_(task, CpuMapFamily(), variant) {}

  void AppendTo(Recipe& recipe) {
    kernel_.Scalar("scalar", map_.scalar_element, map_.scalar);
    kernel_.Pointer("out", map_.output);
    const std::string body = Body();
    AppendRuns(recipe, kernel_, variant_, loops_, 2 * map_.output.element_bytes(), headers_, body);
  }

 private:
  std::string Body() {
    switch (map_.reader) {
      case Reader::kAffine:
        return Affine();
      case Reader::kRemap:
        return Remapped();
      case Reader::kTriangle:
        OneInput();
        kernel_.Indices("band", {map_.band_low, map_.band_high});
        return Call("MapTriangle", {Step(0)});
      case Reader::kPieces:
        return Pieces();
      case Reader::kUnravel:
        return Unravelled();
      case Reader::kIndexed:
        return Indexed();
    }
    __builtin_unreachable();
  }

  static std::string Call(const char* function, const std::vector<std::string>& parameters) {
    return absl::StrCat(function, "<", absl::StrJoin(parameters, ", "), ">(a, begin, end)");
  }

  std::string Step(size_t input) const { return SpellStep(structure_.streams[input].step); }

  int64_t Ahead(const std::vector<Loop>& loops, int tensor, const Access& input) const {
    return BytesAhead(loops, tensor, input.element_bytes(), variant_.Get("p"));
  }

  void OneInput(const Dims& extents, const Dims& output_strides) {
    loops_ = LoopsOver(extents, {output_strides, map_.inputs[0].strides});
    kernel_.Pointer("in", map_.inputs[0]);
    kernel_.Indices("ahead", {Ahead(loops_, 1, map_.inputs[0])});
  }
  void OneInput() { OneInput(map_.extents, map_.output.strides); }

  // What the map computes, as a type in source/, whose header it notes.
  std::string Functor() {
    headers_ = {"kernels/map/cpu/map.simd.h"};
    if (map_.function == Function::kFill) return "void";
    if (map_.function == Function::kCopy) return "Copying";
    const std::string in = Spell(map_.inputs[0].element);
    const std::string out = Spell(map_.output.element);
    headers_.emplace_back(map_.function == Function::kCast ? "kernels/common/cpu/cast.simd.h"
                                                           : "kernels/common/cpu/functions.simd.h");
    if (map_.function == Function::kCast) return absl::StrCat("Casting<", in, ", ", out, ">");
    if (map_.function == Function::kWhere) return absl::StrCat("Choosing<", out, ">");
    return absl::Substitute("Computing<$0, $1, $2>", Name(map_.function), in, out);
  }

  std::string Affine() {
    std::vector<Dims> strides{map_.output.strides};
    for (const Access& input : map_.inputs) strides.push_back(input.strides);
    loops_ = LoopsOver(map_.extents, strides);
    if (variant_.Get("o") != 0 && !map_.inputs.empty()) {
      std::stable_sort(loops_.begin() + 1, loops_.end(), [](const Loop& a, const Loop& b) {
        return std::abs(a.strides[1]) < std::abs(b.strides[1]);
      });
    }
    // What is computed has lanes of at least 32 bits.
    int64_t widest = std::max<int64_t>(map_.output.element_bytes(), task_.math() ? 4 : 1);
    if (map_.function == Function::kFill) widest = map_.output.element_bytes();
    Dims ahead;
    std::string operands;
    for (int i = 0; i < std::ssize(map_.inputs); ++i) {
      const Access& input = map_.inputs[i];
      widest = std::max(widest, input.element_bytes());
      ahead.push_back(Ahead(loops_, 1 + i, input));
      absl::SubstituteAndAppend(&operands, ", Operand<$0, $1, $2>{a.$3}", i, Step(i),
                                Spell(input.element),
                                kernel_.Pointer(absl::StrCat("in", i), input));
    }
    if (!ahead.empty()) kernel_.Indices("ahead", ahead);
    return absl::Substitute("MapAffine<$0, kBytes / $1, $2>(a, begin, end$3)", Functor(), widest,
                            Spell(map_.output.strides.back() != 1), operands);
  }

  std::string Remapped() {
    static constexpr std::array kEdges{"None", "Constant", "Reflect", "Replicate", "Wrap"};
    OneInput();
    std::vector<std::string> parameters{Step(0)};
    std::vector<Dims> axes;
    for (int d = map_.rank() - 1; d >= 0; --d) {
      parameters.push_back(absl::StrCat("Edge::k", kEdges[static_cast<int>(map_.axes[d].edge)]));
      axes.push_back({map_.axes[d].shift, map_.axes[d].length});
    }
    kernel_.Table("axes", axes, map_.rank());
    return Call("MapRemapped", parameters);
  }

  std::string Pieces() {
    const int capacity = map_.inputs.size() <= kFewPieces ? kFewPieces : kManyPieces;
    const int dim = map_.rank() - 1 - map_.piece_dim;
    loops_ = LoopsOver(map_.extents, {map_.output.strides});
    std::vector<Word> pointers;
    std::vector<Dims> pieces;
    for (size_t i = 0; i < map_.inputs.size(); ++i) {
      const Access& input = map_.inputs[i];
      std::vector<Loop> own = LoopsOver(map_.extents, {input.strides});
      own[dim].extent = map_.piece_ends[i] - (i == 0 ? 0 : map_.piece_ends[i - 1]);
      pointers.push_back({input.displacement(), input.slot});
      Dims& piece = pieces.emplace_back(Dims{map_.piece_ends[i], Ahead(own, 0, input)});
      piece.insert(piece.end(), input.strides.rbegin(), input.strides.rend());
    }
    pointers.resize(capacity, {.slot = map_.output.slot});
    kernel_.Add("in", Type::Array(Type::Pointer(Type::Scalar(map_.output.element)), capacity),
                std::move(pointers));
    kernel_.Table("pieces", pieces, capacity);
    return Call("MapPieces", {Step(0), absl::StrCat(map_.rank()), absl::StrCat(dim)});
  }

  std::string Unravelled() {
    OneInput(map_.source_extents, RowMajorStrides(map_.source_extents));
    if (map_.nibbles) {
      kernel_.Index("first_nibble", map_.first_nibble);
      return Call("MapNibbles", {});
    }
    kernel_.Index("rotation", map_.rotation);
    return Call("MapRotated", {loops_[0].strides[1] == 1 ? "1" : "kAnyStep"});
  }

  std::string Indexed() {
    loops_ = LoopsOver(map_.extents,
                       {map_.output.strides, map_.inputs[0].strides, map_.indices.strides});
    kernel_.Pointer("in", map_.inputs[0]);
    kernel_.Pointer("indices", map_.indices);
    kernel_.Index("index_limit", map_.index_limit);
    kernel_.Index("index_stride", map_.index_stride);
    if (structure_.index_per_lane) return Call("MapGathered", {});
    kernel_.Indices("ahead",
                    {CeilDiv(variant_.Get("p"), loops_[0].extent * map_.output.element_bytes())});
    return Call("MapSelected", {Step(0)});
  }

  const Task& task_;
  const Variant& variant_;
  const Map& map_;
  const Structure& structure_;
  HostBuilder kernel_;
  std::vector<Loop> loops_;
  std::vector<std::string> headers_{"kernels/map/cpu/piecewise.simd.h"};
};

// Whether o1 differs from o0.
bool ReadsOutOfOrder(const Map& map) {
  if (map.reader != Reader::kAffine || map.inputs.empty()) return false;
  const Dims& strides = map.inputs[0].strides;
  return !std::is_sorted(strides.begin(), strides.end() - 1,
                         [](int64_t a, int64_t b) { return std::abs(a) > std::abs(b); });
}

class MapKernels final : public Family {
 public:
  MapKernels()
      : Family("map",
               SourcesOf({"kernels/common/cpu/functions.simd.h", "kernels/common/cpu/cast.simd.h",
                          "kernels/map/cpu/piecewise.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Map& map = task.form<Maps>().maps[0];
    Knob order{"o", {{0}}};
    if (map.reader == Reader::kAffine && map.rank() > 2)
      order.choices.push_back(
          {1, Prior::kFavourite, ReadsOutOfOrder(map) ? "" : "it is the same order"});
    Knob prefetch = PrefetchKnob(task);
    if (map.inputs.empty() || task.form<Maps>().structures[0].index_per_lane)
      prefetch.choices.resize(1);
    std::vector<Offer> offers =
        Combinations(name(), {GrainKnob(task), StreamKnob(task), prefetch, order});
    if (task.form<Maps>().structures[0].transposition) {
      Demote(offers, Prior::kOutsider, "it would gather every element");
    } else {
      ChoosePlain(offers);
    }
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    Recipe recipe;
    for (size_t i = 0; i < task.form<Maps>().maps.size(); ++i)
      MapStep(task, variant, i).AppendTo(recipe);
    return recipe;
  }
};

}  // namespace

const Family& CpuMapFamily() {
  static const MapKernels family;
  return family;
}

}  // namespace skud
