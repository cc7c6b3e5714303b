"""What a workspace needs in order to build GraphLathe. See docs/install.md."""

load("//third_party:libraries.bzl", "conda_libraries")

def graphlathe_dependencies(name = None):
    """Declares the repositories @conda, @conda_allocator, @conda_codecs and @conda_onnxruntime.

    Args:
      name: Not used.
    """
    conda_libraries(
        name = "conda",
        pins = Label("//third_party:conda/cxx.txt"),
        targets = Label("//third_party:libraries.BUILD"),
    )
    conda_libraries(
        name = "conda_allocator",
        pins = Label("//third_party:conda/allocator.txt"),
        targets = Label("//third_party:allocator.BUILD"),
    )
    conda_libraries(
        name = "conda_codecs",
        pins = Label("//third_party:conda/codecs.txt"),
        targets = Label("//third_party:codecs.BUILD"),
    )
    conda_libraries(
        name = "conda_onnxruntime",
        pins = Label("//third_party:conda/onnxruntime.txt"),
        targets = Label("//third_party:onnxruntime.BUILD"),
    )

def _declare_libraries(ctx):
    graphlathe_dependencies()
    return ctx.extension_metadata(reproducible = True)

libraries = module_extension(
    implementation = _declare_libraries,
    doc = "Declares the repositories of graphlathe_dependencies() for MODULE.bazel.",
)
