#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/base/hash.h"
#include "kernels/ops.h"
#include "tests/simd/builds.h"
#include "tests/simd/fenced_cpu.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

class VectorKernels : public BuildTest {
 protected:
  // Tries every variant that runs the default's binaries, or those of one other variant.
  // With a `family`, of that one's variants alone.
  void ExpectRight(const std::string& problem, const std::string& family = "") const {
    const Task task = TaskOf(problem, cpu_);
    if (task.is_empty()) return;
    std::vector<Candidate> candidates = Ok(Catalog().Candidates(task));
    std::erase_if(candidates, [&](const Candidate& c) {
      return c.recipe.program.steps.empty() || !c.name().starts_with(family);
    });
    ASSERT_FALSE(candidates.empty()) << problem;
    const auto binaries = [](const Candidate& c) { return BinariesOf(c.recipe.program.steps); };
    const uint64_t random = Hash64(problem + cpu_.compiler);
    const std::set chosen{binaries(candidates[0]),
                          binaries(candidates[random % candidates.size()])};
    std::erase_if(candidates, [&](const Candidate& c) { return !chosen.contains(binaries(c)); });
    for (const bool fence_before : {false, true})
      EXPECT_TRUE(CandidatesAreRight(task, candidates, *OpenFencedCpu(fence_before)));
  }

  // The builds take turns, unless SKUD_TEST_ALL_VARIANTS is set.
  void ExpectShareRight(const std::vector<std::string>& problems) const {
    const bool wants_all = std::getenv("SKUD_TEST_ALL_VARIANTS") != nullptr;
    for (size_t i = 0; i < problems.size(); ++i) {
      if (wants_all || (i + Hash64(GetParam().isa) + (GetParam().is_sanitized ? 1 : 0)) % 2 == 0)
        ExpectRight(problems[i]);
    }
  }
};

// Each build has its own seeds. SKUD_TEST_SEEDS tries more.
TEST_P(VectorKernels, AreRightOnRandomProblems) {
  const char* seeds = std::getenv("SKUD_TEST_SEEDS");
  const uint64_t count = seeds != nullptr ? std::stoul(seeds) : AllOps().size();
  const uint64_t first = Hash64(cpu_.compiler) % 1000000;
  for (uint64_t seed = first; seed < first + count; ++seed) ExpectRight(RandomProblem(seed));
}

TEST_P(VectorKernels, AreRightOnRandomChains) {
  const char* seeds = std::getenv("SKUD_TEST_SEEDS");
  const uint64_t first = Hash64(cpu_.compiler) % 1000000;
  for (uint64_t seed = first; seed < first + (seeds != nullptr ? std::stoul(seeds) : 6); ++seed)
    ExpectRight(RandomProblem(*Ok(FindOp("fused")), seed));
}

TEST_P(VectorKernels, RunChainsInEveryWay) { ExpectShareRight(AwkwardChains()); }

TEST_P(VectorKernels, TakeExtremeAttributesAndCounts) {
  std::string concat = "concat";
  for (int i = 0; i < 300; ++i) concat += i % 3 == 0 ? " u8:2x0" : " u8:2x3";
  ExpectShareRight(
      {concat + " dim=1", "roll i32:5 shifts=-9223372036854775808,9223372036854775807 dims=0,0",
       "triu u8:5x5 diagonal=-9223372036854775808", "tril u8:5x5 diagonal=9223372036854775807",
       "pad u8:3 pad=1000000000000,-1000000000001 mode=replicate",
       "contiguize f32:1x3:4611686018427387904x1", "addcmul f32:99 f32:99 f32:99 value=3e38",
       "repeat u8:2x2x2x2x2x2x2x2:3x7x16x40x90x200x500x1100 repeats=2,2,2,2,2,2,2,2",
       "gemm f32:5x0 f32:0x7 f32:7 epilogue=bias", "index_add f32:5 i64:0 f32:0 dim=0"});
}

// Random problems are too small for more than one task, tile or block.
TEST_P(VectorKernels, CopyAcrossTasksAndCacheLines) {
  ExpectShareRight({"contiguize u8:100003+3",
                    "contiguize f16:67x1001:4096x2+1",
                    "flip u8:301x225 dims=1",
                    "permute bf16:3x50x7x64 dims=0,2,1,3",
                    "permute u8:1100x1031 dims=1,0",
                    "permute i16:2x515x131 dims=0,2,1",
                    "permute f32:320x272 dims=1,0",
                    "permute c128:70x130 dims=1,0",
                    "permute u8:3x9001x3 dims=0,2,1",
                    "permute f16:5000x3:4x1 dims=1,0",
                    "permute f32:7x5x1999 dims=0,2,1",
                    "permute c128:2x999 dims=1,0",
                    "pad f16:9x50x113 pad=1,2,3,1",
                    "pad f32:3x40x700 pad=3,300,2,2 mode=reflect",
                    "roll i64:30x999 shifts=7,-400 dims=0,1",
                    "roll f32:130x300:1x130 shifts=1234",
                    "concat u8:99x257 u8:99x13 u8:99x2500 dim=1",
                    "triu i32:3x100x401 diagonal=2",
                    "fill f16:60x1000:1003x1 value=2",
                    "write_slice f32:50x900:1800x2 f32:40x800 starts=3,5",
                    "contiguize s4:301x203:1x301",
                    "embedding f32:100x700 i64:61",
                    "gather f64:50x999 i32:50x777 dim=1",
                    "where bool:1x9999 c128:3x9999 c128"});
}

TEST_P(VectorKernels, FoldAcrossBlocksAndParts) {
  ExpectShareRight(
      {"sum f32:2x70001 dims=1", "sum i32:9x37x1001 dims=0,2", "mean bf16:1003x2100 dims=0",
       "argmax f16:3x50001 dim=1", "argmin i64:2001x45 dim=0", "logsumexp f64:3x20001 dims=1",
       "softmax f32:2x150001 dim=1", "softmax bf16:5x9001 dim=1", "softmax f32:700x83 dim=0",
       "log_softmax f16:2x30001:60002x2 dim=1", "layer_norm f32:3x20011 f32:20011 f32:20011",
       "layer_norm f16:40x999:1x40 f16:999 f16:999:2", "rms_norm f64:7x3001 f64:3001",
       "cumsum f32:2x60001 dim=1", "cumsum i32:3001x35 dim=0",
       "max f32:5x10001 dims=1 bit_stable=true",
       "index_add bf16:700x1100 i64:90 bf16:90x1100 dim=0",
       "index_add f32:9x5000 i32:3000 f32:9x3000 dim=1"});
}

TEST_P(VectorKernels, TakeShortRowsManyAtOnce) {
  ExpectShareRight({"sum f32:999x1 dims=1",
                    "softmax f32:999x1 dim=1",
                    "mean bf16:1024x2 dims=1",
                    "argmax f32:999x2 dim=1",
                    "cumsum f32:999x2 dim=1",
                    "rms_norm f16:999x2:3x1 f16:2",
                    "log_softmax bf16:999x2 dim=1",
                    "logsumexp f64:99x1 dims=1",
                    "mean f16:999x3 dims=1",
                    "sum i32:999x7 dims=1",
                    "argmax f32:999x13:20x1 dim=1",
                    "min i32:7x99x32:4000x33x1 dims=2",
                    "softmax f16:999x10:-10x1+9980 dim=1",
                    "softmax f32:70x33 dim=1",
                    "layer_norm f64:99x5 f64:5:2 f64:5",
                    "layer_norm bf16:99x255 bf16:255 bf16:255:0",
                    "rms_norm f16:301x96 f16:96",
                    "argmin i64:99x100 dim=1",
                    "cumsum f32:999x31 dim=1",
                    "cumsum i32:99x77 dim=1",
                    "softmax f32:6x999:1x6 dim=0",
                    "cumsum f64:50x99:1x50 dim=0",
                    "sum f16:999x5 dims=0",
                    "fused f32:999x7 f32:7 in=x,w out=softmax(x*w),max(x)",
                    "fused f16:999x3 f16:3 in=x,b out=f16(relu(x+b))",
                    "concat f32:9999x2 f32:9999x3 dim=1",
                    "concat u8:5x999x1 u8:5x999x70 u8:5x999x3:9999x7x2 dim=2",
                    "concat c128:999x1 c128:999x5 dim=1"});
}

TEST_P(VectorKernels, MultiplyAcrossBlocks) {
  ExpectShareRight({"gemm f32:37x600 f32:600x301",
                    "gemm f32:2x29x530 f32:2x530x70:37100x1x530 f32:70 epilogue=bias_gelu",
                    "gemm bf16:19x1101 bf16:1101x83:1x1101",
                    "gemm bf16:19x1056 bf16:1056x99:1x1056 bf16:99 epilogue=bias_relu",
                    "gemm bf16:33x1031:1x33 bf16:1031x131", "gemm f64:1100x20 f64:20x70:140x2",
                    "gemm f16:3x5001 f16:5001x70:1x5001 f16:70 epilogue=bias_silu",
                    "gemm f32:1x603 f32:603x4201", "gemm f64:301x300 f64:300x2 f64:2 epilogue=bias",
                    "gemm f32:9x700 f32:700x50 bit_stable=true"});
}

TEST_P(VectorKernels, MultiplyByPreparedWeightsAndFinishWithAnyChain) {
  ExpectShareRight(
      {"gemm f32:301x1100 f32:1100x83:1x1100 f32:83 f32:301x83 in=b,r then=relu(y+b+r) const=1",
       "gemm bf16:2x1101 bf16:1101x150:1x1101 f32:150 in=b then=gelu(y+b) const=1",
       "gemm f16:3x7x40 f16:3x40x24 bool:3x1x24 in=m then=where(m,y,-inf) const=1",
       "gemm f64:7x26000 f64:26000x9 const=1", "gemm f32:20x700 f32:700x50 const=1 bit_stable=true",
       "gemm f32:301x300 f32:300x2 i64:301x1 in=i then=y*f32(i)+f32(iota(0))"});
}

TEST_P(VectorKernels, ConvolveInEveryWay) {
  ExpectShareRight(
      {"conv2d f32:2x19x23x40 f32:50x3x3x40:360x3x1x9 padding=1,1",
       "conv2d f32:2x40x41x3:4920x41x1x1640 f32:24x7x7x3 stride=2,2 padding=3,3 const=1",
       std::string(
           "conv2d bf16:1x9x30x66 bf16:34x1x3x33 bf16:34 in=b then=silu(y+b) groups=2 dilation=1,4 "
           "padding=0,4"),
       "conv2d f32:3x9x9x700 f32:20x1x1x700 f32:3x1x1x20 in=s then=y*s stride=2,2",
       std::string(
           "conv2d f32:2x9x25x300 f32:300x3x3x1 f32:300 in=b then=clamp(y+b,0,6) groups=300 "
           "padding=1,1 const=1"),
       "conv2d bf16:1x11x40x21 bf16:21x5x5x1 groups=21 stride=2,2 padding=2,2",
       "conv2d f16:1x1x99x17 f16:17x1x31x1 groups=17 padding=0,15",
       "max_pool2d f32:2x13x11x300 kernel=3,3 stride=2,2 padding=1,1",
       "avg_pool2d bf16:1x40x40x45 kernel=40,40"});
}

TEST_P(VectorKernels, ConvolveByWinograd) {
  for (const char* family : {"winograd/f4", "winograd/f2"}) {
    ExpectRight(
        "conv2d f32:2x13x38x19 f32:70x3x3x19 f32:2x13x38x70 in=r then=relu(y+r) padding=1,1 "
        "const=1 winograd=true",
        family);
  }
  ExpectRight("conv2d f32:1x7x5x300 f32:16x3x3x300:2700x3x1x9 padding=0,2 winograd=true",
              "winograd");
  ExpectRight("conv2d f32:1x9x10x16 f32:24x3x3x16 padding=1,1 winograd=true", "winograd");
}

TEST_P(VectorKernels, AttendAcrossBlocks) {
  ExpectShareRight(
      {std::string(
           "attention f32:1x4x150x40:24000x40x160x1 f32:1x2x210x40 f32:1x2x210x20 causal=end "
           "order=blhe"),
       "attention bf16:2x1x70x64 bf16:2x1x300x64 bf16:2x1x300x64 bool:1x1x70x300 i32:2",
       "attention f16:1x2x40x8 f16:1x2x200x8 f16:1x2x200x256 f16:1x1x1x200 causal=start",
       "attention f32:2x6x1x72 f32:2x2x1000x72 f32:2x2x1000x136 i32:2",
       "attention bf16:1x4x3x32 bf16:1x1x600x32 bf16:1x1x600x32 bool:1x4x3x600 causal=end",
       "attention f32:1x2x50x16 f32:1x2x200x16 f32:1x2x200x16 bit_stable=true"});
}

TEST_P(VectorKernels, MultiplyByCodes) {
  ExpectShareRight(
      {"quantized_linear f32:1x2080 u4:300x2080 f32:300x65 zero=8 const=1,2 math=i8",
       std::string("quantized_linear bf16:301x1152 u4:290x1152 f16:290x9 f16:290x9 bf16:290 in=b "
                   "then=gelu(y+b) zero=15 const=1,2,3 math=i8"),
       "quantized_linear f32:3x1100 i8:83x1100 f32:83x1 zero=-5 math=i8",
       "quantized_linear f16:37x640 u8:70x640 bf16:70x40 zero=128 const=1,2 math=i8",
       "quantized_linear f32:1x1056 u4:83x1056 f16:83x33 f32:83x33 zero=3",
       "quantized_linear f32:141x600 i8:300x600 f32:300x25 const=1,2"});
}

// The checks hold the last row against that row alone, which another kernel serves.
TEST_P(VectorKernels, KeepARowsBitsInAnyBatch) {
  std::vector<std::string> problems{
      "gemm f32:50x700 f32:700x40 const=1",
      "gemm bf16:2x13x300 bf16:2x300x40",
      "quantized_linear f32:20x576 u4:40x576 f32:40x18 zero=8 math=i8",
      "quantized_linear f32:20x576 i8:40x576 f32:40x18 const=1,2",
      "conv2d f32:3x9x9x40 f32:24x3x3x40 padding=1,1",
      "sum f32:3001x40 dims=0",
      "mean f32:9x70x5x30 dims=1,3",
      "layer_norm f16:40x20001 f16:20001 f16:20001",
      "cumsum f32:700x33 dim=0",
      "fused f32:700x33 in=x out=softmax(x) dim=0",
      "fused bf16:70x12 in=x out=bf16(x*rsqrt(mean(x*x)))",
      "attention f32:2x6x70x64 f32:2x2x300x64 f32:2x2x300x64 causal=end",
      "attention bf16:2x4x40x40 bf16:2x2x500x40 bf16:2x2x500x24 bool:2x1x40x500 i32:2"};
  for (std::string& problem : problems) problem += " batch_invariant=true";
  ExpectShareRight(problems);
}

INSTANTIATE_TEST_SUITE_P(, VectorKernels,
                         testing::Values(Build{"avx512", "g++", true}, Build{"avx2", "g++", true},
                                         Build{"generic", "g++", true}, Build{"avx512", "clang++"},
                                         Build{"avx2", "clang++"}, Build{"generic", "clang++"}),
                         [](const auto& test) { return test.param.name(); });

}  // namespace
}  // namespace skud::test
