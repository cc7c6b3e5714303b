"""Runs GraphDefs. Usage, in TensorFlow 1.14 or later: python tensorflow_runner.py JOBS.json

Each job names a `graph`, the `outputs` to fetch, and two .npz files: `feeds` and `result`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format


def run_job(job):
    data = Path(job["graph"]).read_bytes()
    if job["graph"].endswith(".pbtxt"):
        definition = text_format.Parse(data, tf.GraphDef())
    else:
        definition = tf.GraphDef.FromString(data)
    with tf.Graph().as_default() as graph, tf.Session(config=ONE_THREAD) as session:
        tf.import_graph_def(definition, name="")

        def get_tensor(name):
            return graph.get_tensor_by_name(name if ":" in name else name + ":0")

        stored = np.load(job["feeds"])
        feeds = {get_tensor(name): stored[f"arr_{i}"] for i, name in enumerate(job["inputs"])}
        feeds = {
            t: value.tobytes() if t.dtype == tf.string else value for t, value in feeds.items()
        }
        np.savez(job["result"], *session.run([get_tensor(name) for name in job["outputs"]], feeds))
    return {"operators": [node.op for node in definition.node]}


def try_run_job(job):
    try:
        return run_job(job)
    except Exception as error:
        return {"error": str(error)}


ONE_THREAD = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
jobs = Path(sys.argv[1])
jobs.write_text(json.dumps([try_run_job(job) for job in json.loads(jobs.read_text())]))
