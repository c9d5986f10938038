#pragma once

#include "kernels/ops/op.h"

// The indexing ops' entries for the table; see Op. An index that is out of range reads zeros, and
// adds nothing.

namespace skud {

CheckFunction CheckGather, CheckIndexSelect, CheckEmbedding, CheckIndexAdd;

ReferenceFunction GatherReference, IndexSelectReference, EmbeddingReference, IndexAddReference;

}  // namespace skud
