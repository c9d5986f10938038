#include "server/daemon/command_line.h"

int main(int argc, char** argv) { return skud::SkudMain(argc, argv, skud::Catalog()); }
