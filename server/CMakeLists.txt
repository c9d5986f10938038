skud_proto_library(skud_host_messages LITE ROOT ${PROJECT_SOURCE_DIR} FILES server/device_host.proto)

skud_library(skud_server
  SOURCES acceptor.cc asked_log.cc buffers.cc command_line.cc daemon.cc decision_calls.cc
          definition_calls.cc definitions.cc device_host.cc device_pool.cc executor.cc inquiry.cc
          installation.cc listener.cc metrics.cc plan_calls.cc planner.cc quarantine.cc queries.cc runs.cc
          self_test.cc service.cc serving.cc status_calls.cc transfers.cc vetting.cc
          fleet/fleet.cc fleet/link.cc fleet/reconcile.cc fleet/replica.cc
  USES skud_core skud_runtime skud_kernels skud_tuner skud_db skud_fleet_db skud_proto)
target_link_libraries(skud_server PRIVATE skud_host_messages CLI11::CLI11 gRPC::grpc++_reflection prometheus-cpp::pull)

add_executable(skud main.cc)
target_link_libraries(skud PRIVATE skud_server skud_options)
skud_relocatable(skud)
