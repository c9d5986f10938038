#include "tuner/search/surrogate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/definition/calculation.h"

namespace skud {
namespace {

// Two scores have the covariance kVarying * exp(-distance) + kCommon.
constexpr float kVarying = 3;
constexpr float kCommon = 1;
constexpr float kNoise = 0.01F;
constexpr float kUsualWeight = 0.05F;

// Of fitting: the pull back to the usual weight, the size of a step, and the most that one takes.
constexpr float kPull = 0.3F;
constexpr float kStep = 0.2F;
constexpr float kLongestStep = 0.3F;

bool IsPowerOfTwo(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5;
}

// A kernel's speed follows a value's size, has quirks at each value, and often turns on whether it
// is a power of two. A switch or a word has no size.
std::array<float, 3> DistancesBetween(const std::vector<double>& values, uint16_t a, uint16_t b) {
  if (a == b) return {};
  if (values.size() == 2 || std::max(values[a], values[b]) > Calculation::kLargest)
    return {1, 0.5F, 0};
  const float gap = static_cast<float>(std::abs(a - b)) / static_cast<float>(values.size() - 1);
  return {2 * gap, 0.5F, IsPowerOfTwo(values[a]) != IsPowerOfTwo(values[b]) ? 2.5F : 0};
}

std::array<float, 3> Factors(std::array<float, 3> weights) {
  for (float& weight : weights) weight = kUsualWeight * std::exp(weight);
  return weights;
}

}  // namespace

Surrogate::Surrogate(const Space& space, Weights weights, std::vector<Point> points,
                     std::span<const float> scores)
    : space_(space),
      weights_(std::move(weights)),
      points_(std::move(points)),
      scored_(std::ssize(scores)) {
  for (const Space::Parameter& parameter : space.parameters)
    distances_.emplace_back(parameter.values.size());
  Eigen::MatrixXf covariances = Covariances(points_);
  covariances.diagonal().array() += kNoise;
  factors_.compute(covariances);

  // A score that is just what was predicted is no surprise, and so is 0 between the two factors.
  Eigen::MatrixXf solved = Eigen::MatrixXf::Zero(std::ssize(points_), 1);
  std::ranges::copy(scores, solved.data());
  factors_.matrixL().solveInPlace(solved);
  solved.bottomRows(solved.rows() - scored_).setZero();
  factors_.matrixU().solveInPlace(solved);
  coefficients_ = solved;
}

const Eigen::ArrayXf& Surrogate::Distances(size_t parameter, uint16_t value) {
  Eigen::ArrayXf& distances = distances_[parameter][value];
  if (distances.size() > 0) return distances;
  const std::array<float, 3> factors = Factors(weights_[parameter]);
  distances.resize(std::ssize(points_));
  std::ranges::transform(points_, distances.begin(), [&](const Point& point) {
    const auto each =
        DistancesBetween(space_.parameters[parameter].values, value, point[parameter]);
    return std::inner_product(each.begin(), each.end(), factors.begin(), 0.0F);
  });
  return distances;
}

Eigen::MatrixXf Surrogate::Covariances(std::span<const Point> others) {
  Eigen::ArrayXXf sums = Eigen::ArrayXXf::Zero(std::ssize(points_), std::ssize(others));
  for (Eigen::Index i = 0; i < sums.cols(); ++i) {
    for (size_t p = 0; p < distances_.size(); ++p) sums.col(i) += Distances(p, others[i][p]);
  }
  return kVarying * (-sums).exp() + kCommon;
}

std::vector<float> Surrogate::MeansAt(std::span<const Point> others) {
  const Eigen::MatrixXf shared = Covariances(others);
  std::vector<float> means;
  for (const auto& column : shared.colwise()) means.push_back(column.dot(coefficients_));
  return means;
}

std::vector<Surrogate::Belief> Surrogate::BeliefsAt(std::span<const Point> others) {
  Eigen::MatrixXf shared = Covariances(others);
  std::vector<Belief> beliefs;
  for (const auto& column : shared.colwise()) beliefs.push_back({column.dot(coefficients_)});
  factors_.matrixL().solveInPlace(shared);
  for (Eigen::Index i = 0; i < shared.cols(); ++i)
    beliefs[i].deviation =
        std::sqrt(std::max(kVarying + kCommon - shared.col(i).squaredNorm(), 1e-6F));
  return beliefs;
}

// With K the covariances and c the coefficients, the logarithm of the likelihood changes by half
// the sum of (c c' - 1/K) times the change in K.
Surrogate::Weights Surrogate::Refitted() {
  Eigen::MatrixXf inverse = Eigen::MatrixXf::Identity(scored_, scored_);
  const auto lower =
      factors_.matrixLLT().topLeftCorner(scored_, scored_).triangularView<Eigen::Lower>();
  lower.solveInPlace(inverse);
  lower.transpose().solveInPlace(inverse);
  const Eigen::MatrixXf covariances = Covariances(std::span(points_).first(scored_));

  Weights slopes(weights_.size());
  for (Eigen::Index j = 0; j < scored_; ++j) {
    for (Eigen::Index i = 0; i < j; ++i) {
      const float pull =
          (inverse(i, j) - coefficients_[i] * coefficients_[j]) * (covariances(i, j) - kCommon);
      for (size_t p = 0; p < slopes.size(); ++p) {
        const auto each =
            DistancesBetween(space_.parameters[p].values, points_[i][p], points_[j][p]);
        for (size_t d = 0; d < each.size(); ++d) slopes[p][d] += pull * each[d];
      }
    }
  }
  Weights weights = weights_;
  for (size_t p = 0; p < weights.size(); ++p) {
    const std::array<float, 3> factors = Factors(weights[p]);
    for (size_t d = 0; d < factors.size(); ++d)
      weights[p][d] += std::clamp(kStep * (factors[d] * slopes[p][d] - kPull * weights[p][d]),
                                  -kLongestStep, kLongestStep);
  }
  return weights;
}

}  // namespace skud
