#include "server/daemon/command_line.h"
#include "tests/emulation/saboteur_family.h"

int main(int argc, char** argv) {
  return skud::SkudMain(argc, argv, skud::Catalog({&skud::SaboteurFamily()}));
}
