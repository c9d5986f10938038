#include "kernels/simd/families.h"

namespace skud {

const std::vector<const Family*>& SimdFamilies() {
  static const std::vector<const Family*> families{
      &SimdChannelsFamily(), &SimdTransposeFamily(), &SimdMapFamily(),
      &SimdStripsFamily(),   &SimdRowsFamily(),      &SimdColumnsFamily(),
      &SimdIndexAddFamily(), &SimdSkinnyFamily(),    &SimdTilesFamily()};
  return families;
}

}  // namespace skud
