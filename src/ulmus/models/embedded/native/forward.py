"""A whole pass through a Llama-style network, as one compiled function that needs no Python along the way."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from ulmus.models.embedded.native import byte_products, kernels, products
from ulmus.models.embedded.native.attention import Columns, Heads, attend, remember
from ulmus.models.embedded.native.caching import cached
from ulmus.models.embedded.native.threads import Team, shared_range, thread_number
from ulmus.models.embedded.native.vectors import Floats, compiled
from ulmus.models.embedded.native.weights import Matrices, Vectors
from ulmus.models.embedded.pieces import Indices

PAGE = 64  # slots whose keys lie side by side, for each layer and head

# An adapter's two factors for each of a layer's four matrices, for as many of the last layers as it changes.
Factors = tuple[tuple[Floats, Floats], ...]


class Plan(NamedTuple):
    """The tokens of a pass, and what each attends to."""

    places: Indices  # where each token's first key goes
    rotations: Floats  # each token's rotation
    bounds: Indices  # each group's first token and first column, and after them the totals
    columns: Columns


class Workspace(NamedTuple):
    """What the steps hand on to each other, with a row for each token."""

    x: Floats  # the residual stream, which starts as the embeddings
    normal: Floats
    qkv: Floats
    mixed: Floats
    both: Floats
    gated: Floats
    narrow: Floats  # between an adapter's factors
    rounded: NDArray[np.int32]
    spare: Floats  # a row for each thread


@cached
def forward(
    team: Team,
    matrices: Matrices,
    vectors: Vectors,
    changes: Factors,
    pool: Heads,
    plan: Plan,
    space: Workspace,
    logits: Floats,
) -> None:
    """Fill the tokens' places in the pool, and the logits unless those have no rows."""
    count, layers, x, normal = len(plan.places), len(matrices.qkv), space.x, space.normal
    steps = (
        (normal, matrices.qkv, space.qkv),
        (space.mixed, matrices.attention_out, x),
        (normal, matrices.gate_and_up, space.both),
        (space.gated, matrices.down, x),
    )
    for layer in range(layers):
        for step in range(4):
            source, matrix, out = steps[step]
            if step % 2 == 0:
                _normalise(team, count, vectors.gains[2 * layer + step // 2], vectors.epsilon[0], space)
            elif step == 1:
                _remember(team, layer, vectors, pool, plan, space)
                if layer == layers - 1 and not len(logits):
                    return
                _attend(team, layer, pool, plan, space)
            else:
                for row in shared_range(team, count):
                    kernels.gate(space.both[row], space.gated[row])
            _linear(team, source, count, matrix[layer], out, step % 2 == 1, space)
            down, up = changes[step]
            changed = layer - layers + len(down)
            if changed >= 0:
                _linear(team, source, count, down[changed], space.narrow, False, space)
                _linear(team, space.narrow, count, up[changed], out, True, space)
    _normalise(team, count, vectors.gains[2 * layers], vectors.epsilon[0], space)
    _linear(team, normal, count, matrices.head[0], logits, False, space)


def _linear(
    team: Team, x: Floats, count: int, weights: Any, out: Floats, accumulate: bool, space: Workspace
) -> None:
    """The product that suits the weights' type. It exists only in compiled code."""


@overload(_linear, strict=False)
def _linear_for(team: Any, x: Any, count: Any, weights: Any, out: Any, accumulate: Any, space: Any) -> Any:
    if weights.dtype == types.uint8:
        return lambda team, x, count, weights, out, accumulate, space: byte_products.linear(
            team, x, count, weights, out, accumulate, space.rounded
        )
    return lambda team, x, count, weights, out, accumulate, space: products.linear(
        team, x, count, weights, out, accumulate, space.spare[thread_number(team)]
    )


@compiled
def _normalise(team: Team, count: int, gain: Floats, epsilon: float, space: Workspace) -> None:
    for row in shared_range(team, count):
        kernels.normalise(space.x[row], gain, epsilon, space.normal[row])


@compiled
def _remember(team: Team, layer: int, vectors: Vectors, pool: Heads, plan: Plan, space: Workspace) -> None:
    """Give queries and keys their positions, and put keys and values in the pool."""
    channels, queries, keys = _heads(pool, space)
    gains = vectors.head_gains[layer]
    for row in shared_range(team, len(plan.places)):
        qkv = space.qkv[row]
        kernels.add_bias(qkv, vectors.qkv_bias[layer])
        for number in range(queries + keys):
            head, is_key = qkv[number * channels : (number + 1) * channels], number >= queries
            if len(gains):
                kernels.normalise(head, gains[np.int64(is_key)], vectors.epsilon[0], head)
            kernels.rotate(head, plan.rotations[row], 1.0 if is_key else 1 / math.sqrt(channels))
            if is_key:
                value = qkv[(number + keys) * channels : (number + keys + 1) * channels]
                remember(head, value, pool, plan.places[row] + (layer * keys + number - queries) * PAGE)


@compiled
def _attend(team: Team, layer: int, pool: Heads, plan: Plan, space: Workspace) -> None:
    (_, queries, keys), groups, (places, firsts, stops) = (
        _heads(pool, space),
        len(plan.bounds) - 1,
        plan.columns,
    )
    repeats, spare = queries // keys, space.spare[thread_number(team)]
    for task in shared_range(team, keys * groups):
        head, group = divmod(task, groups)
        begin, end = plan.bounds[group, 0], plan.bounds[group + 1, 0]
        start, stop = plan.bounds[group, 1], plan.bounds[group + 1, 1]
        columns = Columns(places[start:stop], firsts[start:stop], stops[start:stop])
        heads, offset = (head * repeats, repeats), (layer * keys + head) * PAGE
        attend(space.qkv[begin:end], heads, pool, offset, columns, space.mixed[begin:end], spare)


@compiled
def _heads(pool: Heads, space: Workspace) -> tuple[int, int, int]:
    """A head's channels, and how many heads of queries and of keys there are."""
    channels = pool.entries.shape[2]
    queries = space.mixed.shape[1] // channels
    return channels, queries, (space.qkv.shape[1] // channels - queries) // 2
