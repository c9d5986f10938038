#include "tuner/search/strategy.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/support/process.h"

namespace skud::test {
namespace {

Space Grid(int parameters, int values) {
  Space space{"grid"};
  for (int p = 0; p < parameters; ++p) {
    space.parameters.push_back(
        {std::string(1, static_cast<char>('a' + p)), std::vector<double>(values)});
    std::iota(space.parameters[p].values.begin(), space.parameters[p].values.end(), 1);
  }
  return space;
}

// A valley whose floor is 1, in which later parameters matter less, and some points fail.
double TimeAt(const Point& point, int floor = 3) {
  double time = 1;
  for (size_t p = 0; p < point.size(); ++p)
    time += std::pow(point[p] - floor, 2) / static_cast<double>(4 << p);
  return point[0] == 0 ? HUGE_VAL : time;
}

std::vector<Strategy::Result> Search(Strategy& strategy, size_t trials, size_t batch = 1) {
  std::vector<Strategy::Result> results;
  while (results.size() < trials) {
    const size_t told = results.size();
    while (results.size() < told + batch) {
      const std::optional<Point> point = strategy.Ask();
      if (!point) return results;
      results.push_back({*point, TimeAt(*point)});
    }
    for (size_t i = told; i < results.size(); ++i) strategy.Tell(results[i]);
  }
  return results;
}

double BestOf(const std::vector<Strategy::Result>& results) {
  return std::ranges::min(results, {}, &Strategy::Result::time).time;
}

TEST(Strategy, TriesEachAllowedPointOnceAndThenEnds) {
  Space space = Grid(3, 4);
  space.restrictions = {{2, [](const Point& point) { return point[0] <= point[1]; }}};
  Strategy strategy(space, 1, {{3, 0, 0}, {1, 1, 1}});
  const std::vector<Strategy::Result> results = Search(strategy, 999, /*batch=*/3);
  EXPECT_EQ(results[0].point, Point({1, 1, 1}));
  std::vector<Point> tried;
  tried.reserve(results.size());
  for (const Strategy::Result& result : results) tried.push_back(result.point);
  EXPECT_EQ(tried.size(), 40);
  EXPECT_THAT(tried, testing::UnorderedElementsAreArray(space.List()));
}

// One in a million of its points is allowed.
TEST(Strategy, SearchesATrillionPointsWithoutListingThem) {
  Space space = Grid(12, 10);
  int64_t asked = 0;
  for (size_t p = 6; p < 12; ++p)
    space.restrictions.push_back(
        {p + 1, [p, &asked](const Point& point) { return ++asked > 0 && point[p] == 3; }});
  Strategy strategy(space, 2);
  const std::vector<Strategy::Result> results = Search(strategy, 60);
  EXPECT_LT(asked, 3'000'000);
  EXPECT_LT(BestOf(results), 1.15);
  for (const Strategy::Result& result : results) EXPECT_TRUE(space.Allows(result.point));
}

TEST(Strategy, EndsInALargeSpaceThatAllowsNothing) {
  Space space = Grid(9, 10);
  space.restrictions = {{9, [](const Point&) { return false; }}};
  EXPECT_EQ(Strategy(space, 3).Ask(), std::nullopt);
  EXPECT_THAT(space.Guesses(1), testing::IsEmpty());
}

TEST(Strategy, BeatsChanceEvenInBatches) {
  const Space space = Grid(5, 10);
  double guided = 0;
  double blind = 0;
  for (uint64_t seed = 0; seed < 5; ++seed) {
    Strategy strategy(space, seed);
    guided += BestOf(Search(strategy, 40, /*batch=*/4)) - 1;
    Strategy untold(space, seed);
    blind += BestOf(Search(untold, 40, /*batch=*/40)) - 1;
  }
  EXPECT_LT(3 * guided, blind);
}

TEST(Strategy, StartsFromTheBestOfAnotherSearchAndMovesOn) {
  const Space space = Grid(5, 10);
  Strategy donor(space, 4);
  std::vector<Strategy::Result> elsewhere;
  for (int i = 0; i < 60; ++i) {
    const Point point = donor.Ask().value_or(Point());
    donor.Tell(elsewhere.emplace_back(Strategy::Result{point, TimeAt(point, /*floor=*/4)}));
  }
  Strategy warm(space, 5, {}, elsewhere);
  const std::vector<Strategy::Result> results = Search(warm, 25);
  EXPECT_EQ(results[0].point, std::ranges::min(elsewhere, {}, &Strategy::Result::time).point);
  EXPECT_LT(BestOf(results), 1.15);
}

TEST(SearchReplay, PrintsTheSameRowsForTheSameSeed) {
  const TempFolder folder;
  const std::vector<Point> points = Grid(3, 8).List();
  std::string csv = "a,b,c,time_ms\r\n";
  for (const Point& point : points) {
    const double time = TimeAt(point);
    absl::StrAppend(&csv, point[0], ",", point[1], ",", point[2], ",",
                    std::isinf(time) ? "" : absl::StrCat(time), "\r\n");
  }
  const std::string path = folder.Write("space.csv", csv);
  const auto replay = [&](Words words) {
    words.insert(words.begin(), Sibling("search_replay"));
    return Process(words).Wait();
  };
  const std::string rows = replay({path, "40", "7"}).out;
  EXPECT_EQ(replay({path, "40", "7"}).out, rows);
  EXPECT_NE(replay({path, "40", "8"}).out, rows);
  const std::set<std::string> distinct = absl::StrSplit(rows, '\n', absl::SkipEmpty());
  const std::string best = absl::StrCat(std::ranges::find(points, Point{3, 3, 3}) - points.begin());
  EXPECT_THAT(distinct, testing::AllOf(testing::SizeIs(40), testing::Contains(best)));
  EXPECT_EQ(replay({path, "1", "7", path}).out, best + "\n");
  const Exit bad = replay({folder.Write("bad.csv", "a;time_ms\n1;2\n"), "1", "1"});
  EXPECT_EQ(bad.status, 2);
  EXPECT_THAT(bad.err, testing::HasSubstr("commas"));
}

}  // namespace
}  // namespace skud::test
