set(SKUD_KINDS
  kernels/attention
  kernels/chain
  kernels/convolution
  kernels/fold
  kernels/gemm
  kernels/index_add
  kernels/index_copy
  kernels/map
  kernels/quantized
  CACHE INTERNAL "")

skud_library(skud_kernels
  SOURCES ops.cc
  FOLDERS kernels/compile kernels/op kernels/family kernels/common kernels/user ${SKUD_KINDS}
  USES skud_core skud_runtime)
skud_list_kinds(skud_kernels ${SKUD_KINDS})
