#include "kernels/ops.h"

#include <gmock/gmock.h>

#include "absl/strings/substitute.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

using Numbers = std::vector<double>;

// The last written tensor by the op's reference, where position p of operand i holds 10 * i + p
// + 1. Kernels are held against the reference elsewhere; here it is held against known answers.
Numbers ByReference(const std::string& problem) {
  const Call call = TaskOf(problem, PretendGpu()).call;
  int slot = static_cast<int>(call.tensors.size()) - 1;
  while (!call.tensors[slot].written) --slot;
  const auto number = [&](int operand, int64_t position) -> Number {
    const bool alternates =
        call.view(operand).element == Element::kBool || call.tensors[operand].index_limit;
    return static_cast<Number>(alternates ? position % 2 : int64_t{10} * operand + position + 1);
  };
  const auto bits = [&](int operand, const Dims& at) {
    return Encode(call.view(operand).element, number(operand, call.view(operand).PositionOf(at)))
        .value_or(ElementBits{});
  };
  const ReadElement read{bits, number};
  Numbers result;
  for (int64_t i = 0; i < call.view(slot).elements(); ++i) {
    const Expected expected =
        call.op->reference(call, slot, Unravel(i, call.view(slot).shape), read);
    result.push_back(expected.value.value_or(
        static_cast<double>(Decode(call.view(slot).element, expected.bits))));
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

TEST(Reference, AppliesFormulasAndCasts) {
  EXPECT_EQ(ByReference("sub i32:2 i32"), (Numbers{-10, -9}));
  EXPECT_EQ(ByReference("le f32:3:10 f32"), (Numbers{1, 1, 0}));
  EXPECT_EQ(ByReference("reglu f32:2x2 dim=0"), (Numbers{3, 8}));
  EXPECT_EQ(ByReference("cast f32:2:199 to=i8"), (Numbers{1, 127}));
  EXPECT_EQ(ByReference("cast i32:2:199 to=i8"), (Numbers{1, -56}));
  EXPECT_EQ(ByReference("cast f32:2:999+16 to=fp8e4m3"), (Numbers{16, 448}));
  EXPECT_NEAR(ByReference("gelu f64")[0], 0.8413447460685429, 1e-15);
  EXPECT_NEAR(ByReference("gelu_tanh f64")[0], 0.8411919906082768, 1e-15);
}

TEST(Reference, FoldsRows) {
  EXPECT_EQ(ByReference("sum i32:2x2x2 dims=2,0"), (Numbers{14, 22}));
  EXPECT_EQ(ByReference("mean f32:2x3"), (Numbers{3.5}));
  EXPECT_EQ(ByReference("min f32:2x3 dims=0"), (Numbers{1, 2, 3}));
  EXPECT_EQ(ByReference("argmax f32:2x3:1x0 dim=1"), (Numbers{0, 0}));
  EXPECT_EQ(ByReference("argmin i64:3:-1+2 dim=0"), (Numbers{2}));
  EXPECT_EQ(ByReference("cumsum i32:2x2 dim=0"), (Numbers{1, 2, 4, 6}));
  EXPECT_EQ(ByReference("layer_norm f32:2 f32:2 f32:2 eps=0"), (Numbers{10, 34}));
  EXPECT_NEAR(ByReference("rms_norm f32:2 f32:2 eps=1.5")[1], 12, 1e-12);
  EXPECT_NEAR(ByReference("softmax f32:2 dim=0")[1], 0.7310585786300049, 1e-15);
  EXPECT_NEAR(ByReference("logsumexp f32:2")[0], 2.3132616875182226, 1e-15);
}

// Indices alternate between 0 and 1.
TEST(Reference, IndexesAndMultiplies) {
  EXPECT_EQ(ByReference("gather i32:2x3 i64:2x1 dim=1"), (Numbers{1, 5}));
  EXPECT_EQ(ByReference("index_select i32:2x3 i32:2+1 dim=1"), (Numbers{2, 1, 5, 4}));
  EXPECT_EQ(ByReference("embedding i32:1x2 i32:2"),
            (Numbers{1, 2, 0, 0}));  // Index 1 is out of range.
  EXPECT_EQ(ByReference("index_add i32:3 i32:3 i32:3 dim=0"), (Numbers{45, 24, 3}));
  EXPECT_EQ(ByReference("gemm f32:1x2 f32:2x2 f32:2 epilogue=bias"), (Numbers{58, 62}));
  EXPECT_EQ(ByReference("gemm f32:2x1x2 f32:2x1"), (Numbers{35, 81}));
}

TEST(Reference, SlidesWindowsAndAttends) {
  EXPECT_EQ(ByReference("conv2d f32:1x1x3x1 f32:1x1x2x1 padding=0,1 stride=1,2"),
            (Numbers{12, 58}));
  EXPECT_EQ(ByReference("avg_pool2d f32:1x1x3x1 kernel=1,2 padding=0,1"), (Numbers{0.5, 2.5}));
  EXPECT_EQ(ByReference("gemm f32:1x2 f32:2x1 f32:1 in=b then=2*y-b"), (Numbers{49}));
  // With no scale, each query takes the mean of the values that it sees.
  EXPECT_EQ(ByReference("attention f32:1x1x2x1 f32:1x1x3x1 f32:1x1x3x1 scale=0 causal=start"),
            (Numbers{21, 21.5}));
  EXPECT_EQ(ByReference("attention f32:1x1x3x1 f32:1x1x2x1 f32:1x1x2x1 scale=0 causal=end"),
            (Numbers{0, 21, 21.5}));
}

TEST(Ops, KeepTheirNumbers) {
  std::string table;
  for (const Op& op : AllOps())
    table += std::to_string(static_cast<int>(op.category)) + "." + std::to_string(op.number) +
             op.name + " ";
  EXPECT_EQ(
      table,
      "1.0pad 1.1concat 1.2permute 1.3repeat 1.4flip 1.5roll 1.6meshgrid 1.7fill "
      "1.8write_slice 1.9contiguize "
      "1.10triu 1.11tril 2.0clamp 2.1fma 2.2addcmul 2.3addcdiv 2.4where "
      "3.0neg 3.1abs 3.3reciprocal 3.4square 3.10sqrt 3.11rsqrt 3.20exp 3.23log 3.30sin 3.31cos "
      "3.42tanh 3.50floor 3.51ceil 3.52round 3.60erf 3.100relu 3.101gelu 3.102gelu_tanh 3.103silu "
      "3.105sigmoid 3.130cast 4.0add 4.1sub 4.2mul 4.3div 4.7pow 4.13minimum 4.14maximum 4.17eq "
      "4.18ne 4.19gt 4.20ge 4.21lt 4.22le 5.0glu 5.1reglu 5.2swiglu 5.3geglu 6.0sum 6.1mean 6.2max "
      "6.3min 6.8argmax 6.9argmin 6.12logsumexp 7.0softmax 7.1log_softmax 8.0rms_norm "
      "8.1layer_norm "
      "9.0cumsum 10.0gather 10.3index_select 10.10index_add 10.256index_copy 11.0embedding "
      "12.0gemm 13.0fused "
      "15.0conv2d 16.0max_pool2d 16.2avg_pool2d 17.2attention 18.25quantized_linear ");
}

TEST(CheckProblem, RefusesWithTheValueNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"permut f32:2 dims=0", "did you mean permute?"},
      {"conv2d f32:1x4x5x5 f32:8x4x3x3",
       "the filters have 3 channels, but a group of the input has 5"},
      {"conv2d f32:1x2x9x4 f32:8x3x3x4", "spans 3, which is more than the padded height of 2"},
      {"conv2d f32:1x5x5x4 f32:3x3x3x2 groups=2", "groups=2 does not divide"},
      {"conv2d f32:1x5x5x4 f32:4x3x3x4 stride=0,1", "stride 0 is not from 1"},
      {"max_pool2d f32:1x5x5x4 kernel=2,2 padding=2,2", "more than half of the kernel"},
      {"attention f32:1x3x4x8 f32:1x2x4x8 f32:1x2x4x8", "2 key heads do not divide 3 heads"},
      {"attention f32:1x2x4x8 f32:1x2x5x8 f32:1x2x6x8", "k and v differ"},
      {"attention f32:1x2x4x8 f32:1x2x5x8 f32:1x2x5x8 bool:4x5", "may come a mask of rank 4"},
      {"quantized_linear f32:2x64 u4:8x32 f16:8x1", "x 2x64 and the codes 8x32 are not"},
      {"quantized_linear f32:2x64 u4:8x64 f16:8x3", "8 rows of a width that divides 64"},
      {"quantized_linear f32:2x64 s4:8x64 f16:8x2", "the codes are s4, not u4, u8 or i8"},
      {"quantized_linear f32:2x64 u4:8x64 i32:8x2", "the scales are i32"},
      {"quantized_linear f32:2x64 u4:8x64 f16:8x2 zero=16", "zero=16 is not within u4's 0 to 15"},
      {"quantized_linear f32:2x2x2x2x8 u8:8x8 f16:8x1 f32:2x1x2x1x8 in=r then=y+r",
       "more than three dims of rows"},
      {"index_copy f32:4x8 i32:2 f32:3x8 dim=0", "the source has shape 3x8, not 2x8"},
      {"gemm f32:4x8 f32:8x8 then=y-mean(y)", "then= takes no fold"},
      {"gemm f32:4x8 f32:8x8 then=y+b", "then: "},
      {"gemm f32:4x8 f32:8x8 f32:3 in=b then=y+b", "operand 2 has shape 3"},
      {"gemm f32:4x8 f32:8x8 f32:8 epilogue=bias then=y", "does not go with epilogue="},
      {"gemm f32:4x8 f32:8x8 const=2", "no operand 2"},
      {"fill f32:4 value=1 const=0", "operand 0 is written"},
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
      {"cast f32 to=c64", "does not give c64"},
      {"swiglu f32:2x3", "extent 3 of dim 1 is odd"},
      {"max f32:0x3 dims=0", "no elements"},
      {"rms_norm f32:2x4 f32:3", "shape 3"},
      {"gather f32:3 f32:2 dim=0", "indices are f32"},
      {"gather f32:2x3 i32:3x1 dim=1", "along dim 0"},
      {"index_add f32:3 i32:2 f32:3 dim=0", "shape 3, not 2"},
      {"gemm f32:2x3 f32:4x2", "differ in K"},
      {"gemm f32:2x3 f32:3x2 epilogue=bias", "needs a bias"},
      {"gemm f32:2x3 f32:3x2 f32:2", "takes no bias"},
  };
  for (const auto& [problem, message] : cases) {
    const absl::Status status = MakeTask(Ok(ParseProblem(problem)), PretendGpu()).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << problem;
    EXPECT_THAT(std::string(status.message()), testing::HasSubstr(message));
  }
}

TEST(TestInputs, OfAMaskShowManyKeysAndHideSome) {
  for (const int keys : {8, 32, 128, 512, 4096}) {
    const Task task = TaskOf(
        absl::Substitute("attention f32:1x1x1x8 f32:1x1x$0x8 f32:1x1x$0x8 bool:1x1x1x$0", keys),
        PretendGpu());
    const std::string mask = task.computation->InputPattern(task.call, 3, Values::kRandom);
    const auto shown = std::ranges::count(mask, 1);
    EXPECT_GT(3 * shown, keys);
    EXPECT_LT(shown, keys);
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
