skud_library(skud_server
  SOURCES buffers.cc command_line.cc daemon.cc device_pool.cc executor.cc listener.cc planner.cc
          queries.cc service.cc
  USES skud_core skud_runtime skud_kernels skud_tuner skud_db skud_proto)
target_link_libraries(skud_server PRIVATE CLI11::CLI11 gRPC::grpc++_reflection)

add_executable(skud main.cc)
target_link_libraries(skud PRIVATE skud_server skud_options)
skud_relocatable(skud)
