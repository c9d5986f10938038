#pragma once

#include <array>

#include "kernels/family.h"

namespace skud {

// map/vV-uU-tT: accesses of up to V bytes, U chunks a thread, T threads a block.
const Family& MapFamily();

// transpose/rR-cC-vV-tT: a tile of R input rows of C elements.
const Family& TransposeFamily();

// channels/tT.
const Family& ChannelsFamily();

// reduce/vV-uU-gG-sS: accesses of up to V bytes, U chunks a thread in flight, G threads a row, and
// up to S parts a row. With -c1, from sm90 on, the parts are the blocks of a cluster.
// columns/uU-sS: the same for rows that lie side by side.
const Family& ReduceFamily();
const Family& ColumnsFamily();

// Fused chains: map/vV-uU-gG with no fold, and else reduce/vV-uU-gG-sS.
std::array<const Family*, 2> ChainFamilies();

// indexadd/lL-aA: with lists of each place's terms, with atomics, or with neither.
const Family& IndexAddFamily();

// simt/tT: tiles of side T. skinny/mM-nN-uU: M x N outputs a warp, U vectors a column in flight.
const Family& SimtFamily();
const Family& SkinnyFamily();

// These add one step of the task's default kernel for a map or a GEMM, as part of a larger recipe.
// They leave its guarantee alone.
void AppendMap(Recipe& recipe, const Task& task, Map map);
void AppendSimt(Recipe& recipe, const Task& task, const Gemm& gemm);

// From sm90 on, each also has -pdl0 and -pdl1: without and with a programmatic dependent launch.
// The two share a binary.
std::vector<Offer> WithLaunchModes(const Task& task, std::vector<Offer> offers);

}  // namespace skud
