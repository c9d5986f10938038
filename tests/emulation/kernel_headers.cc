// Nothing links this. It puts the kernels' headers before the host's warnings and the linter.

#define SKUD_EMULATED_KERNEL
#include "tests/emulation/shim.h"
// The shim must come first.
#include "kernels/cuda/affine_reader.cuh"
#include "kernels/cuda/chain.cuh"
#include "kernels/cuda/channels.cuh"
#include "kernels/cuda/columns.cuh"
#include "kernels/cuda/compare.cuh"
#include "kernels/cuda/finders.cuh"
#include "kernels/cuda/gemm.cuh"
#include "kernels/cuda/index_add.cuh"
#include "kernels/cuda/map.cuh"
#include "kernels/cuda/piecewise_reader.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/transpose.cuh"
#include "kernels/cuda/unravel_reader.cuh"
#include "tests/emulation/saboteur.cuh"
#include "tests/support/twins.cuh"
