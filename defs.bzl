"""Optimizes a model as a build step. See docs/install.md."""

def _optimized_model(ctx):
    outputs = [ctx.outputs.out] + ctx.outputs.reports
    if ctx.files.external_data:
        outputs.append(ctx.actions.declare_file(
            ctx.outputs.out.basename + ".data",
            sibling = ctx.outputs.out,
        ))
    arguments = ctx.actions.args()
    arguments.add_all([ctx.file.src, ctx.outputs.out])
    arguments.add_all(ctx.outputs.reports, format_each = "--report=%s")
    arguments.add_all(ctx.files.profile, format_each = "--target=%s")
    arguments.add_all(ctx.attr.flags)
    ctx.actions.run(
        executable = ctx.executable._optimize,
        arguments = [arguments],
        inputs = ctx.files.src + ctx.files.external_data + ctx.files.profile,
        outputs = outputs,
        mnemonic = "GraphLathe",
        progress_message = "Optimizing %{input}",
    )
    return DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))

optimized_model = rule(
    implementation = _optimized_model,
    doc = "Runs `graphlathe optimize` on a model.",
    attrs = {
        "src": attr.label(mandatory = True, allow_single_file = True, doc = "The model."),
        "out": attr.output(mandatory = True, doc = "The result."),
        "external_data": attr.label_list(
            allow_files = True,
            doc = "The model's external data files. The result's weights then go to OUT.data.",
        ),
        "profile": attr.label(allow_single_file = [".json"], doc = "A target profile."),
        "reports": attr.output_list(doc = "Reports to write: .json or .html."),
        "flags": attr.string_list(doc = "Further flags of the command."),
        "_optimize": attr.label(default = "//tools:optimize", executable = True, cfg = "exec"),
    },
)
