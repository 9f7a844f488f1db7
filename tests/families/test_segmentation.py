"""IoU and Dice of (B, C, H, W) logits, against scikit-learn on the pixels that are kept."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import arraymetrics as am

from ..backends import assert_close
from ..test_host import peak_memory
from .streams import streamed

VOID = 255


def scores(library):
    return {
        "iou": partial(library.jaccard_score, average="macro"),
        "dice": partial(library.f1_score, average="macro"),
        "pixels": library.accuracy_score,
    }


def segmentation(ignore_index=VOID, **options):
    return am.MetricSet(scores(am), class_axis=1, ignore_index=ignore_index, **options)


def scenes(shape=(3, 5, 6, 7), seed=0):
    """The first image lacks a class. Logits are whole, so that some tie."""
    rng, pixels = np.random.default_rng(seed), (shape[0], *shape[2:])
    y, z = rng.integers(0, shape[1], pixels, np.uint8), rng.integers(-3, 3, shape, np.int8)
    y[0][y[0] == 2], z[0, 2] = 1, -9
    y[rng.random(pixels) < 0.2] = VOID
    return y, z.astype(np.float32)


def on_kept_pixels(y, predicted):
    return {name: f(y[y != VOID], predicted[y != VOID]) for name, f in scores(sk).items()}


@pytest.mark.parametrize(
    "shape", [(3, 5, 6, 7), (4, 4, 4, 4), (2, 3, 4, 5, 6)], ids=["images", "cube", "volumes"]
)
def test_pooled(lib, shape):
    y, z = scenes(shape)
    expected = on_kept_pixels(y, z.argmax(axis=1))
    z = np.where((y == VOID)[:, None], np.nan, z)
    for call in lib.ways(lambda y, z: segmentation()(y, logits=z)):
        assert_close(call(lib.array(y), lib.array(z)), expected, lib.tolerance)


def test_each_image_averages_the_classes_that_it_has(lib):
    y, z = scenes()
    each = [on_kept_pixels(*pair) for pair in zip(y, z.argmax(axis=1), strict=True)]
    expected = {name: [x[name] for x in each] + [np.nan] for name in each[0]}
    y, z = np.r_[y, np.full_like(y[:1], VOID)], np.r_[z, z[:1]]
    data = lib.arrays({"y_true": y, "logits": z, "groups": np.arange(4)})
    assert_close(segmentation(num_groups=4)(**data), expected, lib.tolerance)


def test_an_ignored_class_that_has_a_column_stays_out_of_the_mean(lib):
    y, z = scenes()
    y[y == VOID] = 0
    pixels = y[y > 0], z.argmax(axis=1)[y > 0]
    actual = segmentation(ignore_index=0)(lib.array(y), logits=lib.array(z))["iou"]
    expected = sk.jaccard_score(*pixels, labels=[1, 2, 3, 4], average="macro")
    assert_close(actual, expected, lib.tolerance)


def test_batches_may_differ_in_size_or_be_all_void(lib):
    (y, z), (small_y, small_z) = scenes(), scenes((1, 5, 3, 2), seed=1)
    pairs = (np.full_like(y, VOID), z), (y, z), (small_y, small_z)
    actual = streamed(segmentation(), *(lib.arrays({"y_true": a, "logits": b}) for a, b in pairs))
    predicted = np.append(z.argmax(axis=1), small_z.argmax(axis=1))
    assert_close(actual, on_kept_pixels(np.append(y, small_y), predicted), lib.tolerance)


def test_a_truth_with_an_axis_of_one_channel():
    y, z = scenes()
    assert_close(segmentation()(y[:, None], logits=z), on_kept_pixels(y, z.argmax(axis=1)), 1e-12)


@pytest.fixture(scope="module")
def large_scenes():
    return scenes((4, 21, 512, 512))


@pytest.mark.parametrize("way", ["pooled", "each image", "stream", "one image", "cropped", "half"])
def test_the_logits_are_not_copied(large_scenes, way):
    y, z = large_scenes
    if way == "half":
        z = z.astype(np.float16)
    elif way == "one image":
        y, z = y.reshape(1, 1024, 1024), z.reshape(1, 21, 1024, 1024)
    elif way == "cropped":
        y, z = y[..., 3:-3, 3:-3], z[..., 3:-3, 3:-3]

    def iou():
        if way == "stream":
            return streamed(segmentation(), {"y_true": y, "logits": z})["iou"]
        groups = np.arange(4) if way == "each image" else None
        return segmentation()(y, logits=z, groups=groups)["iou"]

    assert peak_memory(lambda: np.mean(iou())) < z.nbytes / 2
    if way != "each image":
        assert iou() == segmentation(num_classes=21)(y, z.argmax(axis=1))["iou"]


def test_forgotten_options_are_named():
    y, z = scenes()
    with pytest.raises(ValueError, match="pass class_axis=1"):
        am.MetricSet(scores(am), ignore_index=VOID)(y, logits=z)
    with pytest.raises(ValueError, match="ignore_index="):
        segmentation(ignore_index=None)(y, logits=z)
    y, z = scenes((4, 4, 4, 4))
    with pytest.raises(ValueError, match="class_axis="):
        am.MetricSet(scores(am), ignore_index=VOID)(y, logits=z)
