skud_proto_library(skud_worker_messages ROOT ${PROJECT_SOURCE_DIR} FILES tuner/worker.proto)

skud_library(skud_tuner
  SOURCES bench.cc device_gate.cc lab.cc race.cc reference_check.cc scratch.cc search.cc
          shapes.cc tuner.cc tuning.cc worker.cc worker_process.cc
  USES skud_core skud_runtime skud_kernels)
target_link_libraries(skud_tuner PRIVATE skud_worker_messages)
