#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "kernels/chain/list.h"
#include "kernels/chain/terms.h"
#include "kernels/map/simplify.h"
#include "kernels/map/structure.h"

namespace skud {
namespace {

using Operation = Chain::Operation;
using Kind = Operation::Kind;
using Role = Chain::Tensor::Role;

// Merges the dims. With no fold, any dim can be the row, and the last one is.
void CutIntoRows(Chain& chain, const Dims& shape, int dim) {
  const bool has_rows = chain.folds() > 0 || std::ranges::count(chain.tensors, Role::kRowOutput,
                                                                &Chain::Tensor::role) > 0;
  Map map{.extents = shape, .output = {.strides = Dims(shape.size())}};
  for (const Chain::Tensor& tensor : chain.tensors) map.inputs.push_back(tensor.access);
  if (has_rows) map.extents[dim] = 1;
  MergeDims(map);
  const bool is_single = Product(map.extents) == 1;
  for (size_t i = 0; i < chain.tensors.size(); ++i) {
    Dims& strides = chain.tensors[i].access.strides;
    Dims merged = is_single ? Dims{0} : map.inputs[i].strides;
    if (has_rows) merged.push_back(shape[dim] == 1 ? 0 : strides[dim]);
    if (merged.size() == 1) merged.insert(merged.begin(), 0);
    // An empty row's inputs may have no element to read.
    if (has_rows && shape[dim] == 0 && chain.tensors[i].role == Role::kInput) merged.back() = 1;
    strides = std::move(merged);
  }
  chain.outer = map.extents;
  if (has_rows) chain.outer.push_back(shape[dim]);
  if (chain.outer.size() == 1) chain.outer.insert(chain.outer.begin(), 1);
  chain.length = chain.outer.back();
  chain.outer.pop_back();
}

// How much vectors along a dim would carry: the contiguous bytes, as far as its extent fills them.
int64_t WorthAlong(const Chain& chain, size_t dim, int64_t extent) {
  int64_t bytes = 0;
  for (const Chain::Tensor& tensor : chain.tensors) {
    const bool is_streamed = tensor.role == Role::kInput || tensor.role == Role::kOutput;
    const int64_t stride = tensor.access.strides[dim];
    if (is_streamed && (stride == 1 || stride == 0))
      bytes += (1 + stride) * tensor.access.element_bytes();
  }
  return bytes * std::min<int64_t>(extent, 16);
}

std::optional<int> StepOf(int64_t stride) {
  return stride >= -1 && stride <= 2 ? std::optional(static_cast<int>(stride)) : std::nullopt;
}

void FindAlignments(Chain& chain) {
  const auto is_contiguous = [](const Chain::Tensor& t) {
    return t.role != Role::kCoordinate && t.step == 1;
  };
  int64_t widest = 0;
  for (int i = 0; i < std::ssize(chain.tensors); ++i) {
    const Chain::Tensor& tensor = chain.tensors[i];
    if (!is_contiguous(tensor)) continue;
    const Chain::Tensor& lead = chain.tensors[chain.lead];
    // Stores gain most from alignment.
    if (widest == 0 || std::pair(tensor.is_written(), !tensor.is_shared) >
                           std::pair(lead.is_written(), !lead.is_shared))
      chain.lead = i;
    widest = std::max(widest, tensor.access.element_bytes());
  }
  if (widest == 0 || chain.runs_abreast || chain.length <= 1) return;
  chain.lanes = static_cast<int>(kVectorBytes / widest);
  const auto keeps_pace = [&](const Access& a, const Access& b) {
    for (size_t d = 0; d < chain.outer.size(); ++d) {
      if ((a.strides[d] - b.strides[d]) % chain.lanes != 0) return false;
    }
    return (a.origin - b.origin) % chain.lanes == 0;
  };
  const Access& lead = chain.tensors[chain.lead].access;
  chain.even =
      chain.length % chain.lanes == 0 && keeps_pace(lead, {.strides = Dims(chain.outer.size())});
  for (Chain::Tensor& tensor : chain.tensors)
    tensor.is_aligned = is_contiguous(tensor) && keeps_pace(tensor.access, lead);
}

void Classify(Chain& chain) {
  const size_t across = chain.outer.size() - 1;
  chain.runs_abreast =
      chain.folds() > 0 && !chain.is_invariant &&
      WorthAlong(chain, across, chain.outer.back()) > WorthAlong(chain, across + 1, chain.length);
  for (Chain::Tensor& tensor : chain.tensors) {
    const Dims& strides = tensor.access.strides;
    tensor.step = StepOf(strides.back());
    if (chain.runs_abreast) tensor.step_across = StepOf(strides[across]);
    tensor.is_shared = Product(chain.outer) > 1 &&
                       std::all_of(strides.begin(), strides.end() - 1, std::logical_not());
  }
  FindAlignments(chain);
}

void MarkPasses(Chain& chain) {
  std::vector<bool> follows_a_sum;
  for (Operation& operation : chain.operations) {
    const bool folds = operation.kind == Kind::kFold;
    bool follows = folds && operation.function == Function::kAdd && IsFloat(operation.type);
    operation.varies = operation.kind == Kind::kLoad && chain.tensors[operation.index].step != 0;
    for (const int argument : operation.arguments) {
      operation.varies = !folds && (operation.varies || chain.operations[argument].varies);
      operation.pass = std::max(operation.pass, chain.operations[argument].pass + (folds ? 1 : 0));
      follows = follows || follows_a_sum[argument];
    }
    follows_a_sum.push_back(follows);
  }
  for (Chain::Tensor& tensor : chain.tensors)
    tensor.follows_a_sum = tensor.is_written() && follows_a_sum[tensor.value];
}

// An error far under a narrow float's last bit must not reach a wider output, or anything that
// could make a step or a great deal of it.
void MarkRough(Chain& chain) {
  using enum Function;
  const auto is_narrow = [](Element element) { return element != MathElement(element); };
  std::vector<bool> is_exact(chain.operations.size());
  for (const Chain::Tensor& tensor : chain.tensors) {
    if (tensor.is_written() && !is_narrow(tensor.access.element)) is_exact[tensor.value] = true;
  }
  for (size_t i = chain.operations.size(); i-- > 0;) {
    Operation& operation = chain.operations[i];
    const Function function = operation.function;
    const bool rounds = operation.kind == Kind::kCast && is_narrow(operation.target);
    const bool magnifies = !IsFloat(operation.type) ||
                           std::set{kFloor, kCeil, kRound, kSin, kCos, kPow}.contains(function);
    for (const int argument : operation.arguments) {
      if (!rounds && (is_exact[i] || magnifies)) is_exact[argument] = true;
    }
    const bool has_rough_form =
        std::set{kDiv, kReciprocal, kGelu, kGeluTanh, kSilu, kSigmoid}.contains(function) ||
        (function == kExp && operation.index != 0);
    // An inverse root is never rounded just once, so the hardware's is as good as any.
    operation.is_rough =
        operation.type == Element::kF32 && (function == kRsqrt || (has_rough_form && !is_exact[i]));
  }
}

}  // namespace

int Chain::passes() const { return 1 + std::ranges::max(operations, {}, &Operation::pass).pass; }

int Chain::folds() const {
  return static_cast<int>(std::ranges::count(operations, Kind::kFold, &Operation::kind));
}

bool Chain::has_float_sums() const { return std::ranges::any_of(tensors, &Tensor::follows_a_sum); }

bool Chain::writes_in_last_pass() const {
  return std::ranges::any_of(tensors, [&, last = passes() - 1](const Tensor& tensor) {
    return tensor.role == Role::kOutput && PassOf(tensor) == last;
  });
}

std::string Chain::digest() const {
  std::string text;
  for (const Chain::Tensor& t : tensors) {
    absl::StrAppend(&text,
                    absl::StrJoin({static_cast<int>(t.role), static_cast<int>(t.access.element),
                                   t.value, t.step.value_or(9), t.step_across.value_or(9),
                                   int{t.is_shared}, int{t.is_aligned}},
                                  ","),
                    ";");
  }
  for (const Chain::Operation& o : operations) {
    absl::StrAppend(&text, static_cast<int>(o.kind), Name(o.type), Name(o.function), o.index,
                    Name(o.target), absl::StrJoin(o.arguments, ","), ";");
  }
  return Digest(text);
}

int Chain::CostOf(const Operation& operation) {
  using enum Function;
  if (operation.kind == Kind::kCast) return 2;
  if (IsApproximate(operation.function)) return operation.is_rough ? 6 : 14;
  const bool divides = std::set{kDiv, kReciprocal, kSqrt, kRsqrt}.contains(operation.function);
  return divides && !operation.is_rough ? 8 : 1;
}

Chain ChainOf(const Call& call) {
  Chain chain = ListChain(call);
  CutIntoRows(chain, TermsOf(call).shape, call.attributes.dim);
  MarkRough(chain);
  // Whether a function is rough depends on where the chain ends, which may differ from graph to
  // graph.
  if (call.is_batch_invariant()) {
    chain.is_invariant = chain.folds() > 0;
    for (Operation& operation : chain.operations)
      chain.is_invariant |= std::exchange(operation.is_rough, false);
  }
  Classify(chain);
  MarkPasses(chain);
  return chain;
}

}  // namespace skud
