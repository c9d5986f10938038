#pragma once

#include <optional>

#include "kernels/common/access.h"
#include "kernels/common/parameters.h"
#include "kernels/family/family.h"

namespace skud {

// Tensors have the dims of the batch, the heads, the queries or keys, and the features. A mask's
// last is of the keys.
struct Attention {
  enum class Causal : uint8_t { kNone, kStart, kEnd };  // As sight.cuh has them.

  int64_t group() const { return heads / key_heads; }

  int64_t batch = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;  // Of a query and a key.
  int64_t width = 0;  // Of a value.
  Access q;
  Access k;
  Access v;
  Access output;
  std::optional<Access> mask;
  std::optional<Access> lengths;
  Causal causal = Causal::kNone;
  bool has_heads_last = false;  // The output's own dims have the queries before the heads.
  float scale = 1;
};

// many/nN-kK-qQ-gG: N vectors of queries at a time, over blocks of K keys. A thread takes about Q
// queries.
const Family& CpuManyQueriesFamily();
// few/sS-gG: all the queries of a key head at once. With s1, threads share its blocks of keys.
const Family& CpuFewQueriesFamily();

// mma/cC-kK-sS-wW-dD-bB: chunks of C keys, of which a stage holds K. With s1, each chunk has a
// block of its own. tensor_core.h has the rest.
const Family& CudaMmaAttentionFamily();

CheckFunction CheckAttention;
ReferenceFunction AttentionReference;
inline const Attention& AttentionOf(const Call& call) { return call.extra_as<Attention>(); }

// What sight.cuh describes.
void DeclareAttention(KernelParameters& kernel, const Attention& attention);
// The mask's element in a kernel's source, or void.
std::string SpellMask(const Attention& attention);

}  // namespace skud
