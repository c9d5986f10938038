#include "tuner/search/race.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace skud {
namespace {

// Runs a race of "a", "b", ... whose true times are given. The first is the default.
std::vector<Entrant> Simulate(const std::vector<double>& times_us, double noise, uint64_t seed,
                              double outliers = 0) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> error(0, noise);
  std::bernoulli_distribution is_outlier(outliers);
  std::vector<Entrant> entrants(times_us.size());
  for (size_t i = 0; i < entrants.size(); ++i)
    entrants[i].name = std::string(1, static_cast<char>('a' + i));
  entrants[0].is_default = true;
  for (auto round = NextRound(entrants); !round.empty(); round = NextRound(entrants)) {
    for (const size_t i : round)
      entrants[i].samples_us.push_back(times_us[i] * std::exp(error(random)) *
                                       (is_outlier(random) ? 5 : 1));
  }
  return entrants;
}

size_t WinnerOf(const std::vector<Entrant>& entrants) {
  return PickWinner(entrants).value_or(Winner{99}).index;
}

TEST(Race, PicksTheSameOfTwoThatAreTooCloseToCall) {
  for (int seed = 0; seed < 100; ++seed) {
    EXPECT_EQ(WinnerOf(Simulate({100, 100.5}, 0.03, seed)), 0);
    EXPECT_EQ(WinnerOf(Simulate({100.5, 100}, 0.03, seed)), 0);
  }
}

TEST(Race, AlwaysPicksTheClearlyFaster) {
  for (int seed = 0; seed < 100; ++seed) EXPECT_EQ(WinnerOf(Simulate({100, 80}, 0.03, seed)), 1);
}

TEST(Race, EndsWithinTwoPercentOfTheBestOnAQuietDevice) {
  const std::vector<double> times{104, 103, 102.5, 102.1, 101.5, 101, 100.5, 100};
  for (int seed = 0; seed < 100; ++seed)
    EXPECT_LE(times[WinnerOf(Simulate(times, 0.003, seed))], 102);
}

TEST(Race, LetsNoiseWidenNoTie) {
  const std::vector<double> times{120, 104, 103.5, 103, 100};
  for (int seed = 0; seed < 100; ++seed)
    EXPECT_EQ(WinnerOf(Simulate(times, 0.03, seed)), 4) << seed;
}

TEST(PickWinner, KeepsTheDefaultUnsettledUntilItIsClearlyBeaten) {
  std::vector<Entrant> entrants{{"a", 0, {55, 70, 56}}, {"z", 0, {61, 75, 62}, true}};
  EXPECT_EQ(PickWinner(entrants), (Winner{1, false}));
  for (auto round = NextExtraRound(entrants); !round.empty(); round = NextExtraRound(entrants)) {
    for (const size_t i : round) {
      std::vector<double>& samples = entrants[i].samples_us;
      samples.push_back(samples[samples.size() - 3]);
    }
  }
  EXPECT_EQ(PickWinner(entrants), (Winner{0, true}));
}

TEST(PickWinner, NeverPrefersOneThatWasMeasuredSlowerThanTheDefault) {
  EXPECT_EQ(PickWinner(std::vector<Entrant>{{"a", 0, {78, 92, 66}}, {"z", 0, {61, 72, 52}, true}}),
            (Winner{1, true}));
}

TEST(Race, IsNotSwayedByAnOccasionalOutlier) {
  for (int seed = 0; seed < 100; ++seed)
    EXPECT_EQ(WinnerOf(Simulate({110, 100}, 0.005, seed, 0.03)), 1) << seed;
}

TEST(Race, DropsClearLosersEarly) {
  const std::vector<Entrant> entrants = Simulate({100, 100.2, 150}, 0.01, 1);
  EXPECT_EQ(entrants[2].samples_us.size(), 3);
  EXPECT_GT(entrants[1].samples_us.size(), 10);
}

TEST(PickWinner, BreaksTiesByTheDefaultAndThenByWorkspaceAndName) {
  const std::vector<double> same{10, 10, 10};
  EXPECT_EQ(WinnerOf({{"a", 0, same}, {"z", 8, same, true}}), 1);
  EXPECT_EQ(WinnerOf({{"a", 8, same}, {"c", 0, same}, {"b", 0, same}}), 2);
  EXPECT_EQ(PickWinner(std::vector<Entrant>{{"a", 0, {}}}), std::nullopt);
  EXPECT_EQ(PickWinner({}), std::nullopt);
}

TEST(IsDisturbed, SeesNoiseAndLostBandwidth) {
  const auto is_disturbed = [](double noise, double bandwidth, double best) {
    return IsDisturbed({.is_gpu = true,
                        .noise = noise,
                        .bandwidth = bandwidth,
                        .best_bandwidth = best,
                        .peak_bandwidth = 4.8});
  };
  EXPECT_FALSE(is_disturbed(0.006, 4.2, 4.3));
  EXPECT_TRUE(is_disturbed(0.11, 4.2, 4.3));
  EXPECT_TRUE(is_disturbed(0.006, 3.4, 4.3));
  EXPECT_TRUE(is_disturbed(0.006, 2.1, 2.1));  // It has never been seen idle.
}

}  // namespace
}  // namespace skud
