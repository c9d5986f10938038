skud_proto_library(skud_v1 LITE ROOT ${CMAKE_CURRENT_SOURCE_DIR}
  FILES skud/v1/vocabulary.proto skud/v1/plan.proto skud/v1/function.proto
  SERVICES skud/v1/service.proto)

set(schema ${PROJECT_BINARY_DIR}/generated/schema)
set(script ${PROJECT_SOURCE_DIR}/cmake/embed_bytes.cmake)
add_custom_command(OUTPUT ${schema}.cc
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --include_imports
          --descriptor_set_out=${schema}.bin ${CMAKE_CURRENT_SOURCE_DIR}/skud/v1/service.proto
  COMMAND ${CMAKE_COMMAND} -DFUNCTION=EncodedSchema -DIN=${schema}.bin -DOUT=${schema}.cc -P ${script}
  DEPENDS ${script} skud/v1/vocabulary.proto skud/v1/plan.proto skud/v1/function.proto skud/v1/service.proto VERBATIM)

skud_library(skud_proto
  SOURCES decisions.cc plan_conversions.cc schema.cc vocabulary_conversions.cc
  USES skud_core skud_v1)
target_sources(skud_proto PRIVATE ${schema}.cc)
