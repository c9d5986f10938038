skud_library(skud_core
  SOURCES address.cc calculation.cc contract.cc decision.cc definition.cc element.cc expression.cc
          file.cc file_lock.cc fork.cc hash.cc key.cc log.cc
          number.cc operand.cc overlap.cc plan.cc problem.cc sku.cc source_files.cc space.cc
          state_folder.cc text.cc tls.cc toml_value.cc type.cc variant.cc workload.cc
  USES absl::status absl::statusor absl::strings absl::str_format absl::time absl::inlined_vector
       absl::flat_hash_map absl::cleanup absl::cord absl::function_ref
       OpenSSL::Crypto PkgConfig::xxhash Threads::Threads)
target_include_directories(skud_core PUBLIC include)
target_include_directories(skud_core SYSTEM PRIVATE ${SKUD_TOML_HEADERS})
