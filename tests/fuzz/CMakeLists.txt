# With SKUD_FUZZ each target is a libFuzzer program. Otherwise it is a test that replays its seeds,
# among which are the inputs that once broke it.
if(SKUD_FUZZ)
  add_library(fuzz_main OBJECT entry.cc)
  target_link_options(fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_main OBJECT replay.cc)
  add_library(fuzz_entry OBJECT entry.cc)
  target_link_libraries(fuzz_entry PRIVATE skud_core skud_options)
endif()
target_link_libraries(fuzz_main PUBLIC skud_core skud_options)

function(skud_fuzz name)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_main ${ARGN})
  add_test(NAME fuzz/${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
endfunction()

skud_fuzz(problem skud_kernels)
skud_fuzz(expression skud_kernels)
skud_fuzz(npy skud_tensor_files)
skud_fuzz(safetensors skud_tensor_files)
skud_fuzz(plan_set skud_db)
skud_fuzz(request skud_server)
