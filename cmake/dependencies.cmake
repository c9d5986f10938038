find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
# Newer distributions ship a config package; Debian 12 has only CMake's module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(PostgreSQL 14 REQUIRED)  # libpq, with pipeline mode.
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_path(SKUD_TOML_HEADERS toml++/toml.h REQUIRED)  # As headers alone, it is no library to ship.
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)

# The product loads CUDA at run time and needs no toolkit to build. Only the CUDA example and the
# test of our driver declarations use one.
find_package(CUDAToolkit QUIET)
