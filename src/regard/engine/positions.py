"""Tables of positions, in the form that the kernels read."""

import numpy as np

from regard.protocol import Floats


def sinusoids(positions: int, width: int, *, interleaved: bool) -> Floats:
    """[positions, width]: sin and cos of p / 10000^(2i / width), in alternate columns or in two halves."""
    angles = np.arange(positions)[:, None] / 10000 ** (np.arange(width) // 2 * 2 / width)
    sines, cosines = np.sin(angles[:, 0::2]), np.cos(angles[:, 1::2])
    if not interleaved:
        return np.hstack([sines, cosines]).astype(np.float32)
    table = np.empty((positions, width), np.float32)
    table[:, 0::2], table[:, 1::2] = sines, cosines
    return table


def bias_by_distance(bias: Floats, max_distance: int, *, causal: bool) -> Floats:
    """T5's bias [buckets,H] as [H, 2·max_distance + 1], by how far a key lies before its query."""
    before = np.arange(-max_distance, max_distance + 1)
    buckets = len(bias) if causal else len(bias) // 2
    distance = np.maximum(before, 0) if causal else np.abs(before)
    # Half the buckets hold one distance each; the others widen in equal ratios up to max_distance.
    exact = buckets // 2
    # In float32, as in the published code: some distances lie exactly on the edge of a bucket.
    ratio = np.log(np.maximum(distance, exact).astype(np.float32) / exact) / np.float32(
        np.log(max_distance / exact)
    )
    wide = np.minimum(exact + (ratio * (buckets - exact)).astype(int), buckets - 1)
    bucket = np.where(distance < exact, distance, wide)
    if not causal:
        bucket += buckets * (before < 0)
    return np.ascontiguousarray(bias[bucket].T)
