#pragma once

#include <span>
#include <vector>

#include <Eigen/Cholesky>

#include "core/space.h"

namespace skud {

// A Gaussian process over a space: what the scores of some points say of the others. Higher scores
// are better.
class Surrogate {
 public:
  // `points` are those that have `scores`, of which there must be one, and then those that are
  // being tried. The latter are believed to score what is predicted for them, so that no other is
  // chosen for the same reason. The space must outlive it.
  Surrogate(const Space& space, std::vector<Point> points, std::span<const float> scores);

  // By how much each is expected to pass the best score, counting a shortfall as 0.
  std::vector<float> ExpectedGains(std::span<const Point> candidates);

 private:
  // From one value of a parameter to that of each point.
  const Eigen::ArrayXf& Distances(size_t parameter, uint16_t value);

  // A row for each point, and a column for each of `others`.
  Eigen::MatrixXf Covariances(std::span<const Point> others);

  const Space& space_;
  const std::vector<Point> points_;
  std::vector<std::vector<Eigen::ArrayXf>> distances_;  // Each is empty until it is needed.
  Eigen::LLT<Eigen::MatrixXf> factors_;
  Eigen::VectorXf whitened_;  // The scores, over the lower factor.
  float best_ = 0;
};

}  // namespace skud
