set(lowering
  lowering/access.cc lowering/chain.cc lowering/chain_list.cc
  lowering/elementwise.cc lowering/layout.cc lowering/lower.cc
  lowering/gemm.cc lowering/indexing.cc lowering/reduction.cc lowering/simplify.cc lowering/structure.cc)

skud_library(skud_kernels
  SOURCES binary_cache.cc catalog.cc chain_passes.cc chain_source.cc
          comparison.cc compile_queue.cc compiler.cc signature.cc task.cc work.cc
          ${lowering}
          ops/attribute_reader.cc ops/layout_checks.cc ops/layout_reference.cc ops/table.cc
          ops/elementwise.cc ops/gemm.cc ops/indexing.cc ops/row_checks.cc ops/row_references.cc
          ops/ternary.cc ops/fused_check.cc ops/fused_reference.cc ops/range.cc
          cpu/chain.cc cpu/loop_family.cc cpu/row.cc cpu/sums.cc
          cublas/cublas_family.cc cublas/staging.cc
          cuda/gemm_family.cc cuda/index_add_family.cc cuda/reduce_family.cc
          cuda/chain_family.cc cuda/columns_family.cc cuda/fold_launch.cc
          cuda/channels_family.cc cuda/families.cc cuda/kernel_builder.cc cuda/map_family.cc
          cuda/map_reader_source.cc cuda/transpose_family.cc
          simd/families.cc simd/fold_family.cc simd/gemm_family.cc simd/host_builder.cc
          simd/index_add_family.cc simd/map_family.cc simd/runs.cc simd/space.cc
          simd/chain_family.cc simd/transpose_family.cc
          user/user_family.cc user/user_includes.cc user/user_op.cc user/user_source.cc
          user/user_space.cc
  USES skud_core skud_runtime)

# A change to the code in any file listed for a family makes the decisions that it competed for
# hints, not hits.
set(halves kernels/portable/ptx.cuh kernels/portable/half.cuh)
set(functions kernels/portable/edge.cuh ${halves} kernels/portable/functions.cuh
  kernels/portable/math.cuh kernels/portable/cast.cuh kernels/portable/elementwise.cuh)
set(portable_folds ${halves} kernels/portable/math.cuh kernels/portable/bank.cuh
  kernels/portable/folds.cuh)
set(portable_gemm ${functions} kernels/portable/bank.cuh)

# skud_embed_cuda(<function> <portable headers> <headers of cuda/, the family's own last>...)
function(skud_embed_cuda function portable)
  set(headers prelude vector ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "kernels/cuda/\\0.cuh")
  list(PREPEND headers kernels/portable/base.cuh kernels/portable/ptx.cuh ${portable})
  list(REMOVE_DUPLICATES headers)
  skud_embed(skud_kernels ${function} HEADERS ${headers})
endfunction()

set(folding rough run row team folding fold_arguments)
skud_embed_cuda(MapSources "${functions};kernels/portable/walk.cuh"
  rough run reader affine_reader piecewise_reader alarm finders unravel_reader map)
skud_embed_cuda(TransposeSources "" run transpose)
skud_embed_cuda(ChannelsSources "" channels)
skud_embed_cuda(ReduceSources "${portable_folds}" ${folding} rewrite scan reduce)
skud_embed_cuda(ColumnsSources "${portable_folds}" ${folding} columns)
skud_embed_cuda(ChainSources "${portable_gemm};kernels/portable/chain.cuh" rough run row team chain)
skud_embed_cuda(IndexAddSources "${functions}" alarm index_add)
skud_embed_cuda(GuardSources "" alarm guard)
skud_embed_cuda(GemmSources "${portable_gemm}" rough team gemm)
skud_embed_cuda(CompareSources "${halves};kernels/portable/compare.cuh" compare)
skud_embed(skud_kernels CublasSources)
skud_embed(skud_kernels UserHostSources
  HEADERS kernels/user/source/signature.cuh kernels/user/source/host.cuh)
skud_embed(skud_kernels UserCudaSources
  HEADERS kernels/user/source/signature.cuh kernels/user/source/cmath.cuh
          kernels/user/source/cuda.cuh)
skud_embed(skud_kernels LoopSources
  PREBUILT kernels/portable/base.cuh ${functions} kernels/portable/bank.cuh
           kernels/portable/folds.cuh kernels/cpu/common.h kernels/cpu/crew.h
           kernels/portable/chain.cuh kernels/cpu/chain.cc
           kernels/cpu/loop_family.cc kernels/cpu/row.cc kernels/cpu/sums.cc)

# skud_embed_simd(<function> <portable headers> <headers of simd/source/>...)
function(skud_embed_simd function portable)
  set(own vector.h instructions.h memory.h nest.h ${ARGN})
  list(TRANSFORM own PREPEND kernels/simd/source/)
  skud_embed(skud_kernels ${function} HEADERS kernels/portable/base.cuh ${portable} ${own})
endfunction()

set(math elements.h coefficients.h math.h)
set(runs writer.h run.h map.h)
set(gemm ${math} functions.h square.h panels.h long_sums.h epilogue.h)
skud_embed_simd(SimdMapSources "${functions}" ${runs} ${math} functions.h cast.h piecewise.h)
skud_embed_simd(SimdTransposeSources "" lookahead.h square.h transpose.h)
skud_embed_simd(SimdChannelsSources "" ${runs} channels.h)
skud_embed_simd(SimdRowsSources "${portable_folds}" ${math} folds.h folding.h writer.h rows.h)
skud_embed_simd(SimdColumnsSources "${portable_folds}" ${math} folds.h folding.h columns.h)
skud_embed_simd(SimdStripsSources "${portable_folds}"
  ${math} folds.h folding.h writer.h run.h square.h strips.h)
skud_embed_simd(SimdChainSources "${portable_gemm};kernels/portable/chain.cuh"
  writer.h run.h ${math} functions.h cast.h chain_lanes.h chain.h)
skud_embed_simd(SimdIndexAddSources "${halves}" elements.h index_add.h)
skud_embed_simd(SimdTilesSources "${portable_gemm}" ${gemm} lookahead.h tiles.h)
skud_embed_simd(SimdSkinnySources "${portable_gemm}" ${gemm} skinny.h)
