#include <gmock/gmock.h>

#include "runtime/cpu_device.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

using Numbers = std::vector<double>;

// The last written tensor by the op's reference, where position p of operand i holds 10 * i + p
// + 1. Kernels are held against the reference elsewhere; here it is held against known answers.
Numbers ByReference(const std::string& problem) {
  const Call call = Ok(CheckProblem(Ok(ParseProblem(problem))));
  int slot = static_cast<int>(call.tensors.size()) - 1;
  while (!call.tensors[slot].written) --slot;
  const ReadElement read = [&](int operand, const Dims& at) {
    const Operand& view = call.view(operand);
    const int64_t value = view.element == Element::kBool
                              ? view.PositionOf(at) % 2
                              : int64_t{10} * operand + view.PositionOf(at) + 1;
    return Encode(view.element, static_cast<Number>(value)).value_or(ElementBits{});
  };
  Numbers result;
  for (int64_t i = 0; i < call.view(slot).elements(); ++i) {
    const Expected expected =
        call.op->reference(call, slot, Unravel(i, call.view(slot).shape), read);
    result.push_back(
        expected.value.value_or(static_cast<double>(Decode(call.element, expected.bits))));
  }
  return result;
}

TEST(Reference, PadsInEveryMode) {
  EXPECT_EQ(ByReference("pad i32:3 pad=2,-1 value=9"), (Numbers{9, 9, 1, 2}));
  EXPECT_EQ(ByReference("pad i32:3 pad=2,1 mode=reflect"), (Numbers{3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(ByReference("pad i32:3 pad=2,1 mode=replicate"), (Numbers{1, 1, 1, 2, 3, 3}));
  EXPECT_EQ(ByReference("pad i32:3 pad=2,1 mode=circular"), (Numbers{2, 3, 1, 2, 3, 1}));
  EXPECT_EQ(ByReference("pad i32:2x1 pad=0,0,1,0"), (Numbers{0, 1, 2}));
}

TEST(Reference, WrapsWhatIsLeftAfterACropButReflectsTheWhole) {
  EXPECT_EQ(ByReference("pad i32:4 pad=-2,2 mode=circular"), (Numbers{3, 4, 3, 4}));
  EXPECT_EQ(ByReference("pad i32:4 pad=-2,3 mode=reflect"), (Numbers{3, 4, 3, 2, 1}));
}

TEST(Reference, MovesElements) {
  EXPECT_EQ(ByReference("concat i32:2x1 i32:2x2 dim=-1"), (Numbers{1, 11, 12, 2, 13, 14}));
  EXPECT_EQ(ByReference("permute i32:2x1x3 dims=2,0,1"), (Numbers{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(ByReference("repeat i32:2 repeats=2,2"), (Numbers{1, 2, 1, 2, 1, 2, 1, 2}));
  EXPECT_EQ(ByReference("flip i32:2x3 dims=1"), (Numbers{3, 2, 1, 6, 5, 4}));
  EXPECT_EQ(ByReference("roll i32:2x3 shifts=1 dims=1"), (Numbers{3, 1, 2, 6, 4, 5}));
  EXPECT_EQ(ByReference("roll i32:2x3 shifts=-7"), (Numbers{2, 3, 4, 5, 6, 1}));
  EXPECT_EQ(ByReference("meshgrid i32:2 i32:3"), (Numbers{11, 12, 13, 11, 12, 13}));
  EXPECT_EQ(ByReference("meshgrid i32:2 i32:3 indexing=xy"), (Numbers{11, 11, 12, 12, 13, 13}));
  EXPECT_EQ(ByReference("fill f16:2 value=0.1"), (Numbers{0.0999755859375, 0.0999755859375}));
  EXPECT_EQ(ByReference("write_slice i32:2x3 i32:1x2 starts=1,1"), (Numbers{1, 2, 3, 4, 11, 12}));
  EXPECT_EQ(ByReference("contiguize u4:3:-2+4"), (Numbers{5, 3, 1}));
  EXPECT_EQ(ByReference("triu i32:2x3 diagonal=1"), (Numbers{0, 2, 3, 0, 0, 6}));
  EXPECT_EQ(ByReference("tril i32:2x3"), (Numbers{1, 0, 0, 4, 5, 0}));
}

TEST(Reference, ComputesAndBroadcasts) {
  EXPECT_EQ(ByReference("clamp i32:3:12+0 i32 i32"), (Numbers{11, 13, 21}));
  EXPECT_EQ(ByReference("clamp f32:1 f32+20 f32"), (Numbers{21}));  // hi wins over lo.
  EXPECT_EQ(ByReference("fma f32:2x1 f32:2 f32"), (Numbers{32, 33, 43, 45}));
  EXPECT_EQ(ByReference("addcmul f32:2 f32 f32 value=-0.5"), (Numbers{-114.5, -113.5}));
  EXPECT_EQ(ByReference("addcdiv f64:1 f64+5 f64+11 value=3"), (Numbers{2.5}));
  EXPECT_EQ(ByReference("where bool:3 i8:3 i8"), (Numbers{21, 12, 21}));
  EXPECT_EQ(ByReference("addcmul i32:1 i32+5 i32+11 value=1073741824"), (Numbers{1}));  // It wraps.
}

TEST(Ops, KeepTheirNumbers) {
  std::string table;
  for (const Op& op : AllOps())
    table += std::to_string(static_cast<int>(op.category)) + "." + std::to_string(op.number) +
             op.name + " ";
  EXPECT_EQ(table,
            "1.0pad 1.1concat 1.2permute 1.3repeat 1.4flip 1.5roll 1.6meshgrid 1.7fill "
            "1.8write_slice 1.9contiguize "
            "1.10triu 1.11tril 2.0clamp 2.1fma 2.2addcmul 2.3addcdiv 2.4where ");
}

TEST(CheckProblem, RefusesWithTheValueNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"permut f32:2 dims=0", "did you mean permute?"},
      {"flip f32:2 dims=0 dmis=1", "\"dmis\"; did you mean dims?"},
      {"flip f32:2 dim=0", "dims= is required; it has \"dim\""},
      {"clamp f32:2 f32", "takes 3 operands, not 2"},
      {"fma f32:2 f16:2 f32:2", "operand 1 is f16"},
      {"fma f32:2 f32:3 f32:2", "shapes 2 and 3"},
      {"addcdiv i32 i32 i32", "does not take i32"},
      {"flip s4:2 dims=0", "does not take s4"},
      {"where u8:2 f32 f32", "condition is u8"},
      {"concat f32:2x3 f32:3x4 dim=0", "2x3 and 3x4"},
      {"concat f32:2x3 f32:3 dim=0", "operand 1 has rank 1"},
      {"concat f32:2 dim=-2", "dim -2 is out of range for rank 1"},
      {"permute f32:2x3 dims=0,-2", "dim 0 is repeated"},
      {"permute f32:2x3 dims=0", "1 dims for rank 2"},
      {"pad f32:4 pad=1", "1 numbers"},
      {"pad f32:3 pad=-2,-2", "crops more"},
      {"pad f32:3 pad=3,0 mode=reflect", "pad 3,0 of extent 3"},
      {"pad f32:3 pad=-2,2 mode=circular", "more than once"},
      {"pad f32:0 pad=1,0 mode=replicate", "no edge"},
      {"pad f32:3 pad=9223372036854775807,1", "too large"},
      {"repeat u8:4 repeats=-1", "-1 is negative"},
      {"repeat u8:4x4 repeats=4611686018427387904,4", "too large"},
      {"repeat u8:4 repeats=1,1,1,1,1,1,1,1,1", "rank 9"},
      {"roll f32:2x3 shifts=1,2 dims=0", "2 shifts for 1 dims"},
      {"meshgrid f32:2x2", "rank 2"},
      {"fill u8:3 value=256", "\"256\" does not fit u8"},
      {"fill f32:3x3:2x1 value=0", "overlaps itself"},
      {"write_slice i32:4 i32:2 starts=3", "start 3"},
      {"write_slice i32:4 i32:2 starts=-1", "start -1"},
      {"triu f32:5", "rank 1"},
  };
  for (const auto& [problem, message] : cases) {
    const absl::Status status = CheckProblem(Ok(ParseProblem(problem))).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << problem;
    EXPECT_THAT(std::string(status.message()), testing::HasSubstr(message));
  }
}

TEST(CheckProblem, TakesEmptyTensorsAndGivesThemNothingToDo) {
  for (const char* problem : {"flip f32:0x3 dims=0", "repeat u8:2 repeats=0",
                              "write_slice u8:4 u8:0 starts=4", "fma f32:0 f32 f32:1"}) {
    EXPECT_TRUE(TaskOf(problem, DescribeCpu()).is_empty()) << problem;
  }
  EXPECT_FALSE(TaskOf("pad f32:0 pad=1,1", DescribeCpu()).is_empty());
}

}  // namespace
}  // namespace skud::test
