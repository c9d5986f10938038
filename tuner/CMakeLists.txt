skud_proto_library(skud_worker_messages LITE ROOT ${PROJECT_SOURCE_DIR} FILES tuner/worker/worker.proto)

skud_library(skud_tuner
  SOURCES attempt.cc budget.cc device_gate.cc evidence.cc lab.cc race.cc search.cc shapes.cc tuner.cc
          tuning_queue.cc verdicts.cc verification.cc verification_queue.cc workshop.cc
          worker/bench.cc worker/devices.cc worker/forked_compiler.cc
          worker/process.cc worker/reference_check.cc worker/scratch.cc
          worker/serve.cc worker/watchdog.cc
  USES skud_core skud_runtime skud_kernels)
target_link_libraries(skud_tuner PRIVATE skud_worker_messages)
