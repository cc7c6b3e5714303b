"""The macro that declares each of GraphLathe's library packages."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def lathe_package(name, deps, visibility = ["//visibility:private"], exclude = [], generated = [], linkopts = []):
    """A library of all C++ files in the package and its subdirectories, except tests.

    Args:
      name: The library's name.
      deps: Every library whose headers it includes.
      visibility: The packages that may depend on it.
      exclude: Patterns of files that belong to other targets.
      generated: Source files that the build writes.
      linkopts: Linker flags of the programs that use it.
    """
    cc_library(
        name = name,
        srcs = native.glob(["**/*.cc"], exclude = ["**/*_test.cc"] + exclude) + generated,
        hdrs = native.glob(["**/*.h"], exclude = exclude),
        linkopts = linkopts,
        visibility = visibility,
        deps = deps,
    )
    native.filegroup(
        name = "tests",
        testonly = True,
        srcs = native.glob(["**/*_test.cc"], allow_empty = True),
        visibility = ["//:__pkg__"],
    )
