#include "runtime/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include "kernels/common/comparison.h"
#include "tests/support/twins.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

class RealCompiler : public testing::TestWithParam<Arch> {
 protected:
  void SetUp() override {
    if (!nvrtc_.ok()) GTEST_SKIP() << nvrtc_.status();
    if (!nvrtc_->Supports(GetParam()))
      GTEST_SKIP() << nvrtc_->name() << " does not know " << Name(GetParam());
  }

  void ExpectLean(const Recipe& recipe) {
    for (const auto& [binary, source] : recipe.sources) {
      const Nvrtc::Output output =
          Ok(nvrtc_->Compile(source.text, source.headers->headers, GetParam()));
      EXPECT_THAT(output.cubin, testing::StartsWith("\177ELF"));
      EXPECT_THAT(output.log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"))
          << source.text;
      EXPECT_THAT(output.log, testing::Not(HasSubstr("warning"))) << source.text;
    }
  }

  absl::StatusOr<Nvrtc> nvrtc_ = Nvrtc::Load(13000);
};

// Between them, these use every family, reader, walk and function.
TEST_P(RealCompiler, BuildsEveryFamilyWithNoLocalMemory) {
  for (const char* problem :
       {"permute bf16:8x2048x32x128 dims=0,2,1,3",
        "permute fp8e4m3:14336x4096 dims=1,0",
        "permute bf16:8191x4099 dims=1,0",
        "permute u8:512x224x224x3 dims=0,3,1,2",
        "permute bf16:256x3x14x16x14x16 dims=0,2,4,3,5,1",
        "contiguize f16:16384x2048:4096x2+1",
        "contiguize s4:999x999:1x999",
        "flip u8:512x224x3 dims=1",
        "tril u8:65537x65537",
        "concat f16:65536x257 f16:65536x13 f16:65536x500 dim=1",
        "pad f32:32x3x512x512 pad=3,3,3,3 mode=reflect",
        "fill c128:999x999:2000x2 value=1",
        "write_slice u8:9999x999 u8:9000x77 starts=1,1",
        "clamp f16:8192x4096 f16 f16",
        "fma f64:99x9999 f64:9999 f64",
        "addcmul i32:999999 i32 i32 value=2",
        "addcdiv bf16:50000001 bf16:50000001 bf16",
        "where bool:1024x1024 f32:4x1024x1024 f32",
        "cast bf16:16384x4096 to=fp8e4m3",
        "swiglu bf16:4096x28672",
        "sum bf16:16384x4096 dims=0",
        "argmax f32:4x128256 dim=1",
        "log_softmax bf16:1024x50257 dim=1",
        "layer_norm f16:65536x768 f16:768 f16:768",
        "cumsum f32:256x131072 dim=1",
        "fused bf16:4096x4099 f32:4099 in=x,w out=fp8e4m3(softmax(x*w)),max(x)",
        "fused f32:4x999999 in=x out=gelu(x-mean(x))",
        "embedding bf16:128256x4096 i64:16384",
        "index_add f32:999x64 i32:99 f32:99x64 dim=0",
        "index_add f64:999x64 i32:99 f64:99x64 dim=0 deterministic=false",
        "conv2d f16:8x56x56x64 f16:64x3x3x64 f16:64 in=b then=relu(y+b) padding=1,1",
        "avg_pool2d f32:8x56x56x64 kernel=2,2",
        "attention bf16:2x8x1x64 bf16:2x2x4096x64 bf16:2x2x4096x64 bool:2x1x1x4096 i32:2",
        "quantized_linear bf16:4x4096 u4:4096x4096 f16:4096x32 zero=8",
        "quantized_linear bf16:64x4096 i8:4096x4096 f32:4096x128 f16:4096x128 const=1,2,3",
        "attention f16:1x8x1x256 f16:1x1x999x256 f16:1x1x999x256 f16:1x1x1x1 batch_invariant=true",
        "gemm bf16:4096x4096 bf16:4096x4096 batch_invariant=true",
        "gemm f16:3x4099 f16:4099x999 batch_invariant=true",
        "index_copy bf16:2x8x4096x128 i64:1 bf16:2x8x1x128 dim=2",
        "gemm bf16:1x4096 bf16:4096x14336:1x4096",
        "gemm f16:512x512 f16:512x512 f16:512 epilogue=bias_gelu"}) {
    SCOPED_TRACE(problem);
    ExpectLean(Ok(Catalog().Candidates(TaskOf(problem, PretendGpu(GetParam())))).front().recipe);
  }
  const Task task = TaskOf("fma f16:9 f16 f16", PretendGpu(GetParam()));
  ExpectLean(Ok(Catalog().Plain(task)).recipe);
  ExpectLean(ComparisonRecipe(task, Element::kF16, 4096, {}));
  ExpectLean(TwinsRecipe(TwinsTask(task.device)));
}

INSTANTIATE_TEST_SUITE_P(, RealCompiler,
                         testing::Values(Arch::kSm75, Arch::kSm80, Arch::kSm90a, Arch::kSm100),
                         [](const auto& test) { return Name(test.param); });

}  // namespace
}  // namespace skud::test
