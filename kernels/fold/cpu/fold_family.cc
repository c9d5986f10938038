#include <algorithm>
#include <bit>
#include <cstdlib>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cpu/host_builder.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/fold/families.h"

namespace skud {

namespace {

// As folding.simd.h and rows.simd.h have them.
enum Phase : uint8_t { kWholeRows, kFirstOfTwo, kSecondOfTwo };
constexpr int64_t kBlockVectors = 128;
constexpr int64_t kMostStateVectors = 3;

constexpr int64_t kLeastPartElements = 4096;  // Over all the rows of a task.
constexpr int64_t kMostPartialBytes = 4 << 20;

// A longer row would not stay in the second cache, as kept values or to be prefetched.
constexpr int64_t kMostKeptBytes = 512 << 10;

// A reduction's loops, innermost first. Their tensors are the output and the input.
struct Folding {
  explicit Folding(const Task& task)
      : reduction(task.form<Reduction>()),
        length(Product(reduction.inner)),
        size(reduction.input.element_bytes()),
        vector_bytes(task.device.host.vector_bytes),
        lanes(vector_bytes * 8 / Bits(task.math().value_or(Element::kF32))) {
    Dims extents = reduction.outer;
    extents.insert(extents.end(), reduction.inner.begin(), reduction.inner.end());
    inner = LoopsOver(extents, {reduction.output.strides, reduction.input.strides});
    outer.assign(inner.begin() + std::ssize(reduction.inner), inner.end());
    inner.resize(reduction.inner.size());
  }

  // The outer loop along which the input moves least.
  size_t across() const {
    const auto distance = [](const Loop& loop) { return std::abs(loop.strides[1]) - 1ULL; };
    return std::ranges::min_element(outer, {}, distance) - outer.begin();
  }

  // The share of each vector that holds elements, less for those that must be gathered.
  double Fill(const Loop& loop) const {
    constexpr double kGathered = 0.1;
    return static_cast<double>(std::min(loop.extent, 2 * lanes)) *
           (loop.strides[1] == 1 ? 1 : kGathered);
  }
  double RowsOverColumns() const { return Fill(inner[0]) / Fill(outer[across()]); }

  const Reduction& reduction;
  const int64_t length;
  const int64_t size;
  const int64_t vector_bytes;
  const int64_t lanes;
  std::vector<Loop> outer;
  std::vector<Loop> inner;
};

// How one family lays a fold's rows out in tasks.
struct Cut {
  std::vector<Loop> outer;
  int tensors = 2;
  int64_t rows_per_task = 1;
  int64_t state_bytes = 0;  // Of one task.
};

// It follows from the problem and these two alone, so under bit_stable it is fixed.
int64_t PartLength(const Task& task, const Folding& f, const Cut& cut, int most_parts) {
  const int64_t room = std::min(task.call.problem.contract.workspace_bytes, kMostPartialBytes);
  const int64_t parts =
      std::min({int64_t{most_parts}, f.length / CeilDiv(kLeastPartElements, cut.rows_per_task),
                room / cut.state_bytes / StepsOf(cut.outer)});
  return parts <= 1 ? f.length : RoundUp(CeilDiv(f.length, parts), 64);
}

Knob PartsKnob(const Task& task, const Folding& f, const Cut& cut) {
  return PartsKnob(task, task.call.is_bit_stable(), StepsOf(cut.outer),
                   [&](int parts) { return PartLength(task, f, cut, parts); });
}

Knob StoresKnob(const Task& task, const Folding& f) {
  return f.reduction.rewrites ? StreamKnob(task) : Knob{"s", {{0}}};
}

// Under bit_stable one family alone is offered, as the key says. Otherwise the better leads.
std::vector<Offer> Ranked(const Task& task, const Folding& f, bool is_rows,
                          std::vector<Offer> offers) {
  const double lead = is_rows ? f.RowsOverColumns() : 1 / f.RowsOverColumns();
  const bool is_stable = task.call.is_bit_stable();
  if (is_stable && (f.reduction.lanes > 1 || task.call.is_batch_invariant()) != is_rows) return {};
  if (is_stable || lead > 1 || (lead == 1 && is_rows)) {
    ChoosePlain(offers);
  } else {
    Demote(offers, Prior::kGood,
           lead < 0.2 ? "its vectors would be gathered, or mostly empty" : "");
  }
  return offers;
}

// One step, or two if the rows are cut into parts. `kernel` has its family's own arguments.
Recipe BuildPhases(const Task& task, const Folding& f, const Cut& cut, int64_t part_length,
                   HostBuilder kernel, const char* header, const std::string& body,
                   int64_t scratch_bytes) {
  const Reduction& r = f.reduction;
  const int64_t parts = CeilDiv(f.length, part_length);
  const int64_t tasks = StepsOf(cut.outer);
  const Element math = MathElement(r.input.element);
  kernel.Pointer("out", r.output);
  kernel.Pointer("in", r.input);
  Dims steps;
  for (const char* name : {"weight", "bias"}) {
    const bool exists = steps.size() < r.parameters.size();
    kernel.Pointer(name, exists ? r.parameters[steps.size()] : r.input);
    steps.push_back(exists ? r.parameters[steps.size()].strides[0] : 0);
  }
  kernel.Indices("steps", steps);
  kernel.Pointer("partials", {.slot = parts > 1 ? task.workspace_slot() : r.output.slot});
  kernel.Nest("outer", cut.outer, cut.tensors);
  kernel.Nest("inner", f.inner, 2);
  kernel.Index("length", f.length);
  kernel.Index("parts", parts);
  kernel.Index("part_length", part_length);
  kernel.Index("rewrites", r.rewrites ? 1 : 0);
  kernel.Scalar("eps", math, Encode(math, r.eps).value_or(ElementBits{}));

  Recipe recipe{.workspace_bytes = parts > 1 ? tasks * parts * cut.state_bytes : 0};
  for (const Phase phase :
       parts > 1 ? std::vector{kFirstOfTwo, kSecondOfTwo} : std::vector{kWholeRows}) {
    HostBuilder step = kernel;
    step.Index("phase", phase);
    const bool only_joins = phase == kSecondOfTwo && !r.rewrites;
    step.AppendTo(recipe, {header}, body, only_joins ? tasks : tasks * parts,
                  only_joins ? parts * cut.state_bytes
                             : cut.rows_per_task * part_length * f.size * (r.rewrites ? 2 : 1),
                  scratch_bytes);
  }
  return recipe;
}

std::string SpellFold(const Reduction& reduction) {
  return absl::StrCat("folds::", Name(reduction.fold), "<", Spell(reduction.input.element), ">");
}

class RowsKernels final : public Family {
 public:
  RowsKernels() : Family("rows", SourcesOf({"kernels/fold/cpu/rows.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Folding f(task);
    return {Ranked(
        task, f, /*is_rows=*/true,
        Combinations(name(), {PartsKnob(task, f, CutOf(f)), GrainKnob(task), StoresKnob(task, f),
                              PrefetchKnob(task, /*likeliest=*/8192)}))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Folding f(task);
    const Reduction& r = f.reduction;
    const int64_t part_length = PartLength(task, f, CutOf(f), variant.Get("k"));
    const int64_t blocks = CeilDiv(f.length, kBlockVectors * f.lanes);
    const int64_t block_bytes = (kBlockVectors + kMostStateVectors) * f.vector_bytes;
    const bool fits = part_length == f.length && blocks <= kMostKeptBytes / block_bytes;
    const bool is_softmax = r.fold == Fold::kSoftmax;
    const auto is_unit = [](const Access& parameter) { return parameter.strides[0] == 1; };
    const bool is_contiguous = f.inner[0].strides[1] == 1 &&
                               std::ranges::all_of(r.parameters, is_unit) &&
                               (!r.rewrites || f.inner[0].strides[0] == 1);

    HostBuilder kernel(task, *this, variant);
    kernel.Index("streams", variant.Get("s"));
    kernel.Index("keeps", is_softmax && fits ? 1 : 0);
    kernel.Index("ahead", variant.Get("p"));
    kernel.Index("rewrite_ahead", fits ? f.outer[0].strides[1] * f.size : variant.Get("p"));
    return BuildPhases(task, f, CutOf(f), part_length, kernel, "kernels/fold/cpu/rows.simd.h",
                       absl::Substitute("FoldRows<$0, $1>(a, begin, end, scratch)", SpellFold(r),
                                        Spell(!is_contiguous)),
                       is_softmax ? (fits ? blocks : 1) * block_bytes : 0);
  }

 private:
  static Cut CutOf(const Folding& f) {
    return {.outer = f.outer, .state_bytes = kMostStateVectors * f.vector_bytes};
  }
};

class ColumnsKernels final : public Family {
 public:
  ColumnsKernels() : Family("columns", SourcesOf({"kernels/fold/cpu/columns.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const Folding f(task);
    const Loop& across = f.outer[f.across()];
    Knob widths{"w", {{kUsualWidth}}};
    for (const int width : {16, 64}) {
      if (task.call.is_bit_stable()) break;
      const bool differs = across.extent > std::min(width, kUsualWidth) * f.lanes;
      widths.choices.push_back(
          {width, Prior::kGood, differs ? "" : "there are too few rows to differ"});
    }
    return {Ranked(task, f, /*is_rows=*/false,
                   Combinations(name(), {widths, PartsKnob(task, f, CutOf(f, kUsualWidth)),
                                         GrainKnob(task), StoresKnob(task, f)}))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Folding f(task);
    const Cut cut = CutOf(f, variant.Get("w"));
    const Loop& across = f.outer[f.across()];
    const int64_t width = RoundUp(cut.rows_per_task, f.lanes);
    const int64_t levels = std::bit_width(static_cast<uint64_t>(f.length));

    HostBuilder kernel(task, *this, variant);
    kernel.Index("streams", across.strides[0] == 1 ? variant.Get("s") : 0);
    kernel.Index("rows", across.extent);
    kernel.Index("width", width);
    kernel.Index("levels", levels);
    kernel.Indices("across", across.strides);
    kernel.Index("ahead", kBlockDepth * f.inner[0].strides[1] * f.size);
    return BuildPhases(
        task, f, cut, PartLength(task, f, cut, variant.Get("k")), kernel,
        "kernels/fold/cpu/columns.simd.h",
        absl::Substitute("FoldColumns<$0>(a, begin, end, scratch)", SpellFold(f.reduction)),
        (levels + 1) * cut.state_bytes);
  }

 private:
  static constexpr int kUsualWidth = 256;
  static constexpr int64_t kBlockDepth = 8;  // As columns.simd.h has it.

  static Cut CutOf(const Folding& f, int vectors) {
    Cut cut{.outer = f.outer, .tensors = 3};
    const Loop across = f.outer[f.across()];
    cut.rows_per_task = std::min(across.extent, vectors * f.lanes);
    const int64_t width = RoundUp(cut.rows_per_task, f.lanes);
    cut.outer[f.across()] = {CeilDiv(across.extent, width),
                             {width * across.strides[0], width * across.strides[1], width}};
    cut.state_bytes = width / f.lanes * kMostStateVectors * f.vector_bytes;
    return cut;
  }
};

class StripsKernels final : public Family {
 public:
  StripsKernels() : Family("strips", SourcesOf({"kernels/fold/cpu/strips.simd.h"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (task.call.is_bit_stable()) return {};
    const Folding f(task);
    const int64_t longest = RoundedUp({f.length})[0];  // Of its key.
    if (f.inner.size() > 1 || (f.reduction.lanes == 1 && f.length > 1)) return {};
    Knob turns{"t"};
    if (longest <= kLongestTurned) turns.choices.push_back({1});
    if (longest > f.lanes && longest <= kLongestFlat) turns.choices.push_back({0});
    if (turns.choices.size() == 2)
      turns.choices[longest <= 2 * f.lanes ? 1 : 0].prior = Prior::kGood;
    std::vector<Offer> offers =
        Combinations(name(), {turns, GrainKnob(task), StoresKnob(task, f), PrefetchKnob(task)});
    if (f.outer[0].extent < f.lanes)
      Demote(offers, Prior::kOutsider, "there are too few rows side by side");
    return {std::move(offers)};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Folding f(task);
    const Loop across = f.outer[0];
    Cut cut{.outer = f.outer, .rows_per_task = f.lanes};
    cut.outer[0] = {CeilDiv(across.extent, f.lanes),
                    {f.lanes * across.strides[0], f.lanes * across.strides[1]}};
    int64_t reach = f.length;
    for (const Loop& loop : f.outer)
      reach += std::max<int64_t>(loop.strides[1], 0) * (loop.extent - 1);

    HostBuilder kernel(task, *this, variant);
    kernel.Index("streams", variant.Get("s"));
    kernel.Index("rows", across.extent);
    kernel.Indices("across", across.strides);
    kernel.Index("reach", reach);
    const std::string fold = SpellFold(f.reduction);
    // A length of 1 or 2 is the same for its whole key.
    const std::string strip = variant.Get("t") != 0 ? absl::Substitute("TurnedStrip<$0, $1>", fold,
                                                                       f.length <= 2 ? f.length : 0)
                                                    : absl::Substitute("FlatStrip<$0>", fold);
    const bool streams_in = across.strides[1] == f.length && !task.stays_in_cache();
    kernel.Index("ahead", streams_in ? variant.Get("p") : 0);
    return BuildPhases(task, f, cut, f.length, kernel, "kernels/fold/cpu/strips.simd.h",
                       absl::Substitute("FoldStrips<$0, $1>(a, begin, end)", fold, strip), 0);
  }

 private:
  // As strips.simd.h has them.
  static constexpr int64_t kLongestTurned = 32;
  static constexpr int64_t kLongestFlat = 256;
};

}  // namespace

const Family& CpuStripsFamily() {
  static const StripsKernels family;
  return family;
}

const Family& CpuRowsFamily() {
  static const RowsKernels family;
  return family;
}

const Family& CpuColumnsFamily() {
  static const ColumnsKernels family;
  return family;
}

}  // namespace skud
