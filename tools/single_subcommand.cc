// The program of a single subcommand, which the build names as
// LATHE_SUBCOMMAND.

#include "tools/subcommands.h"

int main(int argc, char** argv) {
  const lathe::Subcommand& subcommand = lathe::LATHE_SUBCOMMAND;
  lathe::CommandLine command_line(subcommand.name, subcommand.summary);
  return subcommand.main(command_line, argc, argv);
}
