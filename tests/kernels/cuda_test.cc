#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "kernels/ops.h"
#include "runtime/devices.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

class CudaKernels : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<DeviceInfo> found = FirstGpu();
    if (!found) GTEST_SKIP() << "there is no GPU";
    gpu_ = *found;
  }

  void ExpectRight(std::initializer_list<std::string> problems, int others = 1) {
    for (const std::string& problem : problems)
      EXPECT_TRUE(VariantsAreRight(TaskOf(problem, gpu_), others));
  }

  // Also checks that the default is of the family that the test is about.
  void ExpectRightBy(const std::string& family, std::initializer_list<std::string> problems) {
    for (const std::string& problem : problems) {
      EXPECT_EQ(Ok(Catalog().Candidates(TaskOf(problem, gpu_))).front().offer.variant.family,
                family)
          << problem;
    }
    ExpectRight(problems);
  }

  DeviceInfo gpu_;
};

TEST_F(CudaKernels, EveryMapVariantHandlesSeams) {
  ExpectRight({"pad f16:5x40x37+1 pad=1,2,1,1 value=7"}, 99);
}

TEST_F(CudaKernels, EveryTileHandlesRaggedEdges) {
  ExpectRight({"permute f32:131x67+1 dims=1,0"}, 99);
}

TEST_F(CudaKernels, RealignsEveryOffsetOfAnInput) {
  for (int offset = 0; offset < 16; ++offset) {
    ExpectRight({absl::StrCat("contiguize u8:7x80:96x1+", offset),
                 absl::StrCat("flip u8:7x80+", offset, " dims=1")},
                0);
  }
}

TEST_F(CudaKernels, WritesEveryOffsetOfAViewAndNothingBeside) {
  for (int start = 1; start < 8; ++start)
    ExpectRight({absl::StrCat("write_slice bf16:6x61 bf16:4x", 30 + start, " starts=1,", start)},
                0);
  ExpectRight({"fill c64:9x7:-20x2+163 value=1.5"});
}

TEST_F(CudaKernels, ReadsStridedAndBroadcastInputs) {
  ExpectRight({"contiguize f16:9x64:130x2+1", "repeat i64:3x1x5:15x1x3 repeats=2,1,4,2",
               "meshgrid u8:20 u8:48:-1+47"});
}

TEST_F(CudaKernels, PadsAndRollsInEveryMode) {
  ExpectRight({"pad f32:3x9x21 pad=3,-2,2,4 mode=reflect",
               "pad u8:4x50 pad=20,3,1,0 mode=replicate", "pad i16:6x32 pad=8,8,-1,2 mode=circular",
               "roll f32:5x6x7:1x5x30 shifts=11"});
}

TEST_F(CudaKernels, ConcatenatesInOneLaunchUpToTheTablesSize) {
  std::string many = "concat";
  for (int i = 0; i < 130; ++i) absl::StrAppend(&many, " f32:2x", i % 7 + 1);
  ExpectRight({"concat f16:9x57 f16:9x13 f16:9x50 dim=1", "concat u8:2x3x32 u8:2x1x32:64x0x1 dim=1",
               many + " dim=1"});
}

TEST_F(CudaKernels, KeepsOnlyTheTriangle) {
  ExpectRight({"tril f32:37x37", "triu u8:2x40x5 diagonal=-9"});
}

TEST_F(CudaKernels, PacksNibbles) {
  ExpectRight({"contiguize s4:5x31:-33x1+133", "contiguize u4:6x64:66x1+2"});
}

TEST_F(CudaKernels, ComputesTernaryOps) {
  ExpectRight({"clamp f16:9x33 f16:33+1 f16", "fma bf16:4x8x24 bf16:4x1x24 bf16:8x1",
               "addcmul i64:77 i64:77 i64:77+1 value=-3"});
  ExpectRight({"addcdiv f64:301 f64:301:-1+300 f64:301 value=0.1", "where bool:1x64 f32:9x64 f32"},
              0);
}

TEST_F(CudaKernels, TransposesOnBothSidesOfATile) {
  for (const int side : {112, 128, 144})
    ExpectRightBy("transpose", {absl::StrCat("permute u8:", side, "x", 256 - side, " dims=1,0")});
  ExpectRightBy("transpose", {"permute bf16:2x63x65 dims=0,2,1", "permute c128:17x3x15 dims=2,1,0",
                              "permute f16:40x36x2 dims=1,0,2",
                              "write_slice u8:70x150 u8:61x131:1x61 starts=3,5"});
}

TEST_F(CudaKernels, InterleavesAndSplitsChannels) {
  ExpectRightBy("channels",
                {"permute u8:3x20x48x3 dims=0,3,1,2", "permute bf16:2x3x2x4x3x16 dims=0,2,4,3,5,1",
                 "permute f32:4x1100 dims=1,0"});
}

TEST_F(CudaKernels, FoldsRowsWithEveryTeamAndSplit) {
  ExpectRight({"softmax f16:2x4099+1 dim=1"}, 99);
}

TEST_F(CudaKernels, ReducesRowsColumnsAndAnySetOfDims) {
  ExpectRight({"sum bf16:300x32 dims=0", "mean f32:5x6x70 dims=0,2", "argmin i32:9001 dim=0",
               "argmax f16:70x16 dim=0", "max i64:3x50:-1x3+2 dims=1"},
              2);
}

TEST_F(CudaKernels, NormalisesAndScans) {
  ExpectRight({"layer_norm f16:9x72 f16:72 f16:72", "rms_norm f32:3x333 f32:333+1",
               "cumsum f32:2x9001 dim=1", "cumsum i32:70x3 dim=0"},
              2);
}

TEST_F(CudaKernels, FoldRowsInAClusterOfBlocks) {
  // The rows of each leave the cluster's last blocks nothing, or else take two batches.
  for (const char* problem :
       {"layer_norm f32:2x9001 f32:9001 f32:9001", "cumsum f32:2x9003+1 dim=1",
        "argmax f32:2x40000 dim=1", "log_softmax f32:1x40000 dim=1"}) {
    const Task task = TaskOf(problem, gpu_);
    const auto cluster = Catalog().Find(task, Ok(ParseVariant("reduce/v16-u8-g128-s8-c1-pdl1")));
    if (gpu_.arch < Arch::kSm90a) GTEST_SKIP() << "this GPU has no clusters";
    EXPECT_TRUE(CandidatesAreRight(task, {Ok(cluster)}, *Ok(OpenDevice(gpu_))));
  }
}

TEST_F(CudaKernels, LoseNothingToTheLengthOfASum) {
  if (IsEmulated(gpu_)) return ExpectAccurate(gpu_, 40'000, 2);
  ExpectAccurate(gpu_, 20'000'000);
}

// The second pass of each check has bad indices.
TEST_F(CudaKernels, TakesABadIndexSafely) {
  ExpectRight({"embedding bf16:9x40 i64:2x9", "gather f32:9x8 i32:20x7 dim=0",
               "index_select u8:3x9x37 i32:20 dim=1"},
              0);
  ExpectRight({"index_add f32:3x9x5 i64:70 f32:3x70x5 dim=1 deterministic=false"}, 9);
}

TEST_F(CudaKernels, MultipliesByEveryFamily) {
  ExpectRight({"gemm bf16:3x264 bf16:264x24:1x264 bf16:24 epilogue=bias_silu"}, 99);
  ExpectRight({"gemm f16:2x17x13 f16:13x37+1 f16:37 epilogue=bias_gelu",
               "gemm f32:9x20:1x9 f32:2x20x8 math=tf32"},
              99);
}

TEST_F(CudaKernels, FinishAProductWithAnyChain) {
  ExpectRight({"gemm bf16:3x264 bf16:264x24:1x264 f32:3x24 in=r then=gelu(y)+r",
               "gemm f16:2x9x13 f16:13x37+1 f16:2x1x37 in=s then=y*s+f32(iota(2))"},
              3);
  for (const char* problem : {"gemm bf16:16x64 bf16:64x24:1x64 f32:16x24 in=r then=gelu(y)+r",
                              "gemm f16:2x9x13 f16:13x37+1 f16:2x1x37 in=s then=y*s+f32(iota(2))",
                              "gemm f32:9x16 f32:16x24 then=y*y",
                              "gemm f16:16x64 f16:64x24 f16:24 in=b then=gelu_tanh(y+b)"}) {
    const Task task = TaskOf(problem, gpu_);
    std::vector<Candidate> of_library = Ok(Catalog().Candidates(task));
    std::erase_if(of_library, [](const Candidate& one) { return !one.family->calls_library(); });
    ASSERT_FALSE(of_library.empty());
    EXPECT_TRUE(CandidatesAreRight(task, of_library, *Ok(OpenDevice(gpu_))));
  }
}

TEST_F(CudaKernels, ConvolvePoolAndAttend) {
  ExpectRight(
      {"conv2d bf16:2x9x7x6 bf16:4x3x2x3 f32:4 in=b then=relu(y+b) groups=2 stride=2,1 padding=3,1 "
       "dilation=2,1",
       "max_pool2d f32:1x7x9x5 kernel=3,2 padding=1,1",
       "avg_pool2d f16:1x7x9x5 kernel=3,3 stride=1,2 padding=1,0",
       "attention f16:2x4x5x8 f16:2x2x33x8 f16:2x2x33x20 bool:1x1x5x33 i32:2 causal=end"});
}

TEST_F(CudaKernels, MultiplyByCodesAndUpdateACache) {
  ExpectRight(
      {"quantized_linear bf16:3x100 u4:9x100+1 f16:9x2 f16:9x2 bf16:9 in=b then=relu(y+b) zero=8",
       "quantized_linear f32:2x3x64 i8:20x64 f32:20x2 math=i8 const=1,2",
       "index_copy f16:2x3x40x8 i64:9 f16:2x3x9x8:216x8x24x1 dim=2"});
}

// The checks hold the last row against that row alone, which here lies at another alignment.
TEST_F(CudaKernels, KeepARowsBitsInAnyBatch) {
  for (const std::string problem :
       {"gemm f16:70x131 f16:131x24", "sum f32:5x1031 dims=1", "sum f32:301x64 dims=0",
        "softmax bf16:3x20001 dim=1", "fused f32:5x1031 in=x out=x*rsqrt(mean(x*x))",
        "fused f32:301x64 in=x out=sum(x) dim=0",
        "attention f32:2x2x5x8 f32:2x1x150x8 f32:2x1x150x8 causal=end"})
    ExpectRight({problem + " batch_invariant=true"}, 0);
}

// The comparison allows no difference at all under this contract.
TEST_F(CudaKernels, RunChainsInEveryWay) {
  for (const std::string& problem : AwkwardChains()) ExpectRight({problem}, 0);
  EXPECT_TRUE(VariantsAreRight(TaskOf(AwkwardChains()[1], gpu_, /*wide_index=*/true), 0));
  ExpectRight({AwkwardChains()[3] + " bit_stable=true"});
  const Task task = TaskOf(AwkwardChains()[3], gpu_);
  std::vector<Candidate> split = Ok(Catalog().Candidates(task));
  std::erase_if(split, [](const Candidate& one) {
    return one.offer.variant.Get("s") % 8 != 0 || one.offer.variant.Get("s") > 16 ||
           one.offer.variant.Get("pdl") != 0;
  });
  EXPECT_TRUE(CandidatesAreRight(task, split, *Ok(OpenDevice(gpu_))));
}

TEST_F(CudaKernels, AreRightOnRandomChains) {
  const char* const seeds = std::getenv("SKUD_TEST_SEEDS");
  for (int seed = 0; seed < (seeds != nullptr ? std::stoi(seeds) : 12); ++seed)
    ExpectRight({RandomProblem(*Ok(FindOp("fused")), seed)}, 0);
}

TEST_F(CudaKernels, GiveTheSameBitsUnderBitStable) {
  ExpectRight({"gemm f32:33x70 f32:70x20 bit_stable=true", "sum f32:2x20000 dims=1 bit_stable=true",
               "index_add f32:9 i32:99 f32:99 dim=0 bit_stable=true"},
              99);
}

TEST_F(CudaKernels, IndexesInSixtyFourBits) {
  for (const char* problem : {"roll f16:5x6x37 shifts=2,3 dims=1,2",
                              "permute f32:3x41x50 dims=0,2,1", "permute u8:64x2 dims=1,0"}) {
    EXPECT_TRUE(VariantsAreRight(TaskOf(problem, gpu_, /*wide_index=*/true), 0));
  }
}

TEST_F(CudaKernels, TakeALongBatchOnAnyAxis) {
  if (IsEmulated(gpu_)) return ExpectRight({"flip u8:65536x2 dims=1", "flip u8:2x65536 dims=0"}, 0);
  for (const std::string& problem : LongAxisProblems()) ExpectRight({problem});
}

// Few, since the emulation compiles slowly and takes minutes over the large teams of a softmax, a
// norm or a scan with many rows. On a GPU the next test does this for every op.
TEST_F(CudaKernels, AreRightInEveryLegalVariantOfSomeRandomProblems) {
  uint64_t seed = 0;
  for (const char* op : {"pad", "permute", "concat", "fma", "sum", "gather", "index_add", "gemm"})
    ExpectRight({RandomProblem(*Ok(FindOp(op)), ++seed)}, 1000);
}

// SKUD_TEST_SEEDS tries more.
TEST_F(CudaKernels, AreRightOnRandomProblems) {
  const char* seeds = std::getenv("SKUD_TEST_SEEDS");
  const int count = seeds != nullptr
                        ? std::stoi(seeds)
                        : static_cast<int>(AllOps().size()) * (IsEmulated(gpu_) ? 1 : 2);
  for (int seed = 0; seed < count; ++seed)
    ExpectRight({RandomProblem(seed)}, seeds != nullptr ? 1 : 0);
}

}  // namespace
}  // namespace skud::test
