"""Numeric kernels on supernodes. Each works in place, on blocks laid out as in `Supernodes`.

A supernode's block is [L11; L21]: `width` columns, with `below` rows under its diagonal block.
"""

import numpy as np
from numba import uintp

from spatialgh.caches import kernel
from spatialgh.sparse.blas import (
    LEFT,
    LOWER,
    NON_UNIT,
    PLAIN,
    RIGHT,
    TRANSPOSE,
    at,
    gemm,
    potrf,
    potri,
    ref,
    symm,
    syrk,
    trsm,
)
from spatialgh.sparse.symbolic import Supernodes

# BLAS calls keep the reference argument order, which reads best on few lines.
# fmt: off


@kernel(nogil=True)
def _exchange(
    nodes: Supernodes, node: int, primary: np.ndarray, spare: np.ndarray, spilled: np.ndarray,
    square: np.ndarray, place: np.ndarray, gather: np.bool_,
) -> None:
    """Subtract the lower triangle of `square` from the ancestors' blocks, or gather it from them.

    `square` is indexed, in both directions, by the rows of `node` below its diagonal block.
    The blocks of the `spilled` ancestors are taken from `spare`, and the others from `primary`.
    """
    top = nodes.row_start[node] + nodes.first[node + 1] - nodes.first[node]
    rows, below = nodes.rows, nodes.row_start[node + 1] - top
    target, blocks = -1, primary
    for j in range(below):
        column = rows[top + j]
        if nodes.owner[column] != target:
            target = nodes.owner[column]
            blocks = spare if spilled[target] else primary
            cursor = nodes.row_start[target] + column - nodes.first[target]
            for i in range(j, below):
                while rows[uintp(cursor)] != rows[uintp(top + i)]:
                    cursor += 1
                place[i] = cursor - nodes.row_start[target]
        height = nodes.row_start[target + 1] - nodes.row_start[target]
        start = nodes.block_start[target] + (column - nodes.first[target]) * height
        # Unsigned indices spare the inner loops numba's test for negative ones.
        if gather:
            for i in range(j, below):
                square[uintp(j * below + i)] = blocks[uintp(start + place[uintp(i)])]
        else:
            for i in range(j, below):
                blocks[uintp(start + place[uintp(i)])] -= square[uintp(j * below + i)]


@kernel(nogil=True)
def factorise(
    nodes: Supernodes, lane: np.ndarray, blocks: np.ndarray, spare: np.ndarray, spilled: np.ndarray,
    square: np.ndarray, place: np.ndarray, status: np.ndarray,
) -> None:
    """Replace a matrix by its Cholesky factor; stop with status[0] != 0 at a pivot that is not positive."""
    for node in lane:
        width = nodes.first[node + 1] - nodes.first[node]
        height = nodes.row_start[node + 1] - nodes.row_start[node]
        below = height - width
        l11, l21 = at(blocks, nodes.block_start[node]), at(blocks, nodes.block_start[node] + width)
        w, h, b = ref(width), ref(height), ref(below)
        potrf(ref(LOWER), w, l11, h, at(status, 0))
        if status[0] != 0:
            return
        if below:
            trsm(ref(RIGHT), ref(LOWER), ref(TRANSPOSE), ref(NON_UNIT), b, w, ref(1.0), l11, h, l21, h)
            syrk(ref(LOWER), ref(PLAIN), b, w, ref(1.0), l21, h, ref(0.0), at(square, 0), b)
            _exchange(nodes, node, blocks, spare, spilled, square, place, np.bool_(False))


@kernel(nogil=True)
def invert(
    nodes: Supernodes, lane: np.ndarray, blocks: np.ndarray, spilled: np.ndarray,
    square: np.ndarray, place: np.ndarray, panel: np.ndarray,
) -> None:
    """Replace a factor by the entries Z of its matrix's inverse, from the root down.

    With B = L21 L11^-1:  Z21 = -Z22 B  and  Z11 = (L11 L11')^-1 - B' Z21.
    """
    for node in lane[::-1]:
        width = nodes.first[node + 1] - nodes.first[node]
        height = nodes.row_start[node + 1] - nodes.row_start[node]
        below, start = height - width, nodes.block_start[node]
        l11, l21, scaled = at(blocks, start), at(blocks, start + width), at(panel, 0)
        w, h, b = ref(width), ref(height), ref(below)
        if below:
            for j in range(width):
                for i in range(below):
                    panel[uintp(j * below + i)] = blocks[uintp(start + j * height + width + i)]
            trsm(ref(RIGHT), ref(LOWER), ref(PLAIN), ref(NON_UNIT), b, w, ref(1.0), l11, h, scaled, b)
        potri(ref(LOWER), w, l11, h, ref(0))
        if below:
            _exchange(nodes, node, blocks, blocks, spilled, square, place, np.bool_(True))
            symm(ref(LEFT), ref(LOWER), b, w, ref(-1.0), at(square, 0), b, scaled, b, ref(0.0), l21, h)
            gemm(ref(TRANSPOSE), ref(PLAIN), w, w, b, ref(-1.0), scaled, b, l21, h, ref(1.0), l11, h)


@kernel(nogil=True)
def substitute(
    nodes: Supernodes, blocks: np.ndarray, x: np.ndarray, count: int, work: np.ndarray, backward: bool
) -> None:
    """Replace x, `count` right-hand sides stored row by row, by L^-1 x, or by L^-T x if `backward`."""
    last = len(nodes.first) - 2
    for step in range(last + 1):
        node = last - step if backward else step
        width = nodes.first[node + 1] - nodes.first[node]
        height = nodes.row_start[node + 1] - nodes.row_start[node]
        below, top = height - width, nodes.row_start[node] + width
        l11, l21 = at(blocks, nodes.block_start[node]), at(blocks, nodes.block_start[node] + width)
        x1, rest = at(x, nodes.first[node] * count), at(work, 0)
        w, h, b, k = ref(width), ref(height), ref(below), ref(count)
        if backward:
            for i in range(below):
                for j in range(count):
                    work[uintp(i * count + j)] = x[uintp(nodes.rows[top + i] * count + j)]
            gemm(ref(PLAIN), ref(PLAIN), k, w, b, ref(-1.0), rest, k, l21, h, ref(1.0), x1, k)
            trsm(ref(RIGHT), ref(LOWER), ref(PLAIN), ref(NON_UNIT), k, w, ref(1.0), l11, h, x1, k)
        else:
            trsm(ref(RIGHT), ref(LOWER), ref(TRANSPOSE), ref(NON_UNIT), k, w, ref(1.0), l11, h, x1, k)
            gemm(ref(PLAIN), ref(TRANSPOSE), k, b, w, ref(1.0), x1, k, l21, h, ref(0.0), rest, k)
            for i in range(below):
                for j in range(count):
                    x[uintp(nodes.rows[top + i] * count + j)] -= work[uintp(i * count + j)]


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def substitute_vector(nodes: Supernodes, blocks: np.ndarray, x: np.ndarray, work: np.ndarray, backward: bool) -> None:
    """Substitute for one right-hand side. BLAS would copy each block first, which takes longer than the arithmetic."""
    last = len(nodes.first) - 2
    for step in range(last + 1):
        node = last - step if backward else step
        width, top = nodes.first[node + 1] - nodes.first[node], nodes.row_start[node]
        height = nodes.row_start[node + 1] - top
        for i in range(height):
            work[uintp(i)] = x[uintp(nodes.rows[uintp(top + i)])]
        for turn in range(width):
            j = width - 1 - turn if backward else turn
            column, value = nodes.block_start[node] + j * height, work[uintp(j)]
            if backward:
                for i in range(j + 1, height):
                    value -= blocks[uintp(column + i)] * work[uintp(i)]
            work[uintp(j)] = value = value / blocks[uintp(column + j)]
            if not backward:
                for i in range(j + 1, height):
                    work[uintp(i)] -= blocks[uintp(column + i)] * value
        for i in range(width if backward else height):
            x[uintp(nodes.rows[uintp(top + i)])] = work[uintp(i)]
