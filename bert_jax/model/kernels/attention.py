"""Attention that stores no scores: a softmax built up tile by tile, and computed again on the way back.

Shapes: B rows, T tokens, Q queries, H heads, E size of a head, D width, and in a tile M queries and N keys.
"""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

from bert_jax.model.kernels import choice
from bert_jax.model.kernels.dropout import dropout, read_key
from bert_jax.model.kernels.heads import dot, read, read_turned, write, write_turned
from bert_jax.model.kernels.launch import launch
from bert_jax.model.kernels.tiles import Plan, spans
from bert_jax.model.ops.attention import turns
from bert_jax.model.ops.dropout import Keys
from bert_jax.model.ops.pick import pick


def attend(
    projected: tuple[jax.Array, ...],
    texts_BxT: jax.Array,
    positions_BxT: jax.Array | None,
    queries_BxQ: jax.Array | None,
    keys: Keys,
    heads: int,
    causal: bool,
    rate: float,
) -> jax.Array:
    q, (rows, length), is_picked = projected[0], texts_BxT.shape, queries_BxQ is not None
    size, rotary = q.shape[2] // (heads if is_picked else 3 * heads), positions_BxT is not None
    rate, is_float32 = 0.0 if keys is None else rate, q.dtype == jnp.float32
    plan = Plan(
        length, q.shape[1], heads, size, is_picked, causal, rotary, rate, is_float32, choice.compute_capability()
    )
    places_BxQ = jnp.broadcast_to(jnp.arange(length), (rows, length)) if queries_BxQ is None else queries_BxQ
    layout = tuple(x.astype(jnp.int32) for x in (pick(texts_BxT, queries_BxQ), places_BxQ, texts_BxT))
    turns_BxTxE = None if positions_BxT is None else jnp.concatenate(turns(positions_BxT, size), -1)
    turns_BxQxE = None if turns_BxTxE is None else pick(turns_BxTxE, queries_BxQ)
    return _attend(plan, projected, layout, (turns_BxQxE, turns_BxTxE, keys))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(plan: Plan, projected: tuple, layout: tuple, others: tuple) -> jax.Array:
    return _forward(plan, projected, layout, others)[0]


def _forward(plan: Plan, projected: tuple, layout: tuple, others: tuple) -> tuple:
    q, kv = projected[0], projected[-1]
    outputs = [
        jax.ShapeDtypeStruct((len(q), plan.queries, plan.width), q.dtype),
        jax.ShapeDtypeStruct((len(q), plan.heads, plan.queries), jnp.float32),
    ]
    rows = q, kv, *layout, *others, spans(plan, *layout)
    y_BxQxD, log_totals_BxHxQ = launch(attention_forward, plan, rows, [], outputs)
    return y_BxQxD, (projected, layout, others, y_BxQxD, log_totals_BxHxQ)


def _backward(plan: Plan, saved: tuple, dy_BxQxD: jax.Array) -> tuple:
    projected, layout, others, y_BxQxD, log_totals_BxHxQ = saved
    plan, q, kv = replace(plan, is_backward=True), projected[0], projected[-1]
    # The mean of the weights' gradient under the weights, which the softmax's gradient subtracts.
    means_BxQxH = (y_BxQxD.astype(jnp.float32) * dy_BxQxD).reshape(len(q), -1, plan.heads, plan.size).sum(3)
    rows = q, kv, *layout, *others, spans(plan, *layout), log_totals_BxHxQ, means_BxQxH.swapaxes(1, 2), dy_BxQxD
    dq, dkv = launch(attention_backward, plan, rows, [], [q if plan.is_picked else None, kv])
    return (dq, dkv) if plan.is_picked else (dkv,), None, None


_attend.defvjp(_forward, _backward)


@triton.jit
def attention_forward(
    Q: tl.tensor,
    KV: tl.tensor,
    QueryTexts: tl.tensor,
    Places: tl.tensor,
    Texts: tl.tensor,
    QueryTurns: tl.tensor,
    Turns: tl.tensor,
    Keys: tl.tensor,
    Spans: tl.tensor,
    Y: tl.tensor,
    LogTotals: tl.tensor,
    plan: tl.constexpr,
) -> None:
    row, head, tile, first_step, end_step = _program(Spans, plan)
    key = read_key(Keys, row, plan.rate)
    queries_M = tile * plan.tile + tl.arange(0, plan.tile)
    q_MxE, own_M, places_M = _queries((Q, QueryTexts, Places, QueryTurns), row, head, queries_M, plan)
    top_M = tl.full(queries_M.shape, -1e30, tl.float32)  # finite, for a step may show a query no key
    total_M, y_MxE = tl.zeros(queries_M.shape, tl.float32), tl.zeros(q_MxE.shape, tl.float32)
    for step in range(first_step, end_step):
        keys_N = step * plan.step + tl.arange(0, plan.step)
        k_NxE, v_NxE, texts_N = _keys((KV, Texts, Turns), row, head, keys_N, plan)
        scores_MxN = _scores(q_MxE, k_NxE, own_M[:, None], places_M[:, None], texts_N[None, :], keys_N[None, :], plan)
        new_top_M = tl.maximum(top_M, tl.max(scores_MxN, 1))
        odds_MxN, shrink_M = tl.exp2(scores_MxN - new_top_M[:, None]), tl.exp2(top_M - new_top_M)
        top_M, total_M = new_top_M, total_M * shrink_M + tl.sum(odds_MxN, 1)
        kept_MxN = _dropout(odds_MxN, head, queries_M[:, None], keys_N[None, :], key, plan)
        y_MxE = dot(kept_MxN, v_NxE, y_MxE * shrink_M[:, None])
    total_M = tl.where(total_M == 0, 1.0, total_M)  # of queries past the end
    y_MxE *= (1 / total_M)[:, None]
    write(Y + head * plan.size, y_MxE, row, queries_M, plan.queries, plan.width, plan.size)
    at_M = (row * plan.heads + head) * plan.queries + queries_M
    tl.store(LogTotals + at_M, top_M + tl.log2(total_M), queries_M < plan.queries)


@triton.jit
def attention_backward(
    Q: tl.tensor,
    KV: tl.tensor,
    QueryTexts: tl.tensor,
    Places: tl.tensor,
    Texts: tl.tensor,
    QueryTurns: tl.tensor,
    Turns: tl.tensor,
    Keys: tl.tensor,
    Spans: tl.tensor,
    LogTotals: tl.tensor,
    Means: tl.tensor,
    DY: tl.tensor,
    DQ: tl.tensor,
    DKV: tl.tensor,
    plan: tl.constexpr,
) -> None:
    """Each gradient is summed by one program. That takes no atomic additions, so it comes out the same every time."""
    row, head, tile, first_step, end_step = _program(Spans, plan)
    key = read_key(Keys, row, plan.rate)
    DHeadQ = (DQ if plan.is_picked else DKV) + head * plan.size
    if plan.is_one_pass or tile < plan.key_tiles:
        keys_N = tile * plan.tile + tl.arange(0, plan.tile)
        k_NxE, v_NxE, texts_N = _keys((KV, Texts, Turns), row, head, keys_N, plan)
        dk_NxE = tl.zeros(k_NxE.shape, tl.float32)
        dv_NxE = dk_NxE
        for step in range(first_step, end_step):
            queries_M = step * plan.step + tl.arange(0, plan.step)
            q_MxE, own_M, places_M = _queries((Q, QueryTexts, Places, QueryTurns), row, head, queries_M, plan)
            log_totals_M, means_M, dy_MxE = _saved((LogTotals, Means, DY), row, head, queries_M, plan)
            scores_NxM = _scores(
                k_NxE, q_MxE, own_M[None, :], places_M[None, :], texts_N[:, None], keys_N[:, None], plan
            )
            weights_NxM = tl.exp2(scores_NxM - log_totals_M[None, :])
            kept_NxM = _dropout(weights_NxM, head, queries_M[None, :], keys_N[:, None], key, plan)
            dv_NxE = dot(kept_NxM, dy_MxE, dv_NxE)
            dscores_NxM = (kept_NxM * dot(v_NxE, tl.trans(dy_MxE)) - weights_NxM * means_M[None, :]).to(k_NxE.dtype)
            dk_NxE = dot(dscores_NxM, q_MxE, dk_NxE)
            if plan.is_one_pass:
                dq_MxE = dot(tl.trans(dscores_NxM), k_NxE) * plan.scale
                write_turned(DHeadQ, QueryTurns, dq_MxE, row, queries_M, plan.queries, plan.q_stride, plan)
        DK = _first_key(DKV, head, plan)
        write_turned(DK, Turns, dk_NxE * plan.scale, row, keys_N, plan.length, plan.kv_stride, plan)
        write(DK + plan.width, dv_NxE, row, keys_N, plan.length, plan.kv_stride, plan.size)
    else:
        queries_M = (tile - plan.key_tiles) * plan.tile + tl.arange(0, plan.tile)
        q_MxE, own_M, places_M = _queries((Q, QueryTexts, Places, QueryTurns), row, head, queries_M, plan)
        log_totals_M, means_M, dy_MxE = _saved((LogTotals, Means, DY), row, head, queries_M, plan)
        dq_MxE = tl.zeros(q_MxE.shape, tl.float32)
        for step in range(first_step, end_step):
            keys_N = step * plan.step + tl.arange(0, plan.step)
            k_NxE, v_NxE, texts_N = _keys((KV, Texts, Turns), row, head, keys_N, plan)
            scores_MxN = _scores(
                q_MxE, k_NxE, own_M[:, None], places_M[:, None], texts_N[None, :], keys_N[None, :], plan
            )
            weights_MxN = tl.exp2(scores_MxN - log_totals_M[:, None])
            kept_MxN = _dropout(weights_MxN, head, queries_M[:, None], keys_N[None, :], key, plan)
            dq_MxE = dot(kept_MxN * dot(dy_MxE, tl.trans(v_NxE)) - weights_MxN * means_M[:, None], k_NxE, dq_MxE)
        write_turned(DHeadQ, QueryTurns, dq_MxE * plan.scale, row, queries_M, plan.queries, plan.q_stride, plan)


@triton.jit
def _program(Spans: tl.tensor, plan: tl.constexpr) -> tuple:
    program = tl.program_id(0)
    row, head, tile = (program // plan.programs).to(tl.int64), program // plan.tiles % plan.heads, program % plan.tiles
    Span = Spans + 2 * (row * plan.tiles + tile)
    return row, head, tile, tl.load(Span), tl.load(Span + 1)


@triton.jit
def _queries(arrays: tl.tuple, row: tl.tensor, head: tl.tensor, queries_M: tl.tensor, plan: tl.constexpr) -> tuple:
    """Their vectors, texts and places. Those past the end belong to no text."""
    Q, QueryTexts, Places, QueryTurns = arrays
    q_MxE = read_turned(Q + head * plan.size, QueryTurns, row, queries_M, plan.queries, plan.q_stride, plan)
    at_M, is_real_M = row * plan.queries + queries_M, queries_M < plan.queries
    places_M = tl.load(Places + at_M, is_real_M, 0) if plan.is_picked else queries_M
    return q_MxE, tl.load(QueryTexts + at_M, is_real_M, -1), places_M


@triton.jit
def _keys(arrays: tl.tuple, row: tl.tensor, head: tl.tensor, keys_N: tl.tensor, plan: tl.constexpr) -> tuple:
    """Their vectors, values and texts. Those past the end belong to no text, not even that of such queries."""
    KV, Texts, Turns = arrays
    K = _first_key(KV, head, plan)
    k_NxE = read_turned(K, Turns, row, keys_N, plan.length, plan.kv_stride, plan)
    v_NxE = read(K + plan.width, row, keys_N, plan.length, plan.kv_stride, plan.size, plan.padded)
    return k_NxE, v_NxE, tl.load(Texts + row * plan.length + keys_N, keys_N < plan.length, -2)


@triton.jit
def _first_key(KV: tl.tensor, head: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    return KV + (plan.kv_stride - 2 * plan.width) + head * plan.size


@triton.jit
def _saved(arrays: tl.tuple, row: tl.tensor, head: tl.tensor, queries_M: tl.tensor, plan: tl.constexpr) -> tuple:
    LogTotals, Means, DY = arrays
    at_M, is_real_M = (row * plan.heads + head) * plan.queries + queries_M, queries_M < plan.queries
    dy_MxE = read(DY + head * plan.size, row, queries_M, plan.queries, plan.width, plan.size, plan.padded)
    return tl.load(LogTotals + at_M, is_real_M, 0.0), tl.load(Means + at_M, is_real_M, 0.0), dy_MxE


@triton.jit
def _scores(
    a: tl.tensor, b: tl.tensor, own: tl.tensor, places: tl.tensor, texts: tl.tensor, keys: tl.tensor, plan: tl.constexpr
) -> tl.tensor:
    """Of queries and keys, either way round. `own` and `places` are the queries'; `texts` and `keys` the keys'."""
    sees = own == texts
    if plan.causal:
        sees &= keys <= places
    return tl.where(sees, dot(a, tl.trans(b)) * plan.log2_scale, -float("inf"))


@triton.jit
def _dropout(
    x: tl.tensor, head: tl.tensor, queries: tl.tensor, keys: tl.tensor, key: tl.tuple, plan: tl.constexpr
) -> tl.tensor:
    return dropout(x, head * plan.queries + queries, keys, key, plan.length, plan.rate)
