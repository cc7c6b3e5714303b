"""Makes ONNX models faster on a CPU, with the same outputs.

    model, report = graphlathe.optimize("model.onnx")
    print(report)

The work is done by the `graphlathe` program, in a process of its own. So its ONNX, protobuf and
ONNX Runtime never meet those that you import.
"""

from graphlathe.api import Error, Options, optimize, optimize_file
from graphlathe.report import Change, Remark, Report, Verification

__all__ = [
    "Change",
    "Error",
    "Options",
    "Remark",
    "Report",
    "Verification",
    "optimize",
    "optimize_file",
]
