#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/index_add/families.h"
#include "kernels/map/families.h"

namespace skud {

namespace {

constexpr int kThreads = 256;

// One launch of `function`, with a thread for each of `extents`.
void Append(Recipe& recipe, const Task& task, const IndexAdd& add, const Variant& variant,
            const char* function, const Dims& extents) {
  KernelBuilder kernel(task, CudaIndexAddFamily(), variant);
  const Type element = Type::Scalar(add.output.element);
  const int64_t threads = Product(extents);
  const std::vector<std::string> fields{
      kernel.Add("out", Type::Pointer(variant.Get("a") != 0 ? Type::Atomic(element) : element),
                 {{0, add.output.slot}}),
      kernel.Pointer("x", add.x),
      kernel.Pointer("indices", add.indices),
      kernel.Pointer("source", add.source),
      kernel.Pointer("links", {.slot = task.workspace_slot(), .element = Element::kI64}),
      kernel.Divisors("extents", threads > 0 ? extents : Dims(extents.size(), 1)),
      kernel.Indices("out_strides", add.output.strides),
      kernel.Indices("x_strides", add.x.strides),
      kernel.Indices("source_strides", add.source.strides),
      kernel.Index("index_step", add.indices.strides[0]),
      kernel.Index("terms", add.terms),
      kernel.Index("places", add.extents[add.dim]),
      kernel.Index("threads", threads),
      kernel.Alarm()};
  kernel.AppendTo(
      recipe, std::max<int64_t>(CeilDiv(threads, kThreads), 1), kThreads,
      absl::Substitute("$0(IndexAddArguments<$1, $2, $3, $4, $5>{$6})", function, Spell(element),
                       Spell(add.indices.element), Spell(kernel.index()), extents.size(), add.dim,
                       absl::StrJoin(fields, ", ")));
}

class IndexAddKernels final : public Family {
 public:
  IndexAddKernels() : Family("indexadd", SourcesOf({"kernels/index_add/cuda/index_add.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    const bool has_few_terms = task.form<IndexAdd>().terms <= 64;
    std::vector<Offer> offers{
        {.variant = {name(), {{"l", 1}, {"a", 0}}}, .plain = !has_few_terms},
        {.variant = {name(), {{"l", 0}, {"a", 0}}},
         .pruned = has_few_terms ? "" : "every element would search all the indices",
         .plain = has_few_terms}};
    // An atomic on 16 bits would round after every term.
    if (Bits(task.call.element) >= 32)
      offers.push_back({.variant = {name(), {{"l", 0}, {"a", 1}}}, .prior = Prior::kFavourite});
    return {WithLaunchModes(task, std::move(offers))};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const IndexAdd& add = task.form<IndexAdd>();
    Recipe recipe;
    if (variant.Get("a") != 0) {
      AppendMap(recipe, task, add.copy());
      Dims source = add.extents;
      source[add.dim] = add.terms;
      Append(recipe, task, add, variant, "AddAtomically", source);
    } else if (variant.Get("l") != 0) {
      Dims places(add.extents.size(), 1);
      places[add.dim] = add.extents[add.dim];
      recipe.workspace_bytes = 8 * (places[add.dim] + add.terms);
      Append(recipe, task, add, variant, "LinkTerms", places);
      Append(recipe, task, add, variant, "AddInOrder<true>", add.extents);
    } else {
      Append(recipe, task, add, variant, "AddInOrder<false>", add.extents);
    }
    return recipe;
  }
};

}  // namespace

const Family& CudaIndexAddFamily() {
  static const IndexAddKernels family;
  return family;
}

}  // namespace skud
