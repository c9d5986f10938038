skud_proto_library(skud_worker_messages LITE ROOT ${PROJECT_SOURCE_DIR} FILES tuner/worker/worker.proto)

add_executable(search_replay search_replay.cc)
target_link_libraries(search_replay PRIVATE skud_tuner CLI11::CLI11 ZLIB::ZLIB skud_options)
skud_relocatable(search_replay)

skud_library(skud_tuner
  FOLDERS tuner/worker tuner/verify tuner/search tuner/schedule
  USES skud_core skud_runtime skud_kernels absl::flat_hash_set)
target_link_libraries(skud_tuner PRIVATE skud_worker_messages Eigen3::Eigen)
