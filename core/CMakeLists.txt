skud_library(skud_core
  FOLDERS core/base core/problem core/plan core/definition
  USES absl::status absl::statusor absl::strings absl::str_format absl::time absl::inlined_vector
       absl::flat_hash_map absl::cleanup absl::cord absl::function_ref
       OpenSSL::Crypto PkgConfig::xxhash Threads::Threads)
target_include_directories(skud_core PUBLIC include)
target_include_directories(skud_core SYSTEM PRIVATE ${SKUD_TOML_HEADERS})
