set(lowering
  lowering/access.cc lowering/elementwise.cc lowering/layout.cc lowering/lower.cc
  lowering/gemm.cc lowering/indexing.cc lowering/reduction.cc lowering/simplify.cc lowering/structure.cc)

skud_library(skud_kernels
  SOURCES binary_cache.cc catalog.cc comparison.cc compiler.cc task.cc ${lowering}
          ops/attribute_reader.cc ops/layout_checks.cc ops/layout_reference.cc ops/table.cc
          ops/elementwise.cc ops/gemm.cc ops/indexing.cc ops/row_checks.cc ops/row_references.cc
          ops/ternary.cc
          cpu/loop_family.cc cpu/row.cc cpu/sums.cc
          cublas/cublas_family.cc cublas/staging.cc
          cuda/gemm_family.cc cuda/index_add_family.cc cuda/reduce_family.cc
          cuda/channels_family.cc cuda/families.cc cuda/kernel_builder.cc cuda/map_family.cc
          cuda/map_reader_source.cc cuda/transpose_family.cc
  USES skud_core skud_runtime)

# A change to any file listed for a family makes the decisions that it competed for hints, not hits.
list(TRANSFORM lowering PREPEND kernels/)
set(functions kernels/portable/edge.cuh kernels/portable/half.cuh kernels/portable/functions.cuh
  kernels/portable/math.cuh kernels/portable/cast.cuh kernels/portable/elementwise.cuh)
set(folds kernels/portable/folds.cuh kernels/cuda/team.cuh)
set(vectors kernels/portable/base.cuh kernels/cuda/prelude.cuh kernels/cuda/vector.cuh)
set(generator ${lowering} kernels/cuda/kernel_builder.cc)

skud_embed(skud_kernels MapSources
  HEADERS ${vectors} ${functions} kernels/portable/walk.cuh kernels/cuda/map_readers.cuh
          kernels/cuda/map.cuh
  SHAPED_BY ${generator} kernels/cuda/map_family.cc kernels/cuda/map_reader_source.cc)
skud_embed(skud_kernels TransposeSources
  HEADERS ${vectors} kernels/cuda/transpose.cuh
  SHAPED_BY ${generator} kernels/cuda/transpose_family.cc)
skud_embed(skud_kernels ChannelsSources
  HEADERS ${vectors} kernels/cuda/channels.cuh
  SHAPED_BY ${generator} kernels/cuda/channels_family.cc)
skud_embed(skud_kernels ReduceSources
  HEADERS ${vectors} ${functions} ${folds} kernels/cuda/reduce.cuh
  SHAPED_BY ${generator} kernels/cuda/reduce_family.cc)
skud_embed(skud_kernels IndexAddSources
  HEADERS ${vectors} ${functions} kernels/cuda/index_add.cuh
  SHAPED_BY ${generator} kernels/cuda/index_add_family.cc)
skud_embed(skud_kernels GemmSources
  HEADERS ${vectors} ${functions} ${folds} kernels/cuda/gemm.cuh
  SHAPED_BY ${generator} kernels/cuda/gemm_family.cc)
skud_embed(skud_kernels CublasSources
  SHAPED_BY ${lowering} kernels/cublas/cublas_family.cc kernels/cublas/staging.cc runtime/cublas.cc)
skud_embed(skud_kernels CompareSources
  HEADERS ${vectors} kernels/portable/half.cuh kernels/portable/compare.cuh
          kernels/cuda/compare.cuh)
skud_embed(skud_kernels LoopSources
  SHAPED_BY ${lowering} ${functions} kernels/portable/folds.cuh kernels/cpu/loop_family.cc
            kernels/cpu/row.cc kernels/cpu/sums.cc)
