# Precompiled headers. They hold only other projects' headers, so no edit of ours builds them again.
# The linter reads the sources without them, and so still finds a missing #include.

set(skud_base_headers
  <algorithm> <array> <chrono> <filesystem> <functional> <future> <map> <memory> <mutex> <optional>
  <random> <set> <span> <string> <thread> <vector>
  <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_format.h>
  <absl/strings/str_join.h> <absl/strings/str_split.h> <absl/time/time.h>)
set(skud_rpc_headers ${skud_base_headers}
  <google/protobuf/map_field_lite.h> <google/protobuf/message.h> <grpcpp/grpcpp.h>)
set(skud_test_headers ${skud_base_headers} <gmock/gmock.h> <nlohmann/json.hpp>)

# What ccache needs before it will cache a file that uses a precompiled header.
if(SKUD_PRECOMPILE AND CMAKE_CXX_COMPILER_LAUNCHER)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER
       env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime)
endif()

# skud_precompile(base|rpc|test <target>...): the targets share that set of headers. It is compiled
# with the options of the folder that first asks for it.
function(skud_precompile kind)
  if(NOT SKUD_PRECOMPILE)
    return()
  endif()
  set(holder skud_${kind}_precompiled)
  if(NOT TARGET ${holder})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/empty.cc CONTENT "")
    add_library(${holder} OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cc)
    target_link_libraries(${holder} PRIVATE skud_options absl::statusor)
    # It must be compiled with the same macros and options as the targets.
    target_compile_options(${holder} PRIVATE -pthread)
    if(kind STREQUAL test)
      target_link_libraries(${holder} PRIVATE GTest::gmock)
    endif()
    target_precompile_headers(${holder} PRIVATE ${skud_${kind}_headers})
  endif()
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM ${holder})
    target_compile_options(${target} PRIVATE -fPIC -pthread)
  endforeach()
endfunction()
