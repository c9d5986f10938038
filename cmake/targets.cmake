# The settings that all of skud's own code is compiled with.
add_library(skud_options INTERFACE)
target_include_directories(skud_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(skud_options INTERFACE
  SKUD_VERSION="${PROJECT_VERSION}" SKUD_RELEASE="${SKUD_RELEASE}")
target_compile_options(skud_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wconversion;-Wno-sign-conversion>"
  "$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>"
  # GCC 12 reports this inside std::string and absl::StatusOr, wrongly.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>"
  # A contracted a*b+c would make the CPU's variants differ from each other in their bits.
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${SKUD_WERROR}>>:-Werror>")
target_link_options(skud_options INTERFACE LINKER:--as-needed)

# skud_units(<target> <source>...): adds the sources. Those of one folder are compiled as one unit, so
# their private names must differ. Most of a source's time goes on its headers, which a unit reads once.
# CMake's own unity build has absolute paths, so ccache could not share its objects between checkouts.
function(skud_units target)
  set(units "")
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    file(RELATIVE_PATH source ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET source PARENT_PATH folder)
    string(REPLACE / _ unit ${target}_${folder})
    list(APPEND units ${unit})
    string(APPEND text_of_${unit} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit IN LISTS units)
    set(out ${PROJECT_BINARY_DIR}/generated/units/${unit}.cc)
    file(CONFIGURE OUTPUT ${out} CONTENT "${text_of_${unit}}")
    target_sources(${target} PRIVATE ${out})
  endforeach()
endfunction()

# skud_folders(<target> <folder>...): the same, for each *.cc in and below these folders of the project.
function(skud_folders target)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
    skud_units(${target} ${sources})
  endforeach()
endfunction()

# skud_library(<name> SOURCES ... FOLDERS ... USES ...): it links only against what it USES.
function(skud_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;FOLDERS;USES" ${ARGN})
  add_library(${name} STATIC)
  skud_units(${name} ${ARG_SOURCES})
  skud_folders(${name} ${ARG_FOLDERS})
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

# skud_embed(<target> <function> <file>...): defines `skud::<function>()`, which gives these files of
# kernel source as a span of EmbeddedFile.
function(skud_embed target function)
  set(out ${PROJECT_BINARY_DIR}/generated/${target}_${function}.cc)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  set(inputs ${ARGN})
  list(TRANSFORM inputs PREPEND ${PROJECT_SOURCE_DIR}/)
  add_custom_command(OUTPUT ${out}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DOUT=${out} -DROOT=${PROJECT_SOURCE_DIR}
            "-DFILES=${ARGN}" -P ${script}
    DEPENDS ${script} ${inputs} VERBATIM)
  target_sources(${target} PRIVATE ${out})
endfunction()
