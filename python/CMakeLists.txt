# The Python package. A wheel installs it; otherwise it is laid out in python/skud of the build folder,
# with links to the sources and the programs.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(skud_python NOMINSIZE NB_SUPPRESS_WARNINGS)
skud_folders(skud_python python/native)
# DLPack's own header. Distributions have it too old, and its makers ship it in this package.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(skud_python SYSTEM PRIVATE ${tvm_ffi}/3rdparty/dlpack/include)
target_link_libraries(skud_python PRIVATE skud::client skud_options)
set(package ${CMAKE_CURRENT_BINARY_DIR}/skud)
set_target_properties(skud_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(skud_python skud skuctl)

if(SKBUILD)
  set_target_properties(skud_python PROPERTIES INSTALL_RPATH "$ORIGIN")
  set_property(TARGET skud_client PROPERTY VERSION)  # A wheel cannot hold links.
  set_property(TARGET skud_client PROPERTY SOVERSION)
  install(TARGETS skud_python skud_client LIBRARY DESTINATION skud)
  install(TARGETS skud skuctl RUNTIME DESTINATION skud/bin)
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/skud skud/*.py skud/inductor skud/autotuning)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/skud/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT skud.dist-info/METADATA CONTENT "Name: skud\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT skud.dist-info/entry_points.txt
     CONTENT "[torch_dynamo_backends]\nskud = skud.inductor:backend\n")
