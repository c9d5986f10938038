// Nothing links this. It puts the vector kernels' headers before the linter.

#include "kernels/simd/source/functions.h"
// That must come first.
#include "kernels/simd/source/cast.h"
#include "kernels/simd/source/chain.h"
#include "kernels/simd/source/channels.h"
#include "kernels/simd/source/columns.h"
#include "kernels/simd/source/index_add.h"
#include "kernels/simd/source/piecewise.h"
#include "kernels/simd/source/rows.h"
#include "kernels/simd/source/skinny.h"
#include "kernels/simd/source/strips.h"
#include "kernels/simd/source/tiles.h"
#include "kernels/simd/source/transpose.h"
