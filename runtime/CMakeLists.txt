skud_library(skud_runtime
  SOURCES compilation.cc devices.cc packing.cc pointer_rules.cc preparation.cc
  FOLDERS runtime/cpu runtime/cuda
  USES skud_core ${CMAKE_DL_LIBS})
# To vectorise the check of indices.
set_source_files_properties(${PROJECT_BINARY_DIR}/generated/units/skud_runtime_runtime_cpu.cc
  PROPERTIES COMPILE_OPTIONS -O3)
