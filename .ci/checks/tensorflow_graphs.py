"""Writes frozen graphs with TensorFlow 2. Usage: python tensorflow_graphs.py DIRECTORY

Each NAME.pb has the input "x" and the output "y". manifest.json has a shape for that input.
Names that start with "only" contain an operator that has no ONNX equivalent.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1, raw, nn = tf.compat.v1, tf.raw_ops, tf.nn
random = np.random.default_rng(1)
IMAGE, DYNAMIC_IMAGE = [2, 9, 12, 4], [None, None, None, 4]


def make_constant(*shape, low=-1.0):
    return tf.constant(random.uniform(low, 1, shape).astype(np.float32))


def apply_batch_norm(x, channels=4):
    statistics = [make_constant(channels, low=0.5) for _ in range(4)]
    return v1.nn.fused_batch_norm(x, *statistics, is_training=False)[0]


def apply_transposed_conv(x, padding, size, stride, extra=0):
    shape = tf.shape(x)
    output_sizes = [shape[i] * stride + extra for i in (1, 2)]
    return nn.conv2d_transpose(
        x, make_constant(size, size, 3, 4), [shape[0], *output_sizes, 3], stride, padding
    )


def apply_resizes(x, size):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    ops = [raw.ResizeBilinear, raw.ResizeNearestNeighbor]
    return tf.concat([op(images=x, size=size, **mode) for op in ops for mode in modes], -1)


def flatten_and_concat(*tensors):
    return tf.concat([tf.reshape(tf.cast(t, tf.float32), [-1]) for t in tensors], 0)


def apply_window_ops(x):
    sizes = [(1, 2), (2, 1), (2, 2), (3, 1), (3, 2), (2, 3), (4, 3)]
    return flatten_and_concat(
        *(
            op(size, stride, padding)
            for size, stride in sizes
            for padding in ("SAME", "VALID")
            for op in (
                lambda n, s, p: nn.conv2d(x, make_constant(n, n, 4, 3), s, p),
                lambda n, s, p: nn.depthwise_conv2d(x, make_constant(n, n, 4, 2), [1, s, s, 1], p),
                lambda n, s, p: nn.max_pool2d(x, n, s, p),
                lambda n, s, p: nn.avg_pool2d(x, n, s, p),
            )
        )
    )


def apply_slices(x):
    return flatten_and_concat(
        x[0],
        x[-1, 2:, ::2],
        x[..., 1],
        x[:, None, ::-1, -3:-1],
        x[1, ..., None, 2],
        x[:, 5:1:-2, 3, :],
        x[:, : tf.shape(x)[2] // 2],
        tf.slice(x, [0, 1, 2, 0], [-1, 3, -1, 2]),
        *tf.split(x, [1, -1], 3),
        *tf.split(x, 2, 3),
        tf.stack(tf.unstack(x, axis=3)[::-1], 1),
        tf.gather(x, [3, 0], axis=3),
    )


def apply_arithmetic(x):
    positive = tf.abs(x) + 0.5
    unary = [nn.elu, nn.selu, nn.softplus, nn.softsign, nn.relu6, nn.gelu, nn.silu, nn.leaky_relu]
    unary += [tf.square, tf.sign, tf.round, nn.softmax, nn.log_softmax, tf.zeros_like]
    integers = tf.cast(x * 9, tf.int32)
    return flatten_and_concat(
        *(op(x * 7) for op in unary),
        tf.math.rsqrt(positive),
        positive**1.5,
        tf.math.squared_difference(x, make_constant(4)),
        tf.add_n([x, positive, x]),
        tf.where(x > 0.2, x, make_constant(4)),
        tf.not_equal(integers, 1),
        integers // 4,
        integers % -3,
        raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.25),
        tf.argmax(x, 2),
        *(op(x, [1, -1]) for op in (tf.reduce_max, tf.reduce_mean, tf.reduce_sum)),
    )


def apply_attention(x):
    heads = tf.transpose(tf.tensordot(x, make_constant(4, 6), 1), [0, 2, 1, 3])
    return tf.matmul(nn.softmax(tf.matmul(heads, heads, transpose_b=True) * 0.4), heads)


def apply_while_loop(x):
    def run_iteration(i, y):
        return i + 1, nn.relu(nn.conv2d(y, make_constant(3, 3, 4, 4), 1, "SAME") * 0.2)

    return apply_batch_norm(
        tf.while_loop(lambda i, _: i < 3, run_iteration, [0, apply_batch_norm(x)])[1]
    )


def apply_cond(x):
    return (
        tf.cond(tf.reduce_sum(x) > 0, lambda: apply_batch_norm(x), lambda: tf.ones(IMAGE) * 2) + 1
    )


def apply_with_assertion(x):
    with tf.control_dependencies([tf.debugging.assert_less(x, 2.0)]):
        y = tf.identity(x)
    return apply_batch_norm(nn.conv2d(y, make_constant(1, 1, 4, 4), 1, "SAME"))


def apply_with_device(x):
    with tf.device("/device:CPU:0"):
        y = apply_batch_norm(nn.conv2d(x, make_constant(3, 3, 4, 4), 1, "SAME"))
    with v1.colocate_with(y):
        return tf.cumsum(y, 1)


def apply_grouped_convs(x):
    """Two groups, then a Conv that could be merged into an ungrouped one."""
    grouped = raw.Conv2D(
        input=x, filter=make_constant(1, 1, 2, 6), strides=[1] * 4, padding="VALID"
    )
    return apply_batch_norm(nn.conv2d(grouped, make_constant(1, 1, 6, 4), 1, "VALID"))


def compute_erfc_logarithms(x):
    """The logarithm turns a relative error into an absolute one."""
    arguments = [x * 8, tf.constant([-3.0, 0.0, 5.0, 9.0])]
    return flatten_and_concat(*(tf.math.log(tf.math.erfc(argument)) for argument in arguments))


def compute_float_ranges(x):
    limit = tf.cast(tf.size(x[0, 0, 0]), tf.float32) + tf.floor(tf.abs(x[0, 0, 0, 0]))
    return flatten_and_concat(
        tf.range(0.0, 1.0, 0.01), tf.range(1.0, 0.0, -0.01), tf.range(0.0, limit, 0.04)
    )


def compute_large_integers(x):
    """The remainders show the low bits that a float64 would lose."""
    small = tf.cast(x[0, 0] * 30, tf.int64)
    large = tf.constant([2**60 + 1, 3], tf.int64)
    results = [
        tf.pad(small, [[1, 0], [0, 1]], constant_values=tf.constant(2**63 - 1, tf.int64)),
        tf.pow(tf.constant(3, tf.int64), 39),
        tf.pow(small, 12),
        tf.pow(small, tf.constant([0, 1, 11, 12], tf.int64)),
        tf.pow(tf.constant(3, tf.int64), tf.abs(small) + 9),
        tf.constant(-(2**63), tf.int64) // 3,
        small // -7,
        large * 3,
    ]
    return flatten_and_concat(*(result % 11 for result in results))


def reduce_large_integers(x):
    large = tf.constant([2**60 + 1, 3], tf.int64)
    results = [tf.reduce_sum(large), tf.reduce_prod(large), tf.reduce_mean(large)]
    return flatten_and_concat(tf.math.log1p(tf.abs(x)), *(result % 11 for result in results))


def broadcast_between_transposes(x):
    transposed = tf.transpose(tf.reshape(x, [2, 3, 3, 3, 4, 4]), [0, 2, 4, 1, 3, 5])
    return tf.transpose(transposed * make_constant(2, 3, 4, 1, 1, 1), [0, 3, 1, 4, 2, 5])


GRAPHS = {
    "windows": (IMAGE, apply_window_ops),
    "open_windows": (DYNAMIC_IMAGE, apply_window_ops),
    "unranked": (
        None,
        lambda x: nn.relu(apply_batch_norm(nn.conv2d(x, make_constant(3, 3, 4, 4), 2, "SAME"))),
    ),
    "explicit": (
        IMAGE,
        lambda x: nn.conv2d(x, make_constant(3, 2, 4, 5), 2, [[0, 0], [2, 0], [1, 3], [0, 0]]),
    ),
    "grouped": (
        IMAGE,
        lambda x: raw.Conv2D(
            input=x, filter=make_constant(3, 3, 2, 6), strides=[1] * 4, padding="SAME"
        ),
    ),
    "dilated": (
        IMAGE,
        lambda x: apply_batch_norm(nn.atrous_conv2d(x, make_constant(3, 3, 4, 4), 2, "SAME")),
    ),
    "dilated_depthwise": (
        IMAGE,
        lambda x: apply_batch_norm(
            nn.depthwise_conv2d(x, make_constant(3, 2, 4, 1), [1] * 4, "SAME", dilations=[2, 3])
        ),
    ),
    "dilated_one_axis": (
        IMAGE,
        lambda x: flatten_and_concat(
            *(
                nn.convolution(x[0], make_constant(3, 4, 5), padding=padding, dilations=rate)
                for padding, rate in (("SAME", 2), ("VALID", 3), ("SAME", 5))
            )
        ),
    ),
    "open_dilated": (
        DYNAMIC_IMAGE,
        lambda x: flatten_and_concat(
            nn.convolution(x[0], make_constant(3, 4, 5), padding="SAME", dilations=5),
            nn.atrous_conv2d(x, make_constant(3, 3, 4, 4), 2, "SAME"),
        ),
    ),
    "old_concat": (IMAGE, lambda x: raw.Concat(concat_dim=2, values=[x, tf.tanh(x)])),
    "open_squeeze": ([None, 9, 12, 4], lambda x: tf.squeeze(x[:, :1, :1])),
    "transposed": (
        DYNAMIC_IMAGE,
        lambda x: flatten_and_concat(
            apply_transposed_conv(x, "SAME", 2, 2),
            apply_transposed_conv(x, "SAME", 3, 2),
            apply_transposed_conv(x, "SAME", 4, 2, -1),
            apply_transposed_conv(x, "SAME", 1, 2),
            apply_transposed_conv(x, "VALID", 3, 2, 1),
            apply_transposed_conv(x, "VALID", 3, 2, 2),
        ),
    ),
    "one_axis": (
        IMAGE,
        lambda x: nn.max_pool1d(
            nn.conv1d(x[0], make_constant(3, 4, 5), 2, "SAME") + make_constant(5), 2, 2, "SAME"
        ),
    ),
    "three_axes": (
        IMAGE,
        lambda x: nn.avg_pool3d(
            nn.conv3d(x[None], make_constant(2, 3, 3, 4, 2), [1, 1, 2, 1, 1], "SAME"), 2, 2, "SAME"
        ),
    ),
    "resizes": (
        IMAGE,
        lambda x: flatten_and_concat(
            apply_resizes(x, [18, 36]), apply_resizes(x, [13, 7]), apply_resizes(x, [6, 30])
        ),
    ),
    "open_resizes": (
        DYNAMIC_IMAGE,
        lambda x: flatten_and_concat(
            tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"), tf.image.resize(x, [5, 7])
        ),
    ),
    "blocks": (IMAGE, lambda x: nn.space_to_depth(nn.lrn(nn.depth_to_space(x, 2), 1), 3)),
    "pads": (
        IMAGE,
        lambda x: flatten_and_concat(
            *(
                tf.pad(x, [[0, 0], [1, 2], [3, 0], [0, 1]], mode, fill)
                for mode, fill in (("CONSTANT", 0), ("CONSTANT", 2), ("REFLECT", 0))
            )
        ),
    ),
    "slices": (IMAGE, apply_slices),
    "open_slices": ([None, 9, None, 4], apply_slices),
    "arithmetic": (IMAGE, apply_arithmetic),
    "attention": ([None, 9, 12, 4], apply_attention),
    "erfc": (IMAGE, compute_erfc_logarithms),
    "float_ranges": (IMAGE, compute_float_ranges),
    "large_integers": (IMAGE, compute_large_integers),
    "high_rank_broadcast": (IMAGE, broadcast_between_transposes),
    "only_large_reductions": (IMAGE, reduce_large_integers),
    "only_grouped_open_channels": ([2, 9, 12, None], apply_grouped_convs),
    "only_grouped_after_log1p": (IMAGE, lambda x: apply_grouped_convs(tf.math.log1p(tf.abs(x)))),
    "only_loop": (IMAGE, apply_while_loop),
    "only_branches": (IMAGE, apply_cond),
    "only_checked": (IMAGE, apply_with_assertion),
    "only_placed": (IMAGE, apply_with_device),
    "only_function": (IMAGE, tf.function(lambda x: tf.tanh(x) + 1)),
}


def build_unet(input_shape, **_):
    layers = keras.layers

    def apply_conv_block(y, width):
        y = layers.Conv2D(width, 3, padding="same")(y)
        return layers.ReLU()(layers.BatchNormalization()(y))

    x = keras.Input([None, None, input_shape[-1]])
    top = apply_conv_block(x, 8)
    middle = apply_conv_block(layers.MaxPool2D()(top), 16)
    y = layers.Conv2DTranspose(16, 3, 2, "same")(apply_conv_block(layers.MaxPool2D()(middle), 32))
    y = layers.UpSampling2D()(apply_conv_block(layers.Concatenate()([y, middle]), 16))
    y = layers.Dropout(0.5)(apply_conv_block(layers.Concatenate()([y, top]), 8))
    return keras.Model(x, layers.Conv2D(3, 1, activation="softmax")(y))


def freeze_model(build_model, shape):
    model = build_model(input_shape=shape[1:], weights=None, classes=10, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.set_weights([random.uniform(0.5, 1, w.shape) for w in layer.weights])
            layer.moving_mean.assign(layer.moving_mean - 0.75)
    call = tf.function(lambda x: model(x, training=False))
    function = call.get_concrete_function(tf.TensorSpec(model.input_shape, name="x"))
    definition = convert_variables_to_constants_v2(function).graph.as_graph_def()
    assert definition.node[-1].name == "Identity"
    definition.node[-1].name = "y"
    return definition


def main(directory):
    shapes = {}
    applications = keras.applications
    for build_model in (
        applications.MobileNetV2,
        applications.MobileNetV3Small,
        applications.ResNet50,
        build_unet,
    ):
        name = "keras_" + build_model.__name__.lower().removeprefix("build_")
        shapes[name] = [2, 64, 48, 3]
        (directory / f"{name}.pb").write_bytes(
            freeze_model(build_model, shapes[name]).SerializeToString()
        )
    saved = tf.Module()
    saved.weight = tf.Variable(1.0)
    tf.saved_model.save(saved, str(directory / "saved"))
    v1.disable_control_flow_v2()
    for name, (declared, compute) in GRAPHS.items():
        shapes[name] = IMAGE
        with tf.Graph().as_default() as graph:
            tf.identity(compute(v1.placeholder(tf.float32, declared, "x")), "y")
        (directory / f"{name}.pb").write_bytes(graph.as_graph_def().SerializeToString())
        (directory / f"{name}.pbtxt").write_text(str(graph.as_graph_def(add_shapes=True)))
    with tf.Graph().as_default() as graph:
        tf.identity(v1.placeholder(tf.float32, [], "x") * v1.get_variable("weight", []), "y")
    (directory / "unfrozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (directory / "manifest.json").write_text(json.dumps(shapes))


main(Path(sys.argv[1]))
