// Nothing links this. It puts the vector kernels' headers before the linter.

#include "kernels/common/cpu/functions.simd.h"
// That must come first.
#include "kernels/chain/cpu/chain.simd.h"
#include "kernels/common/cpu/cast.simd.h"
#include "kernels/fold/cpu/columns.simd.h"
#include "kernels/fold/cpu/rows.simd.h"
#include "kernels/fold/cpu/strips.simd.h"
#include "kernels/gemm/cpu/skinny.simd.h"
#include "kernels/gemm/cpu/tiles.simd.h"
#include "kernels/index_add/cpu/index_add.simd.h"
#include "kernels/map/cpu/channels.simd.h"
#include "kernels/map/cpu/piecewise.simd.h"
#include "kernels/map/cpu/transpose.simd.h"
#include "tests/kinds/rank/cpu/count.simd.h"
