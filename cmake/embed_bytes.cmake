# Writes OUT, which defines `std::string_view skud::FUNCTION()` as the bytes of the file IN.
file(READ ${IN} hex HEX)
string(REGEX REPLACE ".." "\\\\x\\0" escaped "${hex}")
file(WRITE ${OUT} "#include <string_view>
namespace skud {
std::string_view ${FUNCTION}() {
  using namespace std::literals;
  return \"${escaped}\"sv;
}
}  // namespace skud
")
