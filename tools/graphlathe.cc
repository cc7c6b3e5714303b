// The installed program, which has all subcommands.

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "passes/driver/report.h"
#include "support/suggest.h"
#include "tools/subcommands.h"

namespace lathe {
namespace {

constexpr const Subcommand* kSubcommands[] = {
    &kOptimize, &kInspect, &kCompare, &kTransformGraph, &kCalibrate,
};

std::string FormatUsage() {
  std::string text = "Usage: graphlathe SUBCOMMAND [arguments]\n\n";
  for (const Subcommand* subcommand : kSubcommands)
    absl::StrAppendFormat(&text, "  %-16s %s\n", subcommand->name,
                          subcommand->summary);
  return text + "\n'graphlathe SUBCOMMAND --help' lists its flags.\n";
}

int Main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << FormatUsage();
    return kBadUsage;
  }
  const std::string argument = argv[1];
  if (argument == "--help" || argument == "-h" || argument == "--version") {
    std::cout << (argument == "--version" ? "graphlathe " LATHE_VERSION "\n"
                                          : FormatUsage());
    return 0;
  }
  std::vector<std::string> names;
  for (const Subcommand* subcommand : kSubcommands) {
    if (names.emplace_back(subcommand->name) != argument) continue;
    CommandLine command_line("graphlathe " + argument, subcommand->summary);
    return subcommand->main(command_line, argc - 1, argv + 1);
  }
  std::cerr
      << "graphlathe: "
      << SanitizeForTerminal(
             MakeUnknownNameError("subcommand", argument, names).message())
      << "\n";
  return kBadUsage;
}

}  // namespace
}  // namespace lathe

int main(int argc, char** argv) { return lathe::Main(argc, argv); }
