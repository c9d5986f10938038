# Runs an example beside a daemon. Exit status 77 means that it needs a GPU.
function(skud_example name)
  target_link_libraries(example_${name} PRIVATE skud::client skud_options)
  add_test(NAME examples/${name}
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/with-daemon $<TARGET_FILE:skud> --scratch 64MiB
                   -- $<TARGET_FILE:example_${name}>)
  set_tests_properties(examples/${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_executable(example_execute execute.cc)
skud_example(execute)

# It runs its block in this process too, if it is built with the toolkit and finds a GPU.
add_executable(example_launch_cpu launch_cpu.cc)
skud_example(launch_cpu)

add_executable(example_mlp mlp.cc)
if(CUDAToolkit_FOUND)
  target_compile_definitions(example_mlp PRIVATE HAVE_CUDA)
  target_link_libraries(example_mlp PRIVATE CUDA::cudart)
endif()
skud_example(mlp)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER AND NOT SKUD_SANITIZE)  # nvcc would not link the sanitizers' runtimes.
  set(CMAKE_CUDA_ARCHITECTURES 75)
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  add_executable(example_launch launch.cu)
  skud_example(launch)
endif()
