# The settings that all of skud's own code is compiled with.
add_library(skud_options INTERFACE)
target_include_directories(skud_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(skud_options INTERFACE SKUD_VERSION="${PROJECT_VERSION}")
target_compile_options(skud_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wconversion;-Wno-sign-conversion>"
  "$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>"
  # GCC 12 reports this inside std::string and absl::StatusOr, wrongly.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>"
  # A contracted a*b+c would make the CPU's variants differ from each other in their bits.
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${SKUD_WERROR}>>:-Werror>")
target_link_options(skud_options INTERFACE LINKER:--as-needed)

# skud_library(<name> SOURCES ... USES ...): a room. It links only against what it USES.
function(skud_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_USES} PRIVATE skud_options)
endfunction()

# Makes a target look for shared libraries in ../lib, which is where a bundle keeps them. An RPATH,
# unlike a RUNPATH, also serves the libraries that those load in turn.
function(skud_relocatable name)
  set_target_properties(${name} PROPERTIES BUILD_RPATH "$ORIGIN/../lib")
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
endfunction()

# skud_proto_library(<name> [LITE] ROOT <import root> FILES ... [SERVICES ...]): generated code, with
# paths relative to ROOT. SERVICES also get gRPC stubs. LITE messages have no descriptors.
function(skud_proto_library name)
  cmake_parse_arguments(ARG "LITE" "ROOT" "FILES;SERVICES" ${ARGN})
  set(out ${PROJECT_BINARY_DIR}/generated/${name})
  file(MAKE_DIRECTORY ${out})
  add_library(${name} STATIC)
  set(inputs ${ARG_FILES} ${ARG_SERVICES})
  list(TRANSFORM inputs PREPEND ${ARG_ROOT}/)
  foreach(file IN LISTS ARG_FILES ARG_SERVICES)
    string(REGEX REPLACE "\\.proto$" "" stem ${out}/${file})
    set(outputs ${stem}.pb.cc ${stem}.pb.h)
    set(flags --cpp_out=$<$<BOOL:${ARG_LITE}>:lite:>${out})
    if(file IN_LIST ARG_SERVICES)
      list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
      list(APPEND flags --grpc_out=${out}
           --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
      target_link_libraries(${name} PUBLIC gRPC::grpc++)
    endif()
    add_custom_command(OUTPUT ${outputs}
      COMMAND protobuf::protoc -I ${ARG_ROOT} ${flags} ${ARG_ROOT}/${file}
      DEPENDS ${inputs} VERBATIM)
    target_sources(${name} PRIVATE ${outputs})
  endforeach()
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
endfunction()

# skud_embed(<target> <function> HEADERS ... PREBUILT ...): defines
# `const skud::SourceSet& skud::<function>()`, which holds the text of the HEADERS and a fingerprint
# of them and of any kernels that are PREBUILT. Comments and layout do not change it.
function(skud_embed target function)
  cmake_parse_arguments(ARG "" "" "HEADERS;PREBUILT" ${ARGN})
  set(out ${PROJECT_BINARY_DIR}/generated/embedded/${function}.cc)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  set(inputs ${ARG_HEADERS} ${ARG_PREBUILT})
  list(TRANSFORM inputs PREPEND ${PROJECT_SOURCE_DIR}/)
  add_custom_command(OUTPUT ${out}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DOUT=${out} -DROOT=${PROJECT_SOURCE_DIR}
            "-DHEADERS=${ARG_HEADERS}" "-DPREBUILT=${ARG_PREBUILT}" -P ${script}
    DEPENDS ${script} ${inputs} VERBATIM)
  target_sources(${target} PRIVATE ${out})
endfunction()
