# Run by skud_embed() in targets.cmake.
set(entries "")
foreach(file IN LISTS FILES)
  file(READ ${ROOT}/${file} text)
  string(REGEX REPLACE "//[^\n]*|#include \"[^\n]*" "" code "${text}")
  string(REGEX REPLACE "[ \n]+" " " code "${code}")
  string(SHA256 digest "${code}")
  string(APPEND entries "{{\"${file}\", R\"skud(${text})skud\"}, \"${digest}\"},\n")
endforeach()

file(WRITE ${OUT} "#include \"kernels/compile/source_set.h\"
namespace skud {
std::span<const EmbeddedFile> ${FUNCTION}() {
  static constexpr EmbeddedFile kFiles[] = {\n${entries}};
  return kFiles;
}
}  // namespace skud
")
