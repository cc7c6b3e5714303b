workspace(name = "graphlathe")

load("//:deps.bzl", "graphlathe_dependencies")
load("//third_party:libraries.bzl", "conda_libraries")

local_repository(
    name = "rules_cc",
    path = "third_party/offline_rules",
)

graphlathe_dependencies()

# Only for //runner, which other workspaces do not need.
conda_libraries(
    name = "conda_runner",
    pins = "//third_party:conda/runner.txt",
    targets = "//third_party:runner.BUILD",
)
