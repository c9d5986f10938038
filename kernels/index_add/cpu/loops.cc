#include "kernels/common/cpu/loop_cursor.h"
#include "kernels/common/cpu/loop_family.h"
#include "kernels/common/portable/edge.cuh"
#include "kernels/common/portable/half.cuh"
#include "kernels/common/portable/math.cuh"
#include "kernels/index_add/families.h"

namespace skud {
namespace {

using portable::Math;
using portable::Narrow;
using portable::Widen;

// One line of the output along the indexed dim.
template <typename T>
void AddLine(const IndexAdd& add, void* const* pointers, const Dims& at) {
  const auto along_dim = [&]<typename U>(Cursor<U> cursor, const Access& access) {
    cursor.step = access.strides[add.dim];
    return cursor;
  };
  const auto out = along_dim(Cursor<T>(add.output, pointers, at), add.output);
  const auto x = along_dim(Cursor<const T>(add.x, pointers, at), add.x);
  const auto source = along_dim(Cursor<const T>(add.source, pointers, at), add.source);
  std::vector<Math<T>> sums(add.extents[add.dim]);
  for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] = Widen(x[i]);
  for (int64_t term = 0; term < add.terms; ++term) {
    const int64_t place = IndexAt(add.indices, pointers, term * add.indices.strides[0]);
    if (portable::IsWithin(place, std::ssize(sums)))
      sums[place] = portable::math::Plus(sums[place], Widen(source[term]));
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) out[i] = Narrow<T>(sums[i]);
}

Loops LoopsOfIndexAdd(const Task& task) {
  return {[&add = task.form<IndexAdd>()](LoopThreads threads, int /*side*/, void* const* pointers) {
    const auto add_line = WithNumbers(add.x.element, []<typename T>(T) { return &AddLine<T>; });
    Dims lines = add.extents;
    lines[add.dim] = 1;
    threads.ForEach(Product(lines),
                    [&](int64_t line) { add_line(add, pointers, Unravel(line, lines)); });
  }};
}

}  // namespace

const Family& IndexAddLoopFamily() {
  static const LoopFamily family(LoopsOfIndexAdd);
  return family;
}

}  // namespace skud
