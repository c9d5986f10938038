# skud_list_kinds(<target> <folder>...): makes the program that has this target know these kinds of
# computation. A folder such as index_add must define `std::vector<Op> skud::IndexAddOps()`.
#
# Its kernel source, which is compiled at run time, is every *.cuh and *.simd.h in it.
function(skud_list_kinds target)
  set(declarations "")
  set(functions "")
  set(patterns "")
  foreach(folder IN LISTS ARGN)
    cmake_path(GET folder FILENAME name)
    string(REGEX MATCHALL "[^_]+" words ${name})
    set(function "")
    foreach(word IN LISTS words)
      string(SUBSTRING ${word} 0 1 first)
      string(SUBSTRING ${word} 1 -1 rest)
      string(TOUPPER ${first} first)
      string(APPEND function ${first}${rest})
    endforeach()
    string(APPEND declarations "std::vector<Op> ${function}Ops();\n")
    string(APPEND functions "${function}Ops, ")
  endforeach()
  set(out ${PROJECT_BINARY_DIR}/generated/${target}_kinds.cc)
  file(CONFIGURE OUTPUT ${out} @ONLY CONTENT [[
#include "kernels/op/op.h"
namespace skud {
@declarations@
std::vector<Op> OpsOfEveryKind() {
  std::vector<Op> all;
  for (const auto kind : {@functions@}) {
    for (Op& op : kind()) all.push_back(std::move(op));
  }
  return all;
}
}  // namespace skud
]])
  target_sources(${target} PRIVATE ${out})

  foreach(folder kernels/common kernels/user ${ARGN})
    list(APPEND patterns ${PROJECT_SOURCE_DIR}/${folder}/*.cuh ${PROJECT_SOURCE_DIR}/${folder}/*.simd.h)
  endforeach()
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  skud_embed(${target} KernelFiles ${files})
endfunction()
