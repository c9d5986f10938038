// Nothing links this. It puts the kernels' headers before the host's warnings and the linter.

#define SKUD_EMULATED_KERNEL
#include "tests/emulation/shim.h"
// The shim must come first.
#include "kernels/attention/plain.cuh"
#include "kernels/chain/cuda/chain.cuh"
#include "kernels/common/cuda/compare.cuh"
#include "kernels/common/cuda/plain.cuh"
#include "kernels/convolution/plain.cuh"
#include "kernels/fold/cuda/columns.cuh"
#include "kernels/fold/cuda/reduce.cuh"
#include "kernels/gemm/cuda/gemm.cuh"
#include "kernels/index_add/cuda/index_add.cuh"
#include "kernels/map/cuda/affine_reader.cuh"
#include "kernels/map/cuda/channels.cuh"
#include "kernels/map/cuda/finders.cuh"
#include "kernels/map/cuda/map.cuh"
#include "kernels/map/cuda/piecewise_reader.cuh"
#include "kernels/map/cuda/transpose.cuh"
#include "kernels/map/cuda/unravel_reader.cuh"
#include "tests/emulation/saboteur.cuh"
#include "tests/support/twins.cuh"
