#ifndef TOOLS_SUBCOMMANDS_H_
#define TOOLS_SUBCOMMANDS_H_

#include "tools/command_line.h"

namespace lathe {

// A subcommand of `graphlathe`. Each is also built as a separate program.
struct Subcommand {
  const char* name;
  const char* summary;
  // Declares the flags on `command_line` and runs it. Returns the exit status.
  int (*main)(CommandLine& command_line, int argc, char** argv);
};

// Each is defined in the file of its name, and listed in graphlathe.cc.
extern const Subcommand kOptimize;
extern const Subcommand kInspect;
extern const Subcommand kCompare;
extern const Subcommand kTransformGraph;
extern const Subcommand kCalibrate;

}  // namespace lathe

#endif  // TOOLS_SUBCOMMANDS_H_
