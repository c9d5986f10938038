#include <gmock/gmock.h>

#include <filesystem>

#include "db/resilient_store.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/process.h"

namespace skud::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// With every optional field set, and text that would be dangerous as SQL.
Decision Sample(int64_t extent = 64, const std::string& compiler = "NVRTC 13.0") {
  const Key key{Category::kGemm,
                3,
                "gemm",
                Element::kBf16,
                Element::kF32,
                Layout::kRcr,
                Epilogue::kBiasSilu,
                Arch::kSm90a,
                "GPU'); DROP TABLE decisions; --",
                "default",
                "i32",
                {2, extent}};
  return {.key = key,
          .environment = {"abc", compiler},
          .driver = "CUDA 13.0",
          .problem = "gemm bf16:2x2 bf16:2x2",
          .sku = MakeSku(key, Backend::kCublas, {MathPrecision::kBf16, Element::kF32, false, true}),
          .variant = {"map", {{"v", 16}, {"t", 256}}},
          .workspace_bytes = 128,
          .time_us = 1.25,
          .bytes_moved = int64_t{1} << 40,
          .bandwidth_bytes_per_s = 4.2e12,
          .provisional = true,
          .tuned_at = absl::FromUnixSeconds(1'700'000'000),
          .trials = {{"map/v16-t256", Outcome::kTimed, 1.25, 0.01, 9, 0, 128, ""},
                     {"map/v1-t1", Outcome::kWrong, 0, 0, 0, 0.5, 0, "why"}}};
}

std::optional<Decision> Find(Store& store, const Decision& like) {
  return Ok(store.Find(like.key, like.environment));
}

std::vector<Decision> ListAll(Store& store, const Filter& filter = {}) {
  std::vector<Decision> all;
  for (std::optional<std::string> from = ""; from;) {
    const Page page = Ok(store.List(filter, *from));
    all.insert(all.end(), page.decisions.begin(), page.decisions.end());
    from = page.next;
  }
  return all;
}

class Stores : public testing::Test {
 protected:
  std::unique_ptr<ResilientStore> Open() const { return Ok(ResilientStore::Open(path_)); }
  Sqlite Raw() const { return Ok(Sqlite::Open(path_, /*writable=*/true)); }

  const TempFolder folder_;
  const std::string path_ = folder_ / "skud.db";
};

TEST_F(Stores, KeepEveryFieldAcrossReopening) {
  ASSERT_EQ(Open()->Put(Sample()), absl::OkStatus());
  EXPECT_EQ(Find(*Open(), Sample()), Sample());
  EXPECT_EQ(Find(*Open(), Sample(128)), std::nullopt);
}

TEST_F(Stores, HaveColumnsThatAPersonCanQuery) {
  ASSERT_EQ(Open()->Put(Sample()), absl::OkStatus());
  EXPECT_EQ(Ok(Raw().Integer("SELECT value FROM decisions JOIN parameters ON decision = id WHERE "
                             "name = 't' AND element = 'bf16' "
                             "AND category = 'gemm' AND arch = 'sm90a' AND math_precision = 'bf16' "
                             "AND deterministic")),
            256);
  EXPECT_EQ(Ok(Raw().Integer("SELECT count(*) FROM trials WHERE outcome = 'wrong'")), 1);
  EXPECT_EQ(Ok(Raw().Integer("PRAGMA user_version")), 1);
  EXPECT_EQ(Ok(Raw().Integer("PRAGMA application_id")), 0x736B7564);
}

TEST_F(Stores, ReplaceADecisionWithItsTrials) {
  Decision second = Sample();
  second.trials.pop_back();
  for (const Decision& decision : {Sample(), second})
    ASSERT_EQ(Open()->Put(decision), absl::OkStatus());
  EXPECT_EQ(Find(*Open(), second), second);
  EXPECT_EQ(Ok(Raw().Integer("SELECT count(*) FROM trials")), 1);
}

TEST_F(Stores, KeepAnotherEnvironmentsDecisionAsAHint) {
  const auto store = Open();
  ASSERT_EQ(store->Put(Sample(64, "old")), absl::OkStatus());
  EXPECT_EQ(Find(*store, Sample()), std::nullopt);
  EXPECT_EQ(NearestWinner(Sample().key, Ok(store->Relatives(Sample().key))), Sample().variant);
  EXPECT_EQ(NearestWinner(Sample(256).key, Ok(store->Relatives(Sample(256).key))),
            Sample().variant);
  EXPECT_EQ(NearestWinner(Sample(8192).key, Ok(store->Relatives(Sample(8192).key))), std::nullopt);
}

TEST_F(Stores, CondemnForAGroupUntilItIsForgotten) {
  const auto store = Open();
  const Decision sample = Sample();
  ASSERT_EQ(store->Condemn(sample.key, sample.environment, sample.trials[1]), absl::OkStatus());
  EXPECT_THAT(Ok(store->Condemned(Sample(1024).key, sample.environment)),
              ElementsAre(sample.trials[1]));
  EXPECT_THAT(Ok(store->Condemned(sample.key, {"other", "NVRTC 13.0"})), IsEmpty());
  EXPECT_EQ(Ok(store->Forget({.key = ToString(sample.key)})), 0);
  EXPECT_THAT(Ok(store->Condemned(sample.key, sample.environment)), IsEmpty());
}

TEST(SqliteStore, ListsInPagesAndByFilter) {
  const auto store = Ok(SqliteStore::OpenInMemory());
  for (int i = 0; i < 1100; ++i)
    ASSERT_EQ(store->Put(Sample(i / 2, i % 2 == 0 ? "a" : "b")), absl::OkStatus());
  EXPECT_EQ(ListAll(*store).size(), 1100);
  EXPECT_EQ(ListAll(*store, {Category::kGemm, "gemm", Element::kBf16, Arch::kSm90a,
                             Backend::kCublas, ToString(Sample(7).key)})
                .size(),
            2);
  EXPECT_THAT(ListAll(*store, {.op_name = "' OR ''='"}), IsEmpty());
  EXPECT_EQ(Ok(store->Forget({.element = Element::kF16})), 0);
  EXPECT_EQ(Ok(store->Forget({})), 1100);
}

TEST_F(Stores, SkipAndCountARowThatTheyCannotRead) {
  for (const int extent : {1, 2, 4}) ASSERT_EQ(Open()->Put(Sample(extent)), absl::OkStatus());
  ASSERT_EQ(Raw().Script("UPDATE decisions SET backend = 'quantum' WHERE extents = '2x2'"),
            absl::OkStatus());
  const Page page = Ok(Open()->List({}, ""));
  EXPECT_EQ(page.decisions.size(), 2);
  EXPECT_EQ(page.skipped, 1);
  EXPECT_EQ(Find(*Open(), Sample(2)), std::nullopt);
}

TEST_F(Stores, AllowOneWriterByAnyName) {
  const auto first = Open();
  std::filesystem::create_symlink(path_, folder_ / "alias.db");
  EXPECT_TRUE(absl::IsAlreadyExists(ResilientStore::Open(folder_ / "alias.db").status()));
}

TEST_F(Stores, LeaveAnotherProgramsDatabaseAlone) {
  ASSERT_EQ(Raw().Script("CREATE TABLE recipes (name)"), absl::OkStatus());
  const std::string before = Slurp(path_);
  EXPECT_THAT(std::string(ResilientStore::Open(path_).status().message()),
              HasSubstr("another program's"));
  EXPECT_EQ(Slurp(path_), before);
}

TEST_F(Stores, LeaveANewerReleasesFileAloneAndServeFromMemory) {
  ASSERT_EQ(Open()->Put(Sample()), absl::OkStatus());
  ASSERT_EQ(Raw().Script("PRAGMA user_version = 99"), absl::OkStatus());
  const std::string before = Slurp(path_);
  {
    const auto store = Open();
    EXPECT_THAT(store->warnings(), ElementsAre(HasSubstr("a newer skud wrote it, in format 99")));
    ASSERT_EQ(store->Put(Sample(2)), absl::OkStatus());
    EXPECT_EQ(Find(*store, Sample(2)), Sample(2));
  }
  EXPECT_EQ(Slurp(path_), before);
}

TEST_F(Stores, SetACorruptFileAsideWhereverTheDamageIs) {
  for (const size_t intact : {0, 8192}) {
    ASSERT_EQ(Open()->Put(Sample()), absl::OkStatus());
    std::string damaged = Slurp(path_);
    std::fill(damaged.begin() + static_cast<int64_t>(intact), damaged.end(), 'x');
    folder_.Write("skud.db", damaged);
    {
      const auto store = Open();
      EXPECT_EQ(Find(*store, Sample()), std::nullopt);
      ASSERT_THAT(store->warnings(), ElementsAre(HasSubstr("was corrupt")));
      const std::string warning = store->warnings()[0];
      EXPECT_EQ(Slurp(warning.substr(warning.rfind(' ') + 1)).substr(100), damaged.substr(100));
      ASSERT_EQ(store->Put(Sample(2)), absl::OkStatus());
    }
    EXPECT_EQ(Find(*Open(), Sample(2)), Sample(2));
  }
}

TEST_F(Stores, MergeWhatCouldNotBeSavedIntoListings) {
  const auto store = Open();
  for (const int extent : {1, 4}) ASSERT_EQ(store->Put(Sample(extent)), absl::OkStatus());
  ASSERT_EQ(Raw().Script("CREATE TRIGGER full BEFORE INSERT ON decisions BEGIN SELECT RAISE(FAIL, "
                         "'no room'); END"),
            absl::OkStatus());
  Decision newer = Sample(4);
  newer.time_us = 7;
  for (const Decision& decision : {Sample(2), newer})
    ASSERT_EQ(store->Put(decision), absl::OkStatus());
  EXPECT_THAT(store->warnings(), ElementsAre(HasSubstr("no room")));
  const std::vector<Decision> all = ListAll(*store);
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(all[1].key, Sample(2).key);
  EXPECT_EQ(all[2].time_us, 7);
}

}  // namespace
}  // namespace skud::test
