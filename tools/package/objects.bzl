"""Collects object files for a shared library, since the linker drops unused archive members."""

# buildifier: disable=native-cc-info
_CcInfo = CcInfo

def _object_files(ctx):
    return DefaultInfo(files = depset([
        file
        for dep in ctx.attr.deps
        for linker_input in dep[_CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects
    ]))

object_files = rule(
    implementation = _object_files,
    doc = "The object files of some C++ libraries, and of all that they depend on.",
    attrs = {"deps": attr.label_list(providers = [_CcInfo])},
)
