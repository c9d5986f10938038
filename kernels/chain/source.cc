#include "kernels/chain/source.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace skud {
namespace {

using Operation = Chain::Operation;
using Kind = Operation::Kind;
using Role = Chain::Tensor::Role;

std::string SpellStride(std::optional<int> step) { return step ? absl::StrCat(*step) : "kAnyStep"; }

// A cast or a function.
std::string SpellComputed(const Operation& operation, const std::string& arguments) {
  if (operation.kind == Kind::kCast)
    return absl::Substitute("As<$0>($1)", Spell(operation.target), arguments);
  if (operation.function == Function::kWhere) return absl::StrCat("Picked(", arguments, ")");
  const bool compares = operation.function >= Function::kEq && operation.function <= Function::kLe;
  return absl::Substitute(
      compares ? "Flag($0::Of($1))" : (operation.is_rough ? "Roughly<$0>($1)" : "$0::Of($1)"),
      Name(operation.function), arguments);
}

std::string SpellTensor(size_t index, const Chain::Tensor& t, bool is_aligned, int pass) {
  return absl::Substitute("  using T$0 = Tensor<$0, $1, $2, $3, $4, $5, $6, $7>;\n", index,
                          Spell(t.access.element), Spell(t.role == Role::kCoordinate),
                          SpellStride(t.step), SpellStride(t.step_across), Spell(t.is_shared),
                          Spell(is_aligned), pass);
}

std::string SpellOfThen(const Then& then, const Operation& operation) {
  if (operation.kind == Kind::kLoad)
    return then.Reads(operation.index) ? absl::Substitute("io.Load(T$0{})", operation.index) : "y";
  if (operation.kind == Kind::kLiteral)
    return absl::Substitute("io.Literal($0{}, $1)", Spell(operation.type), operation.index);
  const std::string arguments =
      absl::StrJoin(operation.arguments, ", ",
                    [](std::string* out, int argument) { absl::StrAppend(out, "v", argument); });
  const Operation& bound = then.chain.operations[operation.arguments.back()];
  const bool bounds =
      operation.function == Function::kMaximum || operation.function == Function::kMinimum;
  if (bounds && bound.kind == Kind::kLiteral &&
      !std::isnan(Decode(bound.type, then.chain.literals[bound.index])))
    return absl::StrCat(operation.function == Function::kMaximum ? "AtLeast(" : "AtMost(",
                        arguments, ")");
  return SpellComputed(operation, arguments);
}

class Emitter {
 public:
  Emitter(const Chain& chain, const ChainPasses& passes, bool is_for_gpu)
      : chain_(chain), passes_(passes), is_for_gpu_(is_for_gpu) {}

  std::string Source() const {
    std::string fields;
    std::string beginnings;
    std::string steps;
    for (int i = 0; i < count(); ++i) {
      const Operation& operation = chain_.operations[i];
      if (!operation.varies)
        absl::SubstituteAndAppend(&fields, "    Of<$0> v$1;\n", Spell(operation.type), i);
    }
    for (int pass = 0; pass < std::ssize(passes_.all); ++pass) {
      constexpr char kBranch[] = "    if constexpr (kPass == $0) {\n$1    }\n";
      absl::SubstituteAndAppend(&beginnings, kBranch, pass, Beginning(pass));
      absl::SubstituteAndAppend(&steps, kBranch, pass, Step(passes_.all[pass]));
    }
    return absl::Substitute(R"(struct Chain {
$0  static constexpr int kPasses = $1;
  static constexpr bool kWritesLast = $2;
  template <template <typename> class Of>
  struct Row {
$3  };
  template <int kPass>
  static $4 void Begin([[maybe_unused]] auto& row, [[maybe_unused]] auto& io) {
$5  }
  template <int kPass>
  static $4 void Step([[maybe_unused]] const auto& row, [[maybe_unused]] auto& io) {
$6  }
};
)",
                            Types(), passes_.all.size(), Spell(chain_.writes_in_last_pass()),
                            fields, is_for_gpu_ ? "SKUD_INLINE" : "SKUD_FORCED", beginnings, steps);
  }

 private:
  int count() const { return static_cast<int>(chain_.operations.size()); }

  std::string Types() const {
    std::string text;
    std::vector<std::string> lists[3];
    for (size_t i = 0; i < chain_.tensors.size(); ++i) {
      const Chain::Tensor& t = chain_.tensors[i];
      text += SpellTensor(i, t, is_for_gpu_ && t.is_aligned, t.is_written() ? chain_.PassOf(t) : 0);
      if (t.role == Role::kInput && t.step != 0) lists[0].push_back(absl::StrCat("T", i));
      if (t.role == Role::kOutput) lists[1].push_back(absl::StrCat("T", i));
    }
    for (int i = 0; i < count(); ++i) {
      const Operation& fold = chain_.operations[i];
      if (fold.kind != Kind::kFold) continue;
      absl::SubstituteAndAppend(&text, "  using Fold$0 = Total<$1, $2, $3, $4>;\n", i,
                                lists[2].size(), Spell(fold.type), Name(fold.function),
                                fold.pass - 1);
      lists[2].push_back(absl::StrCat("Fold", i));
    }
    if (is_for_gpu_) absl::StrAppend(&text, "  using Lead = T", chain_.lead, ";\n");
    return absl::Substitute(
        "$0  using Inputs = List<$1>;\n  using Outputs = List<$2>;\n  using Totals = List<$3>;\n",
        text, absl::StrJoin(lists[0], ", "), absl::StrJoin(lists[1], ", "),
        absl::StrJoin(lists[2], ", "));
  }

  // How a value is named where elements are computed, or else where a row's values are.
  std::string NameOf(int value, bool in_step) const {
    if (chain_.operations[value].varies) return absl::StrCat("v", value);
    return absl::Substitute(in_step ? "io.Spread(row.v$0)" : "row.v$0", value);
  }

  std::string ValueOf(int index) const {
    const Operation& operation = chain_.operations[index];
    const std::string arguments = absl::StrJoin(
        operation.arguments, ", ",
        [&](std::string* out, int argument) { *out += NameOf(argument, operation.varies); });
    switch (operation.kind) {
      case Kind::kLoad:
        return absl::Substitute("io.Load(T$0{})", operation.index);
      case Kind::kLiteral:
        return absl::Substitute("io.Literal($0{}, $1)", Spell(operation.type), operation.index);
      case Kind::kFold:
        return absl::Substitute("io.TotalOf(Fold$0{})", index);
      default:
        return SpellComputed(operation, arguments);
    }
  }

  std::string Beginning(int pass) const {
    std::string text;
    for (int i = 0; i < count(); ++i) {
      if (!chain_.operations[i].varies && chain_.operations[i].pass == pass)
        absl::SubstituteAndAppend(&text, "      row.v$0 = $1;\n", i, ValueOf(i));
    }
    for (size_t i = 0; i < chain_.tensors.size(); ++i) {
      const Chain::Tensor& tensor = chain_.tensors[i];
      if (tensor.role == Role::kRowOutput && pass + 1 == std::ssize(passes_.all))
        absl::SubstituteAndAppend(&text, "      io.Store(T$0{}, row.v$1);\n", i, tensor.value);
    }
    return text;
  }

  std::string Step(const ChainPasses::Pass& pass) const {
    const std::vector<int>& kept = passes_.kept;
    const auto place = [&](int value) { return std::ranges::find(kept, value) - kept.begin(); };
    std::string text;
    for (const int i : pass.recalled) {
      absl::SubstituteAndAppend(&text, "      const auto v$0 = io.Kept($1{}, $2);\n", i,
                                Spell(chain_.operations[i].type), place(i));
    }
    for (const int i : pass.computed) {
      absl::SubstituteAndAppend(&text, "      const auto v$0 = $1;\n", i, ValueOf(i));
      if (place(i) < std::ssize(kept))
        absl::SubstituteAndAppend(&text, "      io.Keep(v$0, $1);\n", i, place(i));
    }
    for (const int i : pass.folds) {
      absl::SubstituteAndAppend(&text, "      io.Gather(Fold$0{}, $1);\n", i,
                                NameOf(chain_.operations[i].arguments[0], /*in_step=*/true));
    }
    for (const int i : pass.outputs) {
      absl::SubstituteAndAppend(&text, "      io.Store(T$0{}, $1);\n", i,
                                NameOf(chain_.tensors[i].value, /*in_step=*/true));
    }
    return text;
  }

  const Chain& chain_;
  const ChainPasses& passes_;
  const bool is_for_gpu_;
};

}  // namespace

std::string ChainSource(const Chain& chain, const ChainPasses& passes, bool is_for_gpu) {
  return Emitter(chain, passes, is_for_gpu).Source();
}

void DeclareChainArguments(KernelParameters& kernel, const Chain& chain) {
  std::vector<Word> pointers;
  pointers.reserve(chain.tensors.size());
  for (const Chain::Tensor& tensor : chain.tensors)
    pointers.push_back({tensor.access.displacement(), tensor.access.slot});
  kernel.Add(
      "data",
      Type::Array(Type::Pointer(Type::Scalar(Element::kU8)), static_cast<int>(pointers.size())),
      pointers);
  std::vector<Word> literals;
  literals.reserve(chain.literals.size());
  for (const ElementBits& bits : chain.literals)
    literals.push_back({static_cast<int64_t>(bits[0])});
  if (literals.empty()) literals.emplace_back();
  kernel.Add("literals",
             Type::Array(Type::Scalar(Element::kI64), static_cast<int>(literals.size())), literals);
}

std::string ThenSource(const Then& then, bool is_for_gpu) {
  const Chain& chain = then.chain;
  std::string tensors;
  std::vector<std::string> inputs;
  for (size_t i = 0; i < chain.tensors.size(); ++i) {
    if (!then.Reads(i)) continue;
    Chain::Tensor tensor = chain.tensors[i];
    tensor.step = tensor.step.value_or(Then::kAnyStep);
    tensor.step_across = 0;
    tensors += SpellTensor(i, tensor, /*is_aligned=*/false, /*pass=*/0);
    inputs.push_back(absl::StrCat("T", i));
  }
  int widest = Bits(MathElement(then.element));
  int cost = 0;
  std::string steps;
  for (size_t i = 0; i < chain.operations.size(); ++i) {
    const Operation& operation = chain.operations[i];
    widest = std::max(widest, Bits(operation.type));
    cost += Chain::CostOf(operation);
    absl::SubstituteAndAppend(&steps, "    const auto v$0 = $1;\n", i,
                              SpellOfThen(then, operation));
  }
  std::string result = "y";
  if (!then.is_identity()) {
    const Chain::Tensor& output = chain.tensors.back();
    result = absl::StrCat("v", output.value);
    if (const Element cast = output.access.element;
        cast != then.element && cast != chain.operations[output.value].type) {
      result = absl::Substitute("As<$0>($1)", Spell(cast), result);
      widest = std::max(widest, cast == Element::kU32 ? 64 : Bits(cast));
    }
  }
  return absl::Substitute(
      R"(struct Then {
$0  using Inputs = List<$1>;
  using Out = $2;
  static constexpr int kTensors = $3, kLiterals = $4, kWidestBytes = $5;
  static constexpr bool kIsFlat = $6;
  static $7 auto Of([[maybe_unused]] auto y, [[maybe_unused]] const auto& io) {
$8    return AsStored<Out>($9);
  }
};
)",
      tensors, absl::StrJoin(inputs, ", "), Spell(then.element),
      std::max<size_t>(chain.tensors.size(), 1), chain.literals.size(), widest / 8,
      absl::StrCat(Spell(then.is_flat()),
                   ", kIsShort = ", Spell(then.is_flat() && cost <= 20 && inputs.size() <= 5)),
      is_for_gpu ? "SKUD_INLINE" : "SKUD_FORCED", steps, result);
}

void DeclareThenArguments(KernelParameters& kernel, const Then& then) {
  const Chain& chain = then.chain;
  std::vector<Word> pointers;
  std::vector<Word> numbers{{chain.outer[1]}, {chain.outer[2]}};
  for (size_t i = 0; i < std::max<size_t>(chain.tensors.size(), 1); ++i) {
    const bool is_read = i < chain.tensors.size() && then.Reads(i);
    const Access access = is_read ? chain.tensors[i].access : Access{.strides = Dims(4)};
    pointers.push_back({access.displacement(), access.slot});
    for (const int64_t stride : access.strides) numbers.push_back({stride});
  }
  for (const ElementBits& bits : chain.literals) numbers.push_back({static_cast<int64_t>(bits[0])});
  kernel.Add(
      "then_data",
      Type::Array(Type::Pointer(Type::Scalar(Element::kU8)), static_cast<int>(pointers.size())),
      pointers);
  kernel.Add("then_numbers",
             Type::Array(Type::Scalar(Element::kI64), static_cast<int>(numbers.size())), numbers);
}

}  // namespace skud
