// Usage: optimize_model IN OUT

#include <iostream>

#include "passes/driver/optimize.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const absl::StatusOr<lathe::Report> report =
      lathe::OptimizeFile(argv[1], argv[2]);
  if (!report.ok()) {
    std::cerr << report.status().message() << "\n";
    return 1;
  }
  std::cout << report->Summary();
}
