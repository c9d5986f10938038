skud_library(skud_runtime
  SOURCES compilation.cc devices.cc packing.cc pointer_rules.cc
  FOLDERS runtime/cpu runtime/cuda
  USES skud_core ${CMAKE_DL_LIBS})
# To vectorise it.
set_source_files_properties(cpu/index_check.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
