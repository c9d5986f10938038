skud_proto_library(skud_worker_messages LITE ROOT ${PROJECT_SOURCE_DIR} FILES tuner/worker/worker.proto)

# Apart, since it needs no device.
skud_library(skud_strategy SOURCES strategy.cc surrogate.cc USES skud_core absl::flat_hash_set)
target_link_libraries(skud_strategy PRIVATE Eigen3::Eigen)

add_executable(search_replay search_replay.cc)
target_link_libraries(search_replay PRIVATE skud_strategy CLI11::CLI11 ZLIB::ZLIB skud_options)
skud_relocatable(search_replay)

skud_library(skud_tuner
  SOURCES attempt.cc budget.cc device_gate.cc evidence.cc exploration.cc lab.cc race.cc search.cc
          shapes.cc tuner.cc tuning_queue.cc user_search.cc verdicts.cc verification.cc
          verification_queue.cc workshop.cc
          worker/appeal.cc worker/bench.cc worker/confinement.cc worker/contention.cc
          worker/devices.cc worker/forked_compiler.cc worker/process.cc worker/reference_check.cc
          worker/scratch.cc worker/serve.cc worker/user_reference.cc worker/watchdog.cc
  USES skud_core skud_runtime skud_kernels skud_strategy)
target_link_libraries(skud_tuner PRIVATE skud_worker_messages)
