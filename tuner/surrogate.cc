#include "tuner/surrogate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/calculation.h"

namespace skud {
namespace {

// Two scores have the covariance kVarying * exp(-kWeight * distance) + kCommon.
constexpr float kVarying = 3;
constexpr float kCommon = 1;
constexpr float kWeight = 0.05F;
constexpr float kNoise = 0.02F;

bool IsPowerOfTwo(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5;
}

// A kernel's speed follows a value's size, has quirks at each value, and often turns on whether it
// is a power of two. A word has no size.
float Distance(const std::vector<double>& values, uint16_t a, uint16_t b) {
  if (a == b) return 0;
  const bool has_size = std::max(values[a], values[b]) <= Calculation::kLargest;
  const float gap =
      has_size ? static_cast<float>(std::abs(a - b)) / static_cast<float>(values.size() - 1) : 1;
  const bool differ_in_kind =
      values.size() > 2 && IsPowerOfTwo(values[a]) != IsPowerOfTwo(values[b]);
  return 2 * gap + 0.5F + (differ_in_kind ? 1.0F : 0.0F);
}

}  // namespace

Surrogate::Surrogate(const Space& space, std::vector<Point> points, std::span<const float> scores)
    : space_(space), points_(std::move(points)) {
  for (const Space::Parameter& parameter : space.parameters)
    distances_.emplace_back(parameter.values.size());
  Eigen::MatrixXf covariances = Covariances(points_);
  covariances.diagonal().array() += kNoise;
  factors_.compute(covariances);

  // A score that is just what was predicted is no surprise, so its whitened value is 0.
  const Eigen::Index known = std::ssize(scores);
  whitened_.setZero(std::ssize(points_));
  std::ranges::copy(scores, whitened_.begin());
  factors_.matrixL().solveInPlace(whitened_);
  whitened_.tail(whitened_.size() - known).setZero();
  best_ = (factors_.matrixL() * whitened_).eval().maxCoeff();
}

const Eigen::ArrayXf& Surrogate::Distances(size_t parameter, uint16_t value) {
  Eigen::ArrayXf& distances = distances_[parameter][value];
  if (distances.size() > 0) return distances;
  distances.resize(std::ssize(points_));
  std::ranges::transform(points_, distances.begin(), [&](const Point& point) {
    return Distance(space_.parameters[parameter].values, value, point[parameter]);
  });
  return distances;
}

Eigen::MatrixXf Surrogate::Covariances(std::span<const Point> others) {
  Eigen::ArrayXXf sums = Eigen::ArrayXXf::Zero(std::ssize(points_), std::ssize(others));
  for (Eigen::Index i = 0; i < sums.cols(); ++i) {
    for (size_t p = 0; p < distances_.size(); ++p) sums.col(i) += Distances(p, others[i][p]);
  }
  return kVarying * (-kWeight * sums).exp() + kCommon;
}

std::vector<float> Surrogate::ExpectedGains(std::span<const Point> candidates) {
  Eigen::MatrixXf shared = Covariances(candidates);
  factors_.matrixL().solveInPlace(shared);
  std::vector<float> gains;
  for (const auto& column : shared.colwise()) {
    const double deviation = std::sqrt(std::max(kVarying + kCommon - column.squaredNorm(), 1e-6F));
    const double z = (column.dot(whitened_) - best_) / deviation;
    const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    gains.push_back(static_cast<float>(deviation * (z * below + density)));
  }
  return gains;
}

}  // namespace skud
