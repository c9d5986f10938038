find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(emulation)

# Tests are many and run briefly, so they are compiled for the speed of compiling.
add_compile_options(-O0)

add_subdirectory(fuzz)

add_compile_definitions(SKUD_SOURCES="${PROJECT_SOURCE_DIR}")

skud_library(test_support
  SOURCES support/daemon.cc support/decisions.cc support/definitions.cc
          support/kernel_checks.cc support/postgres.cc
          support/numbers.cc support/process.cc support/random_chain.cc
          support/random_problem.cc
  USES skud_tuner nlohmann_json::nlohmann_json GTest::gmock)

skud_embed(test_support TwinsFiles tests/support/twins.cuh)

# These need no GPU, real or emulated.
add_executable(unit_test)
skud_units(unit_test
  core/calculation_test.cc core/expression_test.cc core/number_test.cc
  core/problem_test.cc core/type_test.cc core/vocabulary_test.cc
  runtime/arguments_test.cc runtime/index_check_test.cc runtime/threads_test.cc
  kernels/cpu_test.cc kernels/fused_test.cc
  kernels/key_test.cc kernels/nvrtc_test.cc kernels/ops_test.cc kernels/user_op_test.cc
  simd/offers_test.cc
  tuner/evidence_test.cc tuner/queue_test.cc tuner/race_test.cc tuner/strategy_test.cc
  tuner/verification_test.cc
  db/fixtures_test.cc db/fleet_store_test.cc db/own_database_test.cc db/plan_set_test.cc
  db/store_test.cc
  proto/conversions_test.cc
  client/tensor_file_test.cc)
target_link_libraries(unit_test PRIVATE skud_fleet_db skud_proto skud_tensor_files)
add_dependencies(unit_test search_replay)
if(CUDAToolkit_FOUND)
  target_sources(unit_test PRIVATE runtime/cuda_abi_test.cc)
  target_include_directories(unit_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# The CPU's vector kernels, for each instruction set and compiler. Some are built with ASan, whose
# runtime must be there first.
add_executable(simd_test)
skud_units(simd_test simd/families_test.cc simd/fenced_cpu.cc simd/numbers_test.cc
                         emulation/sanitizer_options.cc)
target_link_options(simd_test PRIVATE -fsanitize=address)
add_library(simd_headers OBJECT simd/headers.cc)
target_link_libraries(simd_headers PRIVATE skud_options)

# These start real daemons, and reach them as users do.
add_executable(daemon_test)
skud_units(daemon_test
  server/access_test.cc server/fleet_test.cc server/gpu_node_test.cc
  server/lifecycle_test.cc server/metrics_test.cc server/new_kind_test.cc
  server/mishap_test.cc server/outage_test.cc server/planning_test.cc server/precision_test.cc
  server/recovery_test.cc server/saved_test.cc server/stall_test.cc server/storage_test.cc
  server/upgrade_test.cc server/user_checks_test.cc server/user_kernel_test.cc
  client/autotune_test.cc client/binding_test.cc client/cli_test.cc client/client_test.cc client/cpu_launch_test.cc
  client/plan_sets_test.cc client/unruly_test.cc support/allocations.cc)
target_link_libraries(daemon_test PRIVATE skud::client skud_db)
add_executable(unruly_client client/unruly_client.cc)
target_link_libraries(unruly_client PRIVATE skud::client skud_options)

# The daemon, with one more kind of computation.
add_executable(skud-with-rank ${PROJECT_SOURCE_DIR}/server/main.cc)
skud_folders(skud-with-rank tests/kinds/rank)
skud_list_kinds(skud-with-rank ${SKUD_KINDS} tests/kinds/rank)
target_link_libraries(skud-with-rank PRIVATE skud_server skud_options)
add_dependencies(daemon_test unruly_client skud-with-rank)

# With stubs of its own, generated as a user would.
skud_proto_library(users_stubs ROOT ${PROJECT_SOURCE_DIR}/proto
  FILES skud/v1/vocabulary.proto skud/v1/plan.proto skud/v1/function.proto
  SERVICES skud/v1/service.proto)
add_executable(grpc_test server/grpc_test.cc)
target_link_libraries(grpc_test PRIVATE users_stubs skud::client skud_db)

add_executable(node_test)
skud_units(node_test server/node_test.cc server/policy_test.cc server/self_test_test.cc)
target_link_libraries(node_test PRIVATE skud_server)

# They take many minutes, so only scripts/drills runs them, but for a short form of one.
add_executable(drill_test)
skud_units(drill_test drills/chaos_test.cc drills/crowd_test.cc drills/kill_test.cc)
target_link_libraries(drill_test PRIVATE skud_client_objects skud_db)
add_test(NAME drill/Chaos COMMAND drill_test --gtest_filter=Chaos.*)
set_tests_properties(drill/Chaos PROPERTIES ENVIRONMENT SKUD_DRILL_SECONDS=20 RUN_SERIAL ON TIMEOUT 900)

# The tests of CUDA code are built once and linked twice: against the emulation, and against whatever
# GPU the machine has.
add_library(cuda_tests OBJECT)
skud_units(cuda_tests kernels/cuda_numbers_test.cc kernels/cuda_test.cc kernels/tensor_core_test.cc kernels/user_cuda_test.cc
          tuner/saboteur_test.cc client/launch_test.cc)
target_link_libraries(cuda_tests PUBLIC test_support skud::client PRIVATE skud_options)
add_executable(emulated_test)
target_link_libraries(emulated_test PRIVATE cuda_tests emulated_gpu)
add_executable(gpu_test)
target_link_libraries(gpu_test PRIVATE cuda_tests)

# Tensors past 2^32 elements. They need about 10 GiB, so scripts/test leaves them out.
add_executable(large_test kernels/large_test.cc)

skud_precompile(test test_support unit_test simd_test node_test daemon_test grpc_test cuda_tests large_test
                drill_test)

foreach(name unit_test simd_test node_test daemon_test grpc_test emulated_test gpu_test large_test drill_test)
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main skud_options)
  if(NOT name MATCHES "unit|simd|node")
    add_dependencies(${name} skud skuctl skud-emulated skud-sabotaged)
  endif()
  skud_relocatable(${name})
  string(REPLACE _test "" label ${name})
  if(NOT label STREQUAL drill)
    gtest_discover_tests(${name} TEST_PREFIX ${label}/ DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                         PROPERTIES LABELS ${label} TIMEOUT 900)
  endif()
endforeach()

# Those that need PyTorch are run by scripts/test-torch.
if(SKUD_PYTHON)
  foreach(name autotune autotune_fleet autotune_reach autotune_state daemon definitions frameworks layers ops
                queries saving)
    add_test(NAME python/${name}
             COMMAND ${Python_EXECUTABLE} -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/python/test_${name}.py)
    set_tests_properties(python/${name} PROPERTIES
      LABELS python TIMEOUT 900 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  endforeach()
endif()
add_test(NAME generated/OpsAreUpToDate
         COMMAND ${PROJECT_SOURCE_DIR}/scripts/with-daemon $<TARGET_FILE:skud> -- /usr/bin/python3 -B
                 ${PROJECT_SOURCE_DIR}/scripts/generate_ops.py $<TARGET_FILE:skuctl> --check)
add_test(NAME environment/IgnoresCommentsAndLayout
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels/fingerprint_test ${CMAKE_COMMAND} ${PROJECT_SOURCE_DIR})
add_test(NAME library/ExportsOnlyItsOwnSymbols
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/client/check_exports $<TARGET_FILE:skud_client>)
if(SKUD_INSTALL AND NOT SKUD_SANITIZE)
  foreach(way install deb)
    add_test(NAME package/${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check ${way}
                                         ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
    set_tests_properties(package/${way} PROPERTIES RESOURCE_LOCK install_manifest)
  endforeach()
endif()
add_test(NAME library/HeadersStandAlone
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/client/check_headers ${CMAKE_C_COMPILER}
                 ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR})
