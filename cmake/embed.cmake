# Run by skud_embed() in targets.cmake.
set(digests "")
foreach(file IN LISTS HEADERS SHAPED_BY)
  file(SHA256 ${ROOT}/${file} digest)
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
