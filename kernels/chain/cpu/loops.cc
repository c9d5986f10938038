#include "kernels/chain/families.h"
#include "kernels/chain/operations.cuh"
#include "kernels/chain/passes.h"
#include "kernels/common/cpu/loop_cursor.h"
#include "kernels/common/cpu/loop_family.h"
#include "kernels/common/portable/bank.cuh"

namespace skud {
namespace {

using Operation = Chain::Operation;
using Kind = Operation::Kind;
using Role = Chain::Tensor::Role;

// A row with no fold is cut into pieces of this many elements, so that threads can share it.
constexpr int64_t kPiece = 1 << 12;

// A Number holds every value of each type that a chain computes in.
template <typename Use>
Number WithCarrier(Element type, Use use) {
  if (type == Element::kF32) return use(portable::F32{});
  if (type == Element::kF64) return use(portable::F64{});
  return type == Element::kI32 ? use(portable::I32{}) : use(portable::I64{});
}

template <typename F, typename... M>
Number Invoke(M... arguments) {
  return F::Of(arguments...);
}

template <typename M>
Number Applied(Function function, M a, M b) {
#define SKUD_TAKES_Numbers true
#define SKUD_TAKES_Floats portable::math::kIsFloat<M>
#define SKUD_CASE(name, inputs, elements)                                   \
  if constexpr ((inputs) == 1 && SKUD_TAKES_##elements) {                   \
    if (function == Function::k##name) return Invoke<portable::name>(a);    \
  } else if constexpr ((inputs) == 2 && SKUD_TAKES_##elements) {            \
    if (function == Function::k##name) return Invoke<portable::name>(a, b); \
  }
  SKUD_ARITHMETIC_FUNCTIONS(SKUD_CASE)
#undef SKUD_CASE
#undef SKUD_TAKES_Floats
#undef SKUD_TAKES_Numbers
  __builtin_unreachable();
}

class Interpreter {
 public:
  Interpreter(const Chain& chain, void* const* pointers, const Dims& row)
      : chain_(chain),
        pointers_(pointers),
        row_(row),
        values_(chain.operations.size()),
        lost_(values_.size()) {}

  void Run(const ChainPasses& passes, int64_t first, int64_t last, const LoopThreads& threads) {
    for (int number = 0; number < std::ssize(passes.all); ++number) {
      const ChainPasses::Pass& pass = passes.all[number];
      for (int i = 0; i < std::ssize(values_); ++i) {
        const Operation& operation = chain_.operations[i];
        if (!operation.varies && operation.pass == number && operation.kind != Kind::kFold)
          values_[i] = ValueOf(operation, 0);
      }
      for (int64_t column = first; column < last; ++column) {
        if (column % kPiece == 0 && threads.IsInterrupted()) return;
        for (const int i : pass.computed) values_[i] = ValueOf(chain_.operations[i], column);
        for (const int i : pass.folds) Gather(i, /*is_first=*/column == first);
        for (const int t : pass.outputs) Store(chain_.tensors[t], column);
      }
    }
    for (const Chain::Tensor& tensor : chain_.tensors) {
      if (tensor.role == Role::kRowOutput && first == 0) Store(tensor, 0);
    }
  }

 private:
  Number ValueOf(const Operation& operation, int64_t column) const {
    if (operation.kind == Kind::kLiteral)
      return Decode(operation.type, chain_.literals[operation.index]);
    if (operation.kind == Kind::kLoad) return Load(chain_.tensors[operation.index], column);
    const Number a = values_[operation.arguments.front()];
    const Number b = values_[operation.arguments.back()];
    if (operation.function == Function::kWhere) return a != 0 ? values_[operation.arguments[1]] : b;
    return WithCarrier(chain_.operations[operation.arguments[0]].type,
                       [&]<typename M>(M) -> Number {
                         if (operation.kind == Kind::kFunction)
                           return Applied(operation.function, static_cast<M>(a), static_cast<M>(b));
                         return WithReals(operation.target, [&]<typename To>(To) -> Number {
                           return portable::As<To>(static_cast<M>(a));
                         });
                       });
  }

  Number Load(const Chain::Tensor& tensor, int64_t column) const {
    const Access& access = tensor.access;
    if (tensor.role == Role::kCoordinate)
      return static_cast<Number>(Dot(row_, access.strides) + column * access.strides.back());
    return WithReals(access.element, [&]<typename T>(T) -> Number {
      return portable::Carried(Cursor<const T>(access, pointers_, row_)[column]);
    });
  }

  void Store(const Chain::Tensor& tensor, int64_t column) const {
    WithCarrier(chain_.operations[tensor.value].type, [&]<typename M>(M) {
      WithReals(tensor.access.element, [&]<typename T>(T) {
        Cursor<T>(tensor.access, pointers_, row_)[column] =
            portable::AsStored<T>(static_cast<M>(values_[tensor.value]));
      });
      return 0;
    });
  }

  void Gather(int index, bool is_first) {
    const Operation& fold = chain_.operations[index];
    const Number term = values_[fold.arguments[0]];
    values_[index] = is_first ? term : WithCarrier(fold.type, [&]<typename M>(M) -> Number {
      auto total = static_cast<M>(values_[index]);
      if (fold.function != Function::kAdd || !IsFloat(fold.type))
        return Applied(fold.function, total, static_cast<M>(term));
      auto recent = static_cast<M>(lost_[index] + term);
      portable::Bank(total, recent);
      lost_[index] = recent;
      return total;
    });
  }

  const Chain& chain_;
  void* const* pointers_;
  const Dims& row_;
  std::vector<Number> values_;
  std::vector<Number> lost_;  // By each sum's roundings.
};

void RunChain(const Chain& chain, LoopThreads threads, void* const* pointers) {
  const ChainPasses passes(chain, /*keeps=*/false);
  const int64_t piece = chain.folds() > 0 ? std::max<int64_t>(chain.length, 1) : kPiece;
  const int64_t pieces = std::max<int64_t>(CeilDiv(chain.length, piece), 1);
  threads.ForEach(Product(chain.outer) * pieces, [&](int64_t i) {
    const int64_t first = i % pieces * piece;
    const Dims row = Unravel(i / pieces, chain.outer);
    Interpreter(chain, pointers, row)
        .Run(passes, first, std::min(first + piece, chain.length), threads);
  });
}

Loops LoopsOfChain(const Task& task) {
  const auto run = [&chain = task.form<Chain>()](LoopThreads threads, int /*side*/,
                                                 void* const* pointers) {
    RunChain(chain, threads, pointers);
  };
  return {.run = run, .changes_bits = true};
}

}  // namespace

const Family& ChainLoopFamily() {
  static const LoopFamily family(LoopsOfChain);
  return family;
}

}  // namespace skud
