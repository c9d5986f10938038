#pragma once

#include <array>
#include <span>
#include <vector>

#include <Eigen/Cholesky>

#include "core/plan/space.h"

namespace skud {

// A Gaussian process over a space: what the scores of some points say of the others.
class Surrogate {
 public:
  // For each parameter, how much each of its three distances counts: the logarithm of its weight
  // over the usual one.
  using Weights = std::vector<std::array<float, 3>>;

  struct Belief {
    float mean;
    float deviation;
  };

  // `points` are those that have `scores`, of which there must be one, and then those that are
  // being tried. The latter are believed to score what is predicted for them, so that no other is
  // chosen for the same reason. The space must outlive it.
  Surrogate(const Space& space, Weights weights, std::vector<Point> points,
            std::span<const float> scores);

  std::vector<Belief> BeliefsAt(std::span<const Point> others);

  // The same means, much sooner.
  std::vector<float> MeansAt(std::span<const Point> others);

  // Its weights, after one step towards those under which its scores are likeliest.
  Weights Refitted();

 private:
  // From one value of a parameter to that of each point, with their weights.
  const Eigen::ArrayXf& Distances(size_t parameter, uint16_t value);

  // A row for each point, and a column for each of `others`.
  Eigen::MatrixXf Covariances(std::span<const Point> others);

  const Space& space_;
  const Weights weights_;
  const std::vector<Point> points_;
  const Eigen::Index scored_;
  std::vector<std::vector<Eigen::ArrayXf>> distances_;  // Each is empty until it is needed.
  Eigen::LLT<Eigen::MatrixXf> factors_;                 // Of the points' covariances.
  Eigen::VectorXf coefficients_;                        // The scores, over those covariances.
};

}  // namespace skud
