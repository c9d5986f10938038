#pragma once

// LANES floats, which the compiler keeps in vector registers. They may lie at any float's address.
using Lanes = float __attribute__((vector_size(4 * LANES), aligned(4)));
