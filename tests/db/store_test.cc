#include <gmock/gmock.h>

#include <filesystem>
#include <future>
#include <map>
#include <random>

#include "db/resilient_store.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/process.h"

namespace skud::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::optional<Decision> Find(Store& store, const Decision& like) {
  return Ok(store.Find(like.key, like.environment));
}

std::vector<Decision> ListAll(Store& store, const Filter& filter = {}) {
  std::vector<Decision> all;
  for (std::optional<std::string> from = ""; from;) {
    const Page page = Ok(store.List(filter, {*from}));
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
  ASSERT_EQ(Open()->Put(SampleDecision()), absl::OkStatus());
  EXPECT_EQ(Find(*Open(), SampleDecision()), SampleDecision());
  EXPECT_EQ(Find(*Open(), SampleDecision(128)), std::nullopt);
}

TEST_F(Stores, KeepASearchUntilItIsDecidedOrForgotten) {
  Decision decision = SampleDecision();
  decision.key.category = decision.sku.category = Category::kUser;
  OpenSearch search{decision.key, decision.environment, "blur f32:9", decision.trials};
  const auto stored = [&] { return Ok(Open()->FindSearch(search.key, search.environment)); };
  ASSERT_EQ(Open()->PutSearch(search, 0), absl::OkStatus());
  search.trials.push_back({.variant = "user/A=1", .time_us = 2});
  ASSERT_EQ(Open()->PutSearch(search, search.trials.size() - 1), absl::OkStatus());
  EXPECT_EQ(stored(), search);
  Ok(Open()->Forget({.key = ToString(search.key)}));
  EXPECT_THAT(stored().trials, IsEmpty());
  ASSERT_EQ(Open()->PutSearch(search, 0), absl::OkStatus());
  ASSERT_EQ(Open()->Put(decision), absl::OkStatus());
  EXPECT_THAT(stored().trials, IsEmpty());
}

TEST_F(Stores, KeepDefinitionsWholeEvenIfTheFileIsRemoved) {
  const SourceFiles files{{"a.toml", "name = 'a'"},
                          {"../b'.cc", "// caf\xE9'); DROP TABLE decisions;"}};
  {
    const auto store = Open();
    ASSERT_EQ(store->PutDefinition("a", {files[0], files[1], {"c.h", ""}}), absl::OkStatus());
    ASSERT_EQ(store->PutDefinition("a", files), absl::OkStatus());
    ASSERT_EQ(store->PutDefinition("b", files), absl::OkStatus());
    for (const char* suffix : {"", "-wal", "-shm"}) std::filesystem::remove(path_ + suffix);
    ASSERT_EQ(store->PutDefinition("b", {}), absl::OkStatus());
    EXPECT_EQ(Ok(store->Definitions()).size(), 1);
  }
  EXPECT_THAT(Ok(Open()->Definitions()), ElementsAre(testing::Pair("a", files)));
}

TEST_F(Stores, HaveColumnsThatAPersonCanQuery) {
  ASSERT_EQ(Open()->Put(SampleDecision()), absl::OkStatus());
  EXPECT_EQ(Ok(Raw().Integer("SELECT value FROM decisions JOIN parameters ON decision = id WHERE "
                             "name = 't' AND element = 'bf16' "
                             "AND category = 'gemm' AND arch = 'sm90a' AND math_precision = 'bf16' "
                             "AND deterministic")),
            256);
  EXPECT_EQ(Ok(Raw().Integer("SELECT count(*) FROM trials WHERE outcome = 'wrong'")), 1);
  EXPECT_EQ(Ok(Raw().Integer("PRAGMA user_version")), 4);
  EXPECT_EQ(Ok(Raw().Integer("PRAGMA application_id")), 0x736B7564);
}

TEST_F(Stores, ReplaceADecisionWithItsTrials) {
  Decision second = SampleDecision();
  second.trials.pop_back();
  for (const Decision& decision : {SampleDecision(), second})
    ASSERT_EQ(Open()->Put(decision), absl::OkStatus());
  EXPECT_EQ(Find(*Open(), second), second);
  EXPECT_EQ(Ok(Raw().Integer("SELECT count(*) FROM trials")), 1);
}

TEST_F(Stores, KeepAnotherEnvironmentsDecisionAsAHint) {
  const auto store = Open();
  ASSERT_EQ(store->Put(SampleDecision(64, "old")), absl::OkStatus());
  EXPECT_EQ(Find(*store, SampleDecision()), std::nullopt);
  EXPECT_EQ(
      NearestWinner(std::array{SampleDecision().key}, Ok(store->Relatives(SampleDecision().key))),
      SampleDecision().variant);
  EXPECT_EQ(NearestWinner(std::array{SampleDecision(256).key},
                          Ok(store->Relatives(SampleDecision(256).key))),
            SampleDecision().variant);
  EXPECT_EQ(NearestWinner(std::array{SampleDecision(8192).key},
                          Ok(store->Relatives(SampleDecision(8192).key))),
            std::nullopt);
}

TEST_F(Stores, CondemnForAGroupUntilItIsForgotten) {
  const auto store = Open();
  const Decision sample = SampleDecision();
  ASSERT_EQ(
      store->Condemn({GroupOf(sample.key), sample.environment, sample.problem, sample.trials[1]}),
      absl::OkStatus());
  EXPECT_THAT(Ok(store->Condemned(SampleDecision(1024).key, sample.environment)),
              ElementsAre(sample.trials[1]));
  EXPECT_THAT(Ok(store->Condemned(sample.key, {"other", "NVRTC 13.0"})), IsEmpty());
  EXPECT_EQ(Ok(store->Forget({.key = ToString(sample.key)})), 0);
  EXPECT_THAT(Ok(store->Condemned(sample.key, sample.environment)), IsEmpty());
}

TEST(SqliteStore, ListsInPagesAndByFilter) {
  const auto store = Ok(SqliteStore::OpenInMemory());
  for (int i = 0; i < 1100; ++i)
    ASSERT_EQ(store->Put(SampleDecision(i / 2, i % 2 == 0 ? "a" : "b")), absl::OkStatus());
  EXPECT_EQ(ListAll(*store).size(), 1100);
  EXPECT_EQ(ListAll(*store, {Category::kGemm, "gemm", Element::kBf16, Arch::kSm90a,
                             Backend::kCublas, ToString(SampleDecision(7).key)})
                .size(),
            2);
  EXPECT_THAT(ListAll(*store, {.op_name = "' OR ''='"}), IsEmpty());
  EXPECT_EQ(Ok(store->Forget({.element = Element::kF16})), 0);
  EXPECT_EQ(Ok(store->Forget({})), 1100);
}

TEST_F(Stores, SkipAndCountARowThatTheyCannotRead) {
  for (const int extent : {1, 2, 4})
    ASSERT_EQ(Open()->Put(SampleDecision(extent)), absl::OkStatus());
  ASSERT_EQ(Raw().Script("UPDATE decisions SET backend = 'quantum' WHERE extents = '2x2'"),
            absl::OkStatus());
  const Page page = Ok(Open()->List({}, {}));
  EXPECT_EQ(page.decisions.size(), 2);
  EXPECT_EQ(page.skipped, 1);
  EXPECT_EQ(Find(*Open(), SampleDecision(2)), std::nullopt);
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
  ASSERT_EQ(Open()->Put(SampleDecision()), absl::OkStatus());
  ASSERT_EQ(Raw().Script("PRAGMA user_version = 99"), absl::OkStatus());
  const std::string before = Slurp(path_);
  {
    const auto store = Open();
    EXPECT_THAT(store->warnings(), ElementsAre(HasSubstr("a newer skud wrote it, in format 99")));
    ASSERT_EQ(store->Put(SampleDecision(2)), absl::OkStatus());
    EXPECT_EQ(Find(*store, SampleDecision(2)), SampleDecision(2));
  }
  EXPECT_EQ(Slurp(path_), before);
}

TEST_F(Stores, SetACorruptFileAsideWhereverTheDamageIs) {
  for (const size_t intact : {0, 8192}) {
    ASSERT_EQ(Open()->Put(SampleDecision()), absl::OkStatus());
    std::string damaged = Slurp(path_);
    std::fill(damaged.begin() + static_cast<int64_t>(intact), damaged.end(), 'x');
    folder_.Write("skud.db", damaged);
    {
      const auto store = Open();
      EXPECT_EQ(Find(*store, SampleDecision()), std::nullopt);
      ASSERT_THAT(store->warnings(), ElementsAre(HasSubstr("was corrupt")));
      const std::string warning = store->warnings()[0];
      EXPECT_EQ(Slurp(warning.substr(warning.rfind(' ') + 1)).substr(100), damaged.substr(100));
      ASSERT_EQ(store->Put(SampleDecision(2)), absl::OkStatus());
    }
    EXPECT_EQ(Find(*Open(), SampleDecision(2)), SampleDecision(2));
  }
}

TEST_F(Stores, MergeWhatCouldNotBeSavedIntoListings) {
  const auto store = Open();
  for (const int extent : {1, 4}) ASSERT_EQ(store->Put(SampleDecision(extent)), absl::OkStatus());
  ASSERT_EQ(Raw().Script("CREATE TRIGGER full BEFORE INSERT ON decisions BEGIN SELECT RAISE(FAIL, "
                         "'no room'); END"),
            absl::OkStatus());
  Decision newer = SampleDecision(4);
  newer.time_us = 7;
  for (const Decision& decision : {SampleDecision(2), newer})
    ASSERT_EQ(store->Put(decision), absl::OkStatus());
  EXPECT_THAT(store->warnings(), ElementsAre(HasSubstr("no room")));
  const std::vector<Decision> all = ListAll(*store);
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(all[1].key, SampleDecision(2).key);
  EXPECT_EQ(all[2].time_us, 7);
}

TEST_F(Stores, TryAgainAFileThatAReaderHeldAsTheyOpened) {
  ASSERT_EQ(Open()->Put(SampleDecision()), absl::OkStatus());
  Sqlite reader = Raw();
  ASSERT_EQ(reader.Script("BEGIN; SELECT * FROM decisions"), absl::OkStatus());
  const auto store = Open();
  ASSERT_EQ(store->PutDurably(std::array{SampleDecision(2)}), absl::OkStatus());
  EXPECT_THAT(store->warnings(), ElementsAre(HasSubstr("until it can")));
  EXPECT_EQ(Ok(store->Count()), 2);
  ASSERT_EQ(reader.Script("COMMIT"), absl::OkStatus());
  store->DoUpkeep();
  EXPECT_THAT(store->warnings(), IsEmpty());
  EXPECT_EQ(Ok(reader.Integer("SELECT count(*) FROM decisions")), 2);
}

TEST_F(Stores, NoticeAnyOfTheirFilesGoingWithoutAWrite) {
  for (const char* suffix : {"", "-wal"}) {
    const auto store = Open();
    ASSERT_EQ(store->Put(SampleDecision()), absl::OkStatus());
    std::filesystem::remove(path_ + suffix);
    store->DoUpkeep();
    EXPECT_THAT(store->warnings(), ElementsAre(HasSubstr("was removed")));
    EXPECT_EQ(Find(*Ok(SqliteStore::OpenForReading(path_)), SampleDecision()), SampleDecision());
  }
}

TEST_F(Stores, AreReadWhileAWriteIsUnderWay) {
  const auto store = Open();
  ASSERT_EQ(store->Put(SampleDecision()), absl::OkStatus());
  Sqlite other = Raw();
  ASSERT_EQ(other.Script("BEGIN IMMEDIATE"), absl::OkStatus());
  std::promise<void> writing;
  auto write = std::async(std::launch::async, [&] {
    return store->Exclusively([&] {
      writing.set_value();
      return store->PutDurably(std::array{SampleDecision(2)});
    });
  });
  writing.get_future().wait();
  // Had any of these waited for the write, that would have run out of patience.
  for (int i = 0; i < 20; ++i) EXPECT_EQ(Find(*store, SampleDecision()), SampleDecision());
  ASSERT_EQ(other.Script("COMMIT"), absl::OkStatus());
  EXPECT_EQ(write.get(), absl::OkStatus());
}

TEST_F(Stores, NeedNoTemporaryFolder) { EXPECT_EQ(Ok(Raw().Integer("PRAGMA temp_store")), 2); }

TEST_F(Stores, AmendOnlyTheWinnerThatWasRead) {
  const auto store = Open();
  Decision newer = SampleDecision();
  newer.variant = {"other"};
  const auto verified = [](Decision& stored) { stored.driver = "CUDA 14"; };
  ASSERT_EQ(store->Amend(newer, verified), absl::OkStatus());
  EXPECT_EQ(Ok(store->Count()), 0);
  ASSERT_EQ(store->Put(newer), absl::OkStatus());
  ASSERT_EQ(store->Amend(SampleDecision(), verified), absl::OkStatus());
  EXPECT_EQ(Find(*store, newer), newer);
  ASSERT_EQ(store->Amend(newer, verified), absl::OkStatus());
  verified(newer);
  EXPECT_EQ(Find(*store, newer), newer);
}

TEST_F(Stores, ActAsAPlainMapWhateverIsDoneToThem) {
  for (const int seed : {1, 2, 3}) {
    std::mt19937 random(seed);
    std::filesystem::remove(path_);
    std::unique_ptr<ResilientStore> store = Open();
    std::map<std::string, Decision> model;
    for (int step = 0; step < 400; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      Decision decision = SampleDecision(1 << random() % 12, random() % 2 == 0 ? "a" : "b");
      if (random() % 4 == 0) decision.environment = AnyEnvironment();
      decision.time_us = step;
      decision.measured_here = random() % 2 == 0;
      decision.fleet = random() % 2 == 0 ? "" : "f";
      decision.trials.resize(random() % 3);
      Filter filter;
      if (random() % 8 != 0) filter.key = ToString(decision.key);
      if (random() % 2 == 0) filter.environment = decision.environment;
      const auto matches = [&](const auto& entry) {
        const std::string key = ToString(entry.second.key);
        return filter.key.value_or(key) == key &&
               filter.environment.value_or(entry.second.environment) == entry.second.environment;
      };

      const auto action = random() % 20;
      if (action < 14) {
        ASSERT_EQ(store->Put(decision), absl::OkStatus());
        model[PlaceOf(decision)] = decision;
      } else if (action < 17) {
        ASSERT_EQ(Ok(store->Forget(filter)), std::erase_if(model, matches));
      } else if (action == 17) {
        store.reset();
        store = Open();
      }

      const auto known = model.find(PlaceOf(decision));
      ASSERT_EQ(Find(*store, decision),
                known != model.end() ? std::optional(known->second) : std::nullopt);
      std::vector<Decision> expected;
      for (const auto& entry : model) {
        if (matches(entry)) expected.push_back(entry.second);
      }
      ASSERT_EQ(Ok(store->List(filter, {.with_trials = true})).decisions, expected);
      ASSERT_EQ(Ok(store->Count()), model.size());
    }
  }
}

}  // namespace
}  // namespace skud::test
