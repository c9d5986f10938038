#pragma once

#include "kernels/family/catalog.h"

namespace skud {

// The whole of the `skud` program, as a daemon or as its worker. Returns the exit status.
int SkudMain(int argc, char** argv, const Catalog& catalog);

}  // namespace skud
