add_executable(kernel_report kernel_report.cc)
target_link_libraries(kernel_report PRIVATE skud_kernels CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(steadiness steadiness.cc)
target_link_libraries(steadiness PRIVATE skud_tuner skud::client)

# These two look under the client's surface, for a bare RPC and a bare launch to compare with.
add_executable(plan_latency plan_latency.cc)
target_link_libraries(plan_latency PRIVATE skud_client_objects)

add_library(launch_cost_objects OBJECT launch_cost.cc ${PROJECT_SOURCE_DIR}/client/c_api.cc)
target_link_libraries(launch_cost_objects PUBLIC skud_client_objects PRIVATE skud_options)
add_executable(launch_cost)
target_link_libraries(launch_cost PRIVATE launch_cost_objects skud_client_objects)
add_executable(launch_cost-emulated)
target_link_libraries(launch_cost-emulated PRIVATE launch_cost_objects skud_client_objects emulated_gpu)

# These start their own daemons and PostgreSQL, as the tests do.
add_executable(cpu_latency cpu_latency.cc)
target_link_libraries(cpu_latency PRIVATE test_support skud::client)
add_executable(scale scale.cc)
target_link_libraries(scale PRIVATE test_support skud_db skud::client)
add_executable(fleet_load fleet_load.cc)
target_link_libraries(fleet_load PRIVATE test_support skud_fleet_db)

add_custom_target(benchmarks DEPENDS launch_cost-emulated)
foreach(name kernel_report steadiness plan_latency launch_cost cpu_latency scale fleet_load)
  add_dependencies(benchmarks ${name})
  target_link_libraries(${name} PRIVATE skud_options)
  skud_relocatable(${name})
endforeach()
