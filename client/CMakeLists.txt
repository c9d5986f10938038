# The client as objects, since skuctl must not load a second copy of the skud.v1 descriptors.
add_library(skud_client_objects OBJECT)
skud_units(skud_client_objects
  arena.cc autotune.cc buffer.cc call.cc caller.cc client.cc connection.cc constant.cc define.cc direct_call.cc
  execute.cc fork_guard.cc gpu_memory.cc load.cc loaded_plan.cc own_workspace.cc plan.cc sequence.cc
  trust.cc)
target_include_directories(skud_client_objects PUBLIC include)
target_link_libraries(skud_client_objects PUBLIC skud_core skud_runtime skud_proto
  PRIVATE PkgConfig::nghttp2 skud_options)

add_library(skud_client SHARED c_api.cc)
add_library(skud::client ALIAS skud_client)
target_include_directories(skud_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>)
target_compile_features(skud_client INTERFACE cxx_std_20)
target_link_libraries(skud_client PRIVATE skud_client_objects skud_options)
target_link_options(skud_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined
  # gRPC's threads, and kernels that graphs hold, outlive a dlclose.
  LINKER:-z,nodelete)
set_target_properties(skud_client PROPERTIES
  OUTPUT_NAME skud EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION ${SKUD_RELEASE}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
skud_relocatable(skud_client)

skud_library(skud_tensor_files
  SOURCES cli/npy.cc cli/safetensors.cc cli/tensor_file.cc
  USES skud_core)
target_link_libraries(skud_tensor_files PRIVATE nlohmann_json::nlohmann_json)

add_executable(skuctl)
skud_units(skuctl
  cli/common.cc cli/decisions.cc cli/definitions.cc cli/explain.cc cli/listing.cc cli/main.cc
  cli/plan_sets.cc cli/plans.cc cli/report.cc cli/run.cc cli/search_charts.cc cli/self_test.cc
  cli/status.cc cli/t4.cc cli/terminal.cc)
target_link_libraries(skuctl PRIVATE
  skud_client_objects skud_tensor_files skud_db CLI11::CLI11 skud_options)
skud_relocatable(skuctl)
target_compile_options(skuctl PRIVATE -O1)  # Its time goes on waiting for the daemon.
