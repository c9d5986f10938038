#pragma once

#include "kernels/family.h"

namespace skud {

// map/vV-uU-tT: accesses of up to V bytes, U chunks a thread, T threads a block.
const Family& MapFamily();

// transpose/rR-cC-vV-tT: a tile of R input rows of C elements.
const Family& TransposeFamily();

// channels/tT.
const Family& ChannelsFamily();

// From sm90 on, each also has -pdl0 and -pdl1: without and with a programmatic dependent launch.
// The two share a binary.
std::vector<Offer> WithLaunchModes(const Task& task, std::vector<Offer> offers);

}  // namespace skud
