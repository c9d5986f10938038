#pragma once

#include "kernels/family/family.h"

namespace skud {

// Candidates for `fma f32:N f32:N f32:N` on a GPU that really are wrong, faulting or hanging, each
// in its own way (see saboteur.cuh), and come first. It offers those that $SKUD_SABOTEURS names,
// between commas: "off" is the variant saboteur/off1. "chain" is for a sum, and "qfair", "qstray"
// and "qbiased" for the fused chain that Quantise computes.
const Family& SaboteurFamily();

}  // namespace skud
