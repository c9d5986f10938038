#include "runtime/cpu/index_check.h"

#include <gmock/gmock.h>

#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

template <typename T>
std::string WhyNot(const char* view, const std::vector<T>& storage, int64_t limit) {
  const Tensor tensor{.view = Ok(ParseOperand(view)), .index_limit = limit};
  return std::string(
      CheckIndices(tensor, storage.data() + tensor.view.offset, Team::Own(2)).message());
}

TEST(IndexCheck, NamesTheFirstBadIndexAndReadsNoGap) {
  const std::vector<int32_t> storage{0, 99, 1, 99, 2, 99, 3};
  EXPECT_EQ(WhyNot("i32:2x2:4x2", storage, 4), "");
  EXPECT_EQ(WhyNot("i32:2x2:4x2", storage, 2), "index 2 at [1,0] is out of range for extent 2");
  EXPECT_EQ(WhyNot("i32:4:-2+6", storage, 3), "index 3 at [0] is out of range for extent 3");
  EXPECT_EQ(WhyNot("i32:999999999x1:0x1", storage, 1), "");
  EXPECT_EQ(WhyNot("i32+2", storage, 0), "index 1 at [] is out of range for extent 0");
}

TEST(IndexCheck, IsNotFooledByWrapping) {
  for (const int64_t bad : {INT64_MIN, int64_t{-1}, int64_t{1} << 32, INT64_MAX}) {
    std::vector<int64_t> storage(200'000, 4);
    EXPECT_EQ(WhyNot("i64:2x100000", storage, 5), "");
    storage.back() = bad;
    EXPECT_THAT(WhyNot("i64:2x100000", storage, 5), testing::HasSubstr("at [1,99999]"));
  }
  EXPECT_NE(WhyNot("i32:1", std::vector{INT32_MIN}, int64_t{1} << 33), "");
}

}  // namespace
}  // namespace skud::test
