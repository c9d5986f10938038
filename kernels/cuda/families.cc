#include "kernels/cuda/families.h"

#include "core/names.h"

namespace skud {

std::vector<Offer> WithLaunchModes(const Task& task, std::vector<Offer> offers) {
  if (SmNumber(task.device.arch) < 90) return offers;
  std::vector<Offer> both;
  for (const Offer& offer : offers) {
    for (const int dependent : {1, 0}) {
      Offer& mode = both.emplace_back(offer);
      mode.variant.parameters.emplace_back("pdl", dependent);
      mode.plain = offer.plain && dependent == 0;
    }
  }
  return both;
}

}  // namespace skud
