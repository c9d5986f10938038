# Run by skud_embed() in targets.cmake.
set(digests "")
foreach(file IN LISTS HEADERS PREBUILT)
  file(READ ${ROOT}/${file} code)
  string(REGEX REPLACE "//[^\n]*" "" code "${code}")
  string(REGEX REPLACE "[ \n]+" " " code "${code}")
  string(SHA256 digest "${code}")
  string(APPEND digests ${digest})
endforeach()
string(SHA256 fingerprint "${digests}")

set(entries "")
foreach(file IN LISTS HEADERS)
  file(READ ${ROOT}/${file} text)
  string(APPEND entries "{\"${file}\", R\"skud(${text})skud\"},\n")
endforeach()

file(WRITE ${OUT} "#include \"kernels/source_set.h\"
namespace skud {
const SourceSet& ${FUNCTION}() {
  static const SourceSet set{\"${fingerprint}\", {\n${entries}}};
  return set;
}
}  // namespace skud
")
