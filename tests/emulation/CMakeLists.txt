# Stand-ins for NVIDIA's libraries, under the same sonames. A program that is linked against
# them finds them already loaded when it asks for the real ones, so all of skud's own CUDA code runs.
add_library(emulated_driver SHARED block.cc copies.cc driver.cc warp.cc)
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(emulated_compiler SHARED compiler.cc)
set_target_properties(emulated_compiler PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)
target_compile_definitions(emulated_compiler PRIVATE
  SKUD_HOST_COMPILER="$<IF:$<CXX_COMPILER_ID:GNU>,g++,${CMAKE_CXX_COMPILER}>"
  SKUD_SHIM="${CMAKE_CURRENT_SOURCE_DIR}/shim.h"
  SKUD_KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/kernels")

add_library(emulated_cublas SHARED cublas.cc)
set_target_properties(emulated_cublas PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13)
target_link_libraries(emulated_cublas PRIVATE emulated_driver)

foreach(library emulated_driver emulated_compiler emulated_cublas)
  # Not in lib/, where the real daemon would find them.
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${library} PRIVATE skud_core skud_options ${CMAKE_DL_LIBS})
  target_link_options(${library} PRIVATE LINKER:--exclude-libs,ALL)
endforeach()

# Link this to get an emulated GPU. Its kernels are sanitized, so the runtimes must be there first.
add_library(emulated_gpu INTERFACE)
target_sources(emulated_gpu INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/sanitizer_options.cc)
target_link_options(emulated_gpu INTERFACE -fsanitize=address,undefined)
target_link_libraries(emulated_gpu INTERFACE
  -Wl,--push-state,--no-as-needed emulated_driver emulated_compiler emulated_cublas ubsan m
  -Wl,--pop-state)

add_library(kernel_headers OBJECT kernel_headers.cc)
target_link_libraries(kernel_headers PRIVATE skud_options)

skud_library(saboteurs SOURCES saboteur_family.cc USES skud_kernels)
skud_embed(saboteurs SaboteurFiles tests/emulation/saboteur.cuh)

# Test builds of the daemon, which offer $SKUD_SABOTEURS: on emulated GPUs, and on real ones.
add_executable(skud-emulated main.cc)
target_link_libraries(skud-emulated PRIVATE skud_server saboteurs emulated_gpu skud_options)
add_executable(skud-sabotaged main.cc)
target_link_libraries(skud-sabotaged PRIVATE skud_server saboteurs skud_options)
skud_relocatable(skud-sabotaged)

# CuTe's headers come from PyPI, with the Python package's tools, and need some of CUDA's.
if(SKUD_PYTHON)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import site; print(site.getsitepackages()[0])"
    OUTPUT_VARIABLE site OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_executable(cute_test cute_test.cc warp.cc)
  target_include_directories(cute_test SYSTEM PRIVATE
    ${site}/cutlass_library/source/include ${site}/nvidia/cu13/include ${site}/nvidia/cu13/include/cccl)
  target_compile_options(cute_test PRIVATE -O0)
  target_link_libraries(cute_test PRIVATE GTest::gtest_main skud_options)
  add_test(NAME emulated/AgreesWithCute COMMAND cute_test)
endif()
