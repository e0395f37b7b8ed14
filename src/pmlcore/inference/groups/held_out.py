"""A row's likelihood with its own group effects integrated out, for leave-one-out.

A row of a small group moves that group's effects too far for importance weights. But it moves them
along one line, that of their covariance with its linear predictor. So each draw is replaced by a
quadrature rule on that line. The rule is shifted to have the draw among its nodes, which keeps the
mean of 1 / likelihood exact, however coarse the rule is.
"""

from functools import partial

import numpy as np

from pmlcore._native.likelihoods.pointwise import log_likelihoods
from pmlcore.diagnostics.weights import harmonic_mean, trusted_shape
from pmlcore.inference.draws import Draws
from pmlcore.inference.evidence import Evidence, bridge
from pmlcore.inference.gaussian.quadratic import Averaging
from pmlcore.inference.result import Result
from pmlcore.model import Model
from pmlcore.model.row_blocks import as_blocks, from_blocks
from pmlcore.parallel import map_threads

NODES = 16
REACH = 4.0  # of the rule, in sds
LARGEST_LEVEL = 100  # rows. A larger level's effect is never moved.
# For each round: the Pareto k above which a row is redone, and the rows whose effects move with it.
# The bounds are low, since rows whose k is low by chance are those whose value is too high.
ROUNDS = (0.3, 8), (0.4, 40)
NOTABLE = 0.1  # a row's share in p_loo, below which it is not worth redoing
CELLS, LEAST_DRAWS = 400_000, 500  # rows x draws in a round, and draws


def integrate_effects(model: Model, result: Result, plain: np.ndarray) -> np.ndarray:
    """Improve what `harmonic_mean` gave for all rows, where their weights are uneven."""
    left_out, within, shape, largest = found = plain.copy()
    total = (drawn := Draws.of(model, result)).kept.size
    for bound, most_rows in ROUNDS:
        uneven = (shape > trusted_shape(total)) | (within - left_out > NOTABLE)
        if rows := np.flatnonzero(uneven & (shape > bound)).tolist():
            draws = np.arange(0, total, max(1, total // max(LEAST_DRAWS, CELLS // len(rows))))
            work = partial(HeldOut(model, drawn.states(model, draws)).reweight, most_rows)
            redone = np.hstack(map_threads(work, rows, model.threads))
            left_out[rows], _, shape[rows], largest[rows] = redone
    return found


def compare_refit(model: Model, result: Result, refit: Result, row: int) -> Evidence:
    """log p(row | the rest), by a bridge between draws with the row and draws without it."""
    states = []
    for each in result, refit:
        kept = (drawn := Draws.of(model, each)).kept
        states.append(drawn.states(model, kept[:, :: -(-kept.shape[1] // 1000)].ravel()))
    logs = HeldOut(model, *states).log_likelihood(row, ROUNDS[0][1])
    ours, theirs = np.split(logs, [len(states[0])])
    return bridge(ours.reshape(len(result.values), -1), theirs.reshape(len(refit.values), -1))


class HeldOut:
    """States drawn from the posterior, ready to have any row left out."""

    def __init__(self, model: Model, states: np.ndarray, *others: np.ndarray) -> None:
        """`others` are scored after `states`, by rules that suit `states`."""
        self.drawn, states = len(states), np.vstack([states, *others])
        rows, parameters = model.likelihood, model.index.parameters
        assert rows.slots is not None
        self.model, self.table = model, np.ascontiguousarray(states.T)
        self.parameters = np.ascontiguousarray(states[:, parameters.start : parameters.stop + 1])
        self.X, self.y = rows.dense(), from_blocks(rows.y, rows.count)
        self.index = from_blocks(rows.slots.positions, rows.count)
        self.values = from_blocks(rows.slots.multipliers, rows.count)
        self.dense, self.weights = rows.positions, rows.frequencies()
        self.is_owner = np.equal.outer(range(len(self.dense)), rows.slots.owners)
        self.offset = model.linear_predictors(np.zeros(model.index.size))
        curvatures = Averaging.of(model).curvatures(rows, states)
        self.curvatures = self.weights * np.einsum("kki->ki", curvatures)
        self.sizes = [np.bincount(term.basis.codes) for term in model.groups]
        self.members = [
            np.split(np.argsort(term.basis.codes, kind="stable"), sizes.cumsum())
            for term, sizes in zip(model.groups, self.sizes, strict=True)
        ]
        whiteners = (
            np.linalg.inv(term.prior.factor(states[:, term.scales])) for term in model.groups
        )
        self.precisions = [whitener.mT @ whitener for whitener in whiteners]

    def reweight(self, most_rows: int, row: int) -> np.ndarray:
        return harmonic_mean(self.log_likelihood(row, most_rows)[None])

    def log_likelihood(self, row: int, most_rows: int) -> np.ndarray:
        """By draw. The effects that move are one level's, or have `most_rows` rows in all."""
        rows, levels = self._neighbourhood(row, most_rows)
        positions, precision = self._prior(levels)
        own, index, values = np.searchsorted(rows, row), self.index[rows], self.values[rows]
        values = values * self.is_owner[:, None]  # Like eta and Z, it is by linear predictor.
        beta = self.table[self.dense] * (self.dense >= 0)[..., None]
        eta = self.offset[:, rows, None] + self.X[rows] @ beta
        eta += np.einsum("krs,rsd->krd", values, self.table[index])
        Z = np.einsum("krs,rse->kre", values, index[..., None] == positions)
        if not Z[:, own].any():
            return self._at(rows, eta[:, :, None])[own, 0]

        # The line (draw, effect), on which a step of 1 adds 1 to the first predictor that it moves.
        k = Z[:, own].any(axis=1).argmax()
        information = np.einsum("kre,kr,krf->ef", Z, self.curvatures[:, rows], Z)
        line = np.linalg.solve(precision + information, Z[k, own])
        line /= (line @ Z[k, own])[:, None]
        pull = np.einsum("def,df->de", precision, line)
        stiffness = np.vecdot(pull, line)
        to_prior = -np.vecdot(pull, self.table[positions].T) / stiffness
        steps, logs = _rule(eta[k, own], eta[k, own, : self.drawn], to_prior, stiffness**-0.5)

        each = self._at(rows, eta[:, :, None] + (Z @ line.T)[:, :, None] * steps)
        logs += np.tensordot(self.weights[rows] - (rows == row), each, 1)
        logs -= stiffness * (steps - to_prior) ** 2 / 2
        return _log_sum(logs + each[own]) - _log_sum(logs)

    def _neighbourhood(self, row: int, most_rows: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The nearest rows by shared levels, and each term's levels that have no other rows."""
        codes, found = [term.basis.codes for term in self.model.groups], [row]
        room = LARGEST_LEVEL
        for near in found:  # It grows meanwhile.
            own = (members[code[near]] for members, code in zip(self.members, codes, strict=True))
            for level in sorted(own, key=len):
                more = sorted({*level[: room + 1].tolist()} - {*found})
                found += more if len(found) + len(more) <= room else []
                room = most_rows
        rows = np.sort(found)
        levels = []
        for code, sizes in zip(codes, self.sizes, strict=True):
            met, counts = np.unique(code[rows], return_counts=True)
            levels.append(met[counts == sizes[met]])
        return rows, levels

    def _prior(self, levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The positions of these levels' effects, and their prior precision in each draw."""
        effects = [
            term.coefficients[own] for term, own in zip(self.model.groups, levels, strict=True)
        ]
        positions = np.concatenate(effects, axis=None)
        precision = np.zeros((self.table.shape[1], len(positions), len(positions)))
        for own, block in zip(effects, self.precisions, strict=True):
            at = np.searchsorted(positions, own)
            precision[:, at[:, :, None], at[:, None, :]] = block[:, None]
        return positions, precision

    def _at(self, rows: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The log likelihoods (row, node, draw) at eta (linear predictor, row, node, draw)."""
        y = as_blocks(self.y[rows].repeat(eta.shape[2], axis=0))
        flat = np.ascontiguousarray(eta.reshape(len(eta), -1, eta.shape[3]))
        logs = log_likelihoods(self.model.likelihood.kernel, y, flat, self.parameters)
        return np.fmax(logs, -1e200).reshape(eta.shape[1:])


def _rule(
    eta: np.ndarray, drawn: np.ndarray, to_prior: np.ndarray, prior_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Steps (node, draw) from each draw of `eta`, and the logarithms of their weights.

    The nodes are evenly spaced on a circle in asinh of eta's standard score. So they are dense
    where eta is `drawn`, and still reach the prior. Any of them would give the same rule.
    """
    scale = drawn.std()
    score = (eta - drawn.mean()) / scale
    end = np.arcsinh(np.abs(score + to_prior / scale) + REACH * (1 + prior_sd / scale))
    first = np.arcsinh(score)
    turns = (first / end + 1) / 2 + np.arange(NODES)[:, None] / NODES
    nodes = np.where(np.abs(first) < end, end * (2 * (turns - np.floor(turns)) - 1), first)
    return scale * (np.sinh(nodes) - score), np.log(np.cosh(nodes))


def _log_sum(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))
