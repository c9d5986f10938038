skud_library(skud_runtime
  SOURCES compilation.cc device.cc packing.cc pointer_rules.cc
          cpu_device.cc cpu_discovery.cc cpu_limits.cc host_compiler.cc host_launcher.cc
          host_library.cc index_check.cc openmp.cc scratch_pool.cc team.cc thread_pool.cc
          cublas.cc cuda_api.cc cuda_context.cc cuda_device.cc cuda_discovery.cc gpu_launcher.cc
          nvrtc.cc toolkit.cc
  USES skud_core ${CMAKE_DL_LIBS})
set_source_files_properties(index_check.cc PROPERTIES COMPILE_OPTIONS -O3)  # To vectorise it.
