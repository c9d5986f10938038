# A project outside skud's tree: on an installed skud, or with -DSKUD_SOURCE=FOLDER on its source.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(SKUD_SOURCE)
  include(FetchContent)
  FetchContent_Declare(skud SOURCE_DIR ${SKUD_SOURCE} BINARY_DIR ${SKUD_SOURCE}/build)
  # skud is compiled from its own build folder, where its paths are those that ccache has seen.
  set(CMAKE_CXX_COMPILER_LAUNCHER env -C ${SKUD_SOURCE}/build CCACHE_BASEDIR=${SKUD_SOURCE} ccache)
  FetchContent_MakeAvailable(skud)
  unset(CMAKE_CXX_COMPILER_LAUNCHER)
else()
  find_package(skud 0.1 REQUIRED)
endif()

add_executable(consumer execute.cc)
target_link_libraries(consumer PRIVATE skud::client)
