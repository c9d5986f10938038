#include <gmock/gmock.h>

#include <filesystem>

#include "absl/strings/str_split.h"
#include "tests/support/daemon.h"

namespace skud::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Skuctl : public testing::Test {
 protected:
  // `words` may say DIR for the daemon's folder.
  Exit Ctl(std::string words) const {
    for (size_t at = 0; (at = words.find("DIR", at)) != std::string::npos;)
      words.replace(at, 3, daemon_.folder.path());
    return daemon_.Ctl(words);
  }

  std::string Contents(const std::string& name) const { return Slurp(daemon_.folder / name); }

  Daemon daemon_;
  const std::string input_ = daemon_.folder.Write("x.bin", "abcdef");
};

TEST_F(Skuctl, PrintsAlignedTables) {
  EXPECT_THAT(Ctl("ops").out,
              HasSubstr("\nwhere             ternary_elementwise       4  8 bits or more"));
  EXPECT_THAT(Ctl("devices").out, ContainsRegex("\ncpu +.* threads"));
  EXPECT_THAT(Ctl("status").out, HasSubstr("\ndecisions  0\n"));
  EXPECT_THAT(Ctl("variants flip u8:9 dims=0").out,
              ContainsRegex("loop/t1-b0 +cpu +exact, bit-stable, deterministic"));
  EXPECT_THAT(Ctl("explain flip u8:9 dims=0").out, ContainsRegex("\n\\*  map/g0-[^ ]+ .* us .*█"));
}

TEST_F(Skuctl, PrintsAPlanAsJsonWithAllNineFieldsOfItsSku) {
  const Json plan = daemon_.Ask("plan --device cpu fma bf16:8 bf16 bf16");
  EXPECT_EQ(plan["problem"], "fma bf16:8 bf16 bf16");
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_EQ(plan["sku"].size(), 9);
  EXPECT_EQ(plan["sku"]["op"], 1);
  EXPECT_EQ(plan["sku"]["precision_guarantee"]["math_precision"], "MATH_PRECISION_F32");
}

TEST_F(Skuctl, RunsOnFilesAndLeavesItsInputsAlone) {
  ASSERT_EQ(Ctl("run permute u8:2x3@DIR/x.bin dims=1,0 -o DIR/y.npy").status, 0);
  ASSERT_EQ(Ctl("run -o DIR/z.safetensors:w flip DIR/y.npy dims=0").status, 0);
  ASSERT_EQ(Ctl("run fill DIR/z.safetensors:w value=33 -o DIR/filled.bin").status, 0);
  ASSERT_EQ(
      Ctl("run write_slice u8:3:-2+5@DIR/x.bin u8:1@DIR/x.bin starts=1 -o DIR/sliced.bin").status,
      0);
  ASSERT_EQ(Ctl("run meshgrid u8:2@DIR/x.bin u8:3+3@DIR/x.bin -o DIR/i.bin -o DIR/j.bin").status,
            0);
  ASSERT_EQ(Ctl("run repeat u8:2@DIR/x.bin repeats=0 -o DIR/empty.bin").status, 0);
  EXPECT_THAT(Contents("z.safetensors"), testing::EndsWith("cfbead"));
  EXPECT_EQ(Contents("filled.bin"), "!!!!!!");
  EXPECT_EQ(Contents("sliced.bin"), "fab");
  EXPECT_EQ(Contents("i.bin") + Contents("j.bin"), "aaabbbdefdef");
  EXPECT_EQ(std::filesystem::file_size(daemon_.folder / "empty.bin"), 0);
  EXPECT_EQ(Contents("x.bin"), "abcdef");
}

TEST_F(Skuctl, TakesAProblemAsOneQuotedArgument) {
  const auto quoted = [&](const char* command, const std::string& problem, const Words& more) {
    Words words{Sibling("skuctl"), command, problem, "--address", daemon_.address};
    words.insert(words.end(), more.begin(), more.end());
    return Process(words).Wait().status;
  };
  EXPECT_EQ(quoted("plan", "flip u8:6 dims=0", {}), 0);
  EXPECT_EQ(quoted("run", "flip u8:6@" + input_ + " dims=0", {"-o", daemon_.folder / "y.bin"}), 0);
  EXPECT_EQ(Contents("y.bin"), "fedcba");
}

TEST_F(Skuctl, ExitsWithTwoOnABadRequestAndChangesNothing) {
  daemon_.folder.Write("bad.txt", "flip u8:6 dims=0\n\nflip u8:6 dims=1\n");
  const std::pair<const char*, const char*> cases[] = {
      {"run flip u8:7@DIR/x.bin dims=0 -o DIR/y.bin", "needs 7 bytes"},
      {"run flip u8:6@DIR/x.bin dims=2 -o DIR/y.bin", "dim 2"},
      {"run flip u8:6@DIR/x.bin dims=0", "-o names 0"},
      {"run flip u8:6@DIR/x.bin dims=0 -o DIR/x.bin", "also an input"},
      {"run flip u8:6@DIR/x.bin dims=0 -o DIR/no/y.bin", "folder"},
      {"run flip u8:6@DIR/x.bin dims=0 -o DIR/y.bin --variant loop/t1-b5", "loop/t1-b5"},
      {"run repeat u8:6@DIR/x.bin repeats=99999999999999 -o DIR/y.bin", "too large"},
      {"run index_select u8:6@DIR/x.bin i32@DIR/x.bin dim=0 -o DIR/y.bin",
       "index 1684234849 at [] is out of range"},
      {"tune -f DIR/bad.txt", "bad.txt: line 3: flip: dim 1"},
      {"tune -f DIR/missing.txt", "missing.txt"},
      {"tune", "either"},
      {"plan flip u8:6 dims=0 --device cuda:7", "\"cuda:7\""},
      {"plan flip u8:6 dims=0 --sideways", "--sideways"},
      {"list --element f33", "did you mean f32?"},
      {"list --op flop", "did you mean flip?"},
      {"list --op gem", "did you mean gemm?"},
      {"tuen flip u8:6 dims=0", "did you mean tune?"},
      {"plan matmul f32:2x2 f32:2x2", "did you mean gemm?"},
      {"plan convolve f32:2x2", "skuctl ops lists them"},
      {"tune DIR/bad.txt", "bad.txt: line 3"},
      {"list --db DIR/bad.txt", "not a database"},
      {"forget", "say what to forget"},
      {"", "Usage"}};
  for (const auto& [words, message] : cases) {
    const Exit exit = Ctl(words);
    EXPECT_EQ(exit.status, 2) << words;
    EXPECT_THAT(exit.err, HasSubstr(message));
    EXPECT_EQ(exit.out, "");
  }
  EXPECT_FALSE(std::filesystem::exists(daemon_.folder / "y.bin"));
  EXPECT_EQ(daemon_.Count("tunings_queued") + daemon_.Count("tunings_running") +
                daemon_.Count("decisions"),
            0);
}

TEST_F(Skuctl, TakesHelpAsAWordAndFlagsBeforeTheCommand) {
  EXPECT_THAT(Ctl("help").out, HasSubstr("Subcommands"));
  EXPECT_THAT(Ctl("help queue").out, HasSubstr("--cancel"));
  EXPECT_EQ(Json::parse(Ctl("--timeout 60 --json status").out)["decisions"], "0");
}

TEST_F(Skuctl, RefusesWhatIsOverALimitBeforeReadingIt) {
  daemon_.flags = {"--quota", "1MiB"};
  daemon_.Restart();
  std::filesystem::resize_file(input_, 1 << 30);
  const auto starved = [&](const Words& words) {
    Words command{"prlimit", "--data=200000000", Sibling("skuctl"), "--address", daemon_.address};
    command.insert(command.end(), words.begin(), words.end());
    return Process(command).Wait().err;
  };
  const Words run{"run",    "flip", "u8:1073741824@" + input_,
                  "dims=0", "-o",   daemon_.folder / "y.bin"};
  EXPECT_THAT(starved({"import", input_}), HasSubstr("over the limit of 256 MiB"));
  EXPECT_THAT(starved(run), HasSubstr("--quota"));
  daemon_.flags = {"--quota", "8GiB"};
  daemon_.Restart();
  EXPECT_THAT(starved(run), HasSubstr("out of memory"));
}

TEST_F(Skuctl, ExitsWithThreeIfNoDaemonAnswers) {
  daemon_.Stop();
  const Exit exit = Ctl("status");
  EXPECT_EQ(exit.status, 3);
  EXPECT_THAT(exit.err, HasSubstr(daemon_.address));
}

TEST_F(Skuctl, ListsAndForgetsByFilter) {
  const std::string workload = daemon_.folder.Write(
      "w.txt", "flip u8:64 dims=0\r\nFLIP f32:64 dims=0 # too\r\ntril f32:8x8");
  EXPECT_EQ(daemon_.Ask("tune -f " + workload)["plans"].size(), 3);
  EXPECT_EQ(daemon_.Ask("list --op flip")["plans"].size(), 2);
  EXPECT_EQ(
      daemon_.Ask("list --element float32 --category shape_layout --backend cpu")["plans"].size(),
      2);
  EXPECT_EQ(daemon_.Ask("list --arch sm80")["plans"].size(), 0);
  EXPECT_EQ(daemon_.Ask("list --db " + daemon_.database)["plans"].size(), 3);
  EXPECT_THAT(Ctl("forget --dry-run flip u8:48 dims=0").out,
              ContainsRegex("\nflip u8:64 .*\nwould forget 1 decision\n"));
  EXPECT_EQ(Ctl("forget flip u8:48 dims=0").out, "forgot 1 decision\n");
  EXPECT_EQ(Ctl("plan flip u8:64 dims=0 on_miss=fail").status, 1);
  EXPECT_EQ(Ctl("forget --all").out, "forgot 2 decisions\n");
}

TEST_F(Skuctl, DrawsAProgressBarOnlyOnATerminal) {
  EXPECT_EQ(Ctl("tune flip u8:64 dims=0").err, "");
  const std::string command = Sibling("skuctl") + " tune tril u8:8x8 --address " + daemon_.address;
  EXPECT_THAT(Process({"script", "-qec", command, "/dev/null"}).Wait().out,
              HasSubstr("] 0/1 tril u8:8x8"));
}

TEST(ListCommand, FitsTheTerminal) {
  const Daemon daemon;
  daemon.Tune(
      "fused f32:64x64 f32:64x64 in=first,second out=first*second+first*first-second*second");
  const std::string command =
      "stty cols 72; " + Sibling("skuctl") + " list --address " + daemon.address;
  const std::string out = Process({"script", "-qec", command, "/dev/null"}).Wait().out;
  EXPECT_THAT(out, testing::AllOf(HasSubstr("fused f32:64x64"), HasSubstr("…")));
  for (const absl::string_view line : absl::StrSplit(out, "\r\n"))
    EXPECT_LE(std::ranges::count_if(line, [](char c) { return (c & 0xC0) != 0x80; }), 72) << line;
  EXPECT_THAT(daemon.Ctl("list").out, HasSubstr("second*second"));
}

}  // namespace
}  // namespace skud::test
