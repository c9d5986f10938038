skud_proto_library(skud_v1 ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  FILES skud/v1/vocabulary.proto skud/v1/plan.proto
  SERVICES skud/v1/service.proto)

skud_library(skud_proto
  SOURCES decisions.cc json.cc plan_conversions.cc vocabulary_conversions.cc
  USES skud_core skud_v1)
