skud_proto_library(skud_host_messages LITE ROOT ${PROJECT_SOURCE_DIR} FILES server/execute/device_host.proto)

skud_library(skud_server
  SOURCES definitions.cc
  FOLDERS server/saved server/fleet server/plan server/function server/execute server/rpc server/daemon
  USES skud_core skud_runtime skud_kernels skud_tuner skud_db skud_fleet_db skud_proto)
target_link_libraries(skud_server PRIVATE skud_host_messages CLI11::CLI11 gRPC::grpc++_reflection prometheus-cpp::pull)

add_executable(skud main.cc)
target_link_libraries(skud PRIVATE skud_server skud_options)
skud_relocatable(skud)
