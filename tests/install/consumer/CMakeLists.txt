# A project outside skud's tree: on an installed skud, or with -DSKUD_GIT=URL on its source.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(SKUD_GIT)
  include(FetchContent)
  FetchContent_Declare(skud GIT_REPOSITORY ${SKUD_GIT} GIT_TAG ${SKUD_TAG})
  FetchContent_MakeAvailable(skud)
else()
  find_package(skud 0.1 REQUIRED)
endif()

add_executable(consumer execute.cc)
target_link_libraries(consumer PRIVATE skud::client)
